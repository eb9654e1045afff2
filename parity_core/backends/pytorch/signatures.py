"""One call of a torch function: its tensors, and its arguments by name."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from parity_core.operations import Signature, Tensors

_IN_PLACE_OPERATORS = frozenset(
    ("iadd", "isub", "imul", "itruediv", "idiv", "ifloordiv", "ipow", "imod", "iand", "ior", "ixor")
)
_ALIASES = {"truediv": "div", "rdiv": "rdiv", "rtruediv": "rdiv", "radd": "add", "rmul": "mul"}
_CONVERSIONS = frozenset(("__bool__", "__int__", "__float__", "__index__"))


@lru_cache(maxsize=4096)
def name_of(function: Any) -> tuple[str, bool, bool]:
    """Its plain name, whether it writes to its first tensor, and whether it gets an attribute."""
    name = getattr(function, "__name__", type(function).__name__).partition(".")[0]
    if name in ("__get__", "__set__"):
        holder = function.__self__
        held = getattr(holder, "__name__", None) or holder.fget.__name__
        return held if name == "__get__" else name, False, True
    if name in _CONVERSIONS:
        return "item", False, False
    if name.startswith("__"):
        name = name.strip("_")
        is_operator = name in _IN_PLACE_OPERATORS
        plain = name[is_operator:]
        return _ALIASES.get(plain, plain), is_operator or name == "setitem", False
    return name.removesuffix("_"), name.endswith("_"), False


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)


def _with(value: Any, tensors: Iterator[Tensor], dtypes: Mapping[Any, Any]) -> Any:
    if isinstance(value, Tensor):
        return next(tensors)
    if isinstance(value, list | tuple) and not isinstance(value, torch.Size):
        items = [_with(item, tensors, dtypes) for item in value]
        return getattr(value, "_make", type(value))(items)
    return dtypes.get(value, value) if isinstance(value, torch.dtype) else value


class Call:
    def __init__(self, function: Callable[..., Any], args: Any, kwargs: Mapping[str, Any]) -> None:
        if function is Tensor.permute and len(args) > 2:  # Its order is one argument.
            args = args[0], tuple(args[1:])
        self.function, self.args, self.kwargs = function, args, kwargs
        self.tensors = list(tensors_in([args, list(kwargs.values())]))
        self._result: Any = None

    def run(
        self, tensors: Tensors, changes: Mapping[str, Any], dtypes: Mapping[Any, Any] | None = None
    ) -> list[Tensor]:
        given = iter(tensors)
        args = _with(list(self.args), given, dtypes or {})
        kwargs = {name: _with(value, given, dtypes or {}) for name, value in self.kwargs.items()}
        positions = self._parameters()[0] if changes else []
        for name, value in changes.items():
            if name in positions:
                args[positions.index(name)] = value
            else:
                kwargs[name] = value
        results = self.adopt(self.function(*args, **kwargs))
        return [args[0]] if self.function is Tensor.__setitem__ else results

    def adopt(self, result: Any) -> list[Tensor]:
        self._result = result
        return list(tensors_in(result))

    def with_results(self, tensors: Tensors) -> Any:
        """What the function returned, with these tensors in it."""
        result, self._result = self._result, None
        return _with(result, iter(tensors), {})

    def named(self) -> dict[str, Any]:
        """Every argument by name, defaults included."""
        positions, defaults = self._parameters()
        given = {**dict(zip(positions, self.args, strict=True)), **self.kwargs}
        return given | {name: value for name, value in defaults.items() if name not in given}

    def signature(self) -> Signature:
        named = self.named()
        operands = [name for name, value in named.items() for _ in tensors_in(value)]
        return Signature(operands, {n: value for n, value in named.items() if n not in operands})

    def _parameters(self) -> tuple[list[str], dict[str, Any]]:
        """The names of the positional arguments, and the defaults."""
        for names, defaults, accepts in _overloads(self.function):
            fits = len(self.args) <= len(accepts) and set(self.kwargs) <= set(names)
            given = {*names[: len(self.args)], *self.kwargs, *defaults}
            if (
                fits
                and given == set(names)
                and all(f(a) for f, a in zip(accepts, self.args, strict=False))
            ):
                return names[: len(self.args)], defaults
        return [str(index) for index in range(len(self.args))], {}


Overload = tuple[list[str], dict[str, Any], list[Callable[[Any], bool]]]


@lru_cache(maxsize=1024)
def _overloads(function: Any) -> list[Overload]:
    """For each: all its names, its defaults, and a test of each positional argument."""
    if inspect.isfunction(function):
        parameters = inspect.signature(function).parameters.values()
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        defaults = {p.name: p.default for p in named if p.default is not p.empty}
        anything = [lambda value: True for p in named if p.kind != p.KEYWORD_ONLY]
        if named:
            return [([p.name for p in named], defaults, anything)]
    # A function in C has no signature, but the operator behind it has a schema.
    schemas = (
        [function._schema]
        if hasattr(function, "_schema")
        else torch._C._jit_get_schemas_for_operator(f"aten::{name_of(function)[0]}")
    )
    return [
        (
            [each.name for each in schema.arguments],
            {a.name: a.default_value for a in schema.arguments if a.has_default_value()},
            [_accepting(str(each.type)) for each in schema.arguments if not each.kwarg_only],
        )
        for schema in schemas
    ]


def _accepting(type_name: str) -> Callable[[Any], bool]:
    def accepts(value: Any) -> bool:
        if value is None:
            return "Optional" in type_name
        if isinstance(value, str):
            return "str" in type_name
        if next(tensors_in(value), None) is not None:
            return "Tensor" in type_name
        is_list = isinstance(value, list | tuple)
        return "str" not in type_name and ("List" in type_name or not is_list)

    return accepts
