"""One real run of a model, written down as steps."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from layerparity.translation.importers.pytorch import frames
from layerparity.translation.importers.pytorch.expanding import Expander
from layerparity.translation.importers.pytorch.numbers import Followed, followed, plain
from layerparity.translation.ir.program import (
    Problem,
    Program,
    Scope,
    Step,
    Value,
    leaves_in,
    mapped,
)
from parity_core.backends.pytorch import FRAMEWORK
from parity_core.backends.pytorch.exporting import version_of
from parity_core.backends.pytorch.signatures import name_of, tensors_in
from parity_core.operations import Effect, effect_of
from parity_core.vocabulary import Op, spellings_of

DROPOUTS = spellings_of([Op.DROPOUT, Op.CHANNEL_DROPOUT])
# A constant up to this size is kept, in case no operation describes how it is made.
LARGEST_TABLE = 1_000_000
_BRANCH = "branches on a tensor's value; use torch.where, or a mask"
_LEAVES = "takes a tensor's values out of torch; keep them in tensors"
_ESCAPES = {
    **dict.fromkeys(("item", "equal", "allclose", "contains", "is_nonzero"), _BRANCH),
    **dict.fromkeys(("tolist", "numpy", "array"), _LEAVES),
}
# (the path of its module, its line, its name, how many of those came before)
Key = tuple[str, str, str, int]


class Tracer(TorchFunctionMode):
    """`stored` gives the value of a tensor that no step has made. The user has `ruled` names."""

    def __init__(
        self, program: Program, stored: Callable[[Tensor], Value], ruled: Collection[str]
    ) -> None:
        super().__init__()
        self.program, self.scope, self._stored = program, program.root, stored
        # The running modules, each with its path, and the frame that entered the scope.
        self.running: list[tuple[Any, str]] = []
        self.entry: FrameType | None = None
        # What tells each step from all others in every run, and the innermost module that ran it.
        self.keys: dict[Step, Key] = {}
        self.modules: dict[Step, Any] = {}
        self.random_branches: list[str] = []
        self.is_busy = False
        self._expander = Expander(self, ruled)
        self._values = WeakTensorKeyDictionary()
        self._sizes: dict[tuple[Scope, Value, int], Any] = {}
        self._counts: Counter[tuple[Any, ...]] = Counter()

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, name_of(function)[0]
        if self.is_busy:
            return function(*args, **kwargs)
        if (expanded := self._expander(function, args, kwargs)) is not NotImplemented:
            return expanded
        if name in ("shape", "size", "numel", "nelement"):
            with self.busy():
                sized = self._expander.real_part(args[0])
                sizes = [self._size(sized, axis) for axis in range(sized.ndim)]
            if name in ("numel", "nelement"):
                return math.prod(sizes[1:], start=sizes[0]) if sizes else 1
            axes = [*args[1:], *kwargs.values()]
            return sizes[axes[0]] if axes and axes[0] is not None else torch.Size(sizes)
        if name == "_set_grad_enabled":
            return function(*args, **kwargs)
        with self.busy():
            return self._call(name, function, args, kwargs)

    @contextmanager
    def busy(self) -> Iterator[None]:
        before, self.is_busy = self.is_busy, True
        try:
            yield
        finally:
            self.is_busy = before

    def bind(self, tensor: Tensor, value: Value) -> None:
        self._values[tensor] = value, version_of(tensor)

    def described(self, arguments: Any, is_written: bool = False) -> Any:
        """With values for tensors and followed numbers, and names for torch's types."""
        running = frames.running_frames(self.entry)
        objects = [leaf for leaf in leaves_in(arguments) if isinstance(leaf, Tensor | Followed)]
        names = frames.names_of(running, set(map(id, objects)))

        def described(leaf: Any) -> Any:
            if isinstance(leaf, torch.dtype):
                return str(leaf).removeprefix("torch.")
            if isinstance(leaf, torch.device | torch.layout | torch.memory_format):
                return None
            if not isinstance(leaf, Tensor | Followed):
                return leaf.item() if hasattr(leaf, "item") and not leaf.shape else leaf
            value = leaf.value if isinstance(leaf, Followed) else self._value(leaf, is_written)
            known = value.names.setdefault(self.scope, [])
            known += [name for name in names.get(id(leaf), ()) if name not in known]
            return value

        return mapped(described, arguments)

    def add(
        self, op: Op, arguments: dict[str, Any], spelling: str = "", scope: Scope | None = None
    ) -> Step:
        line = frames.line_of(frames.running_frames(self.entry) or frames.running_frames(None))
        step = Step(op, arguments, scope or self.scope, line, spelling)
        step.scope.items.append(step)
        self.modules[step], path = self.running[-1] if self.running else (None, "")
        self._counts[place := (path, line, spelling or op.name)] += 1
        self.keys[step] = (*place, self._counts[place])
        return step

    def add_call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Step:
        """As it is spelled. `calls` describes it later, once it is known which sizes vary."""
        return self.add(Op.FOREIGN, {"args": args, "kwargs": kwargs, "why": ""}, name)

    def made(self, step: Step, tensors: list[Tensor], has_weights: bool = False) -> None:
        for tensor in tensors:
            value = _result(step, FRAMEWORK.dtype_name(tensor), tuple(tensor.shape))
            value.has_gradient = (value.has_gradient or has_weights) and tensor.is_floating_point()
            if value.has_gradient and not torch.is_grad_enabled():
                value = _result(self.add_call("detach", (value,), {}), value.dtype, value.shape)
            value.has_gradient &= torch.is_grad_enabled() and step.spelling != "detach"
            if not (value.follows_inputs or value.has_gradient) and tensor.numel() <= LARGEST_TABLE:
                value.array = FRAMEWORK.to_numpy(tensor)
            self.bind(tensor, value)

    def number(self, step: Step, number: Any) -> Any:
        value = _result(step, "int64" if isinstance(number, int) else "float32", None)
        value.number = number
        return followed(value, self)

    def computed(self, symbol: str, operands: tuple[Any, ...], result: Any) -> Any:
        if self.is_busy or isinstance(result, complex):
            return result
        with self.busy():
            return self.number(
                self.add(Op.ARITHMETIC, {"symbol": symbol, "numbers": self.described([*operands])}),
                result,
            )

    def compared(self, symbol: str, left: Any, right: Any, holds: bool) -> None:
        if not (self.is_busy or frames.only_checks(frames.running_frames(self.entry))):
            with self.busy():
                sides = self.described({"left": left, "right": right})
                step = self.add(Op.GUARD, {"symbol": symbol, **sides, "holds": holds})
                self._escaped(step.operands, _BRANCH)

    def _call(self, name: str, function: Any, args: Any, kwargs: Any) -> Any:
        given = list(tensors_in([args, [*kwargs.values()]]))
        before = [(self._values.get(tensor), version_of(tensor)) for tensor in given]
        with torch.no_grad():
            result = args[0].clone() if name in DROPOUTS else function(*args, **kwargs)
        made = [args[0]] if name == "setitem" else list(tensors_in(result))
        if name in _ESCAPES and not made:
            if function is Tensor.item and not isinstance(result, bool | complex):
                return self.number(self.add_call("item", self.described(args), {}), result)
            self._escaped([known[0] for known, _ in before if known], _ESCAPES[name])
        is_idle = len(made) == 1 and any(
            made[0] is tensor and version_of(tensor) == version
            for tensor, (_, version) in zip(given, before, strict=True)
        )
        if made and not is_idle:
            is_written = any(tensor is each for tensor in made for each in given)
            self._write_down(
                name, self.described((tuple(args), kwargs), is_written), made, is_written
            )
        return result

    def _write_down(self, name: str, arguments: Any, made: list[Tensor], is_written: bool) -> None:
        step = self.add_call(name, *arguments)
        self.made(step, made)
        if is_written:
            step.outputs[0].names[self.scope] = [*step.operands[0].names[self.scope]]
        if effect_of(name) is Effect.DRAWS and name not in DROPOUTS:
            for value in step.outputs:
                value.is_random = True
            if name in ("rand", "uniform"):  # So that no layer is dropped by chance.
                self.bind(made[0].fill_(0.5), step.outputs[0])

    def _value(self, tensor: Tensor, is_written: bool) -> Value:
        if tensor not in self._values:
            return self._stored(tensor)
        value, version = self._values[tensor]
        if version != version_of(tensor) and not is_written:
            what = "reads a tensor that was written to through a view; assign to a slice of it"
            self.program.suspects.append(self._problem(what))
        return value

    def _size(self, tensor: Tensor, axis: int) -> Any:
        if tensor not in self._values:  # A weight is not claimed just for its size.
            return tensor.shape[axis]
        key = (self.scope, self.described(tensor, is_written=True), axis)
        if key not in self._sizes:
            self._sizes[key] = self.number(
                self.add(Op.SIZE, {"x": key[1], "axis": axis}), tensor.shape[axis]
            )
            value = self._sizes[key].value
            value.follows_inputs = value.is_random = value.has_gradient = False
        return self._sizes[key]

    def _escaped(self, values: list[Value], what: str) -> None:
        if frames.only_checks(frames.running_frames(self.entry)):
            return
        if any(value.follows_inputs for value in values):
            self.program.problems.append(self._problem(what))
        elif any(value.is_random for value in values):
            self.random_branches.append(self._problem(what).line)

    def _problem(self, what: str) -> Problem:
        return Problem(frames.line_of(frames.running_frames(None)), what)


def _result(step: Step, dtype: str, shape: tuple[int, ...] | None) -> Value:
    value = Value(dtype, shape and tuple(map(plain, shape)), step)
    # These take only a size and a type from their operand.
    if not (step.spelling.endswith("_like") or step.spelling.startswith("new_")):
        for flag in ("follows_inputs", "has_gradient", "is_random"):
            setattr(value, flag, any(getattr(each, flag) for each in step.operands))
    step.outputs.append(value)
    return value
