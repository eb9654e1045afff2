"""Sizes and settings that remember how they were computed, and pass for plain numbers."""

import builtins
import math
import operator
import threading
from collections.abc import Callable, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any, Protocol

import torch

from layerparity.translation.ir.program import Value

_BINARY = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "truediv": "/",
    "floordiv": "//",
    "mod": "%",
    "pow": "**",
}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_OF_MATH = ("sqrt", "log", "exp", "ceil", "floor")


class Listener(Protocol):
    def computed(self, symbol: str, operands: tuple[Any, ...], result: Any) -> Any: ...
    def compared(self, symbol: str, left: Any, right: Any, holds: bool) -> None: ...


class Followed:
    value: Value
    listener: Listener

    def __bool__(self) -> bool:
        return bool(operator.ne(self, 0))

    def __neg__(self) -> Any:
        return self.listener.computed("neg", (self,), -plain(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return type(plain(self)), (plain(self),)


class _Int(Followed, int):
    __hash__ = int.__hash__


class _Float(Followed, float):
    __hash__ = float.__hash__


def followed(value: Value, listener: Listener) -> Any:
    number = (_Int if isinstance(value.number, int) else _Float)(value.number)
    number.value, number.listener = value, listener
    return number


def plain(value: Any) -> Any:
    return value.value.number if isinstance(value, Followed) else value


def _operator(name: str, is_reflected: bool) -> Callable[[Followed, Any], Any]:
    def apply(self: Followed, other: Any) -> Any:
        if not isinstance(other, int | float):
            return NotImplemented
        left, right = (other, self) if is_reflected else (self, other)
        result = getattr(operator, name)(plain(left), plain(right))
        if name in _BINARY:
            return self.listener.computed(_BINARY[name], (left, right), result)
        self.listener.compared(_COMPARISONS[name], left, right, result)
        return result

    return apply


for _name in (*_BINARY, *_COMPARISONS):
    setattr(Followed, f"__{_name}__", _operator(_name, is_reflected=False))
for _name in _BINARY:
    setattr(Followed, f"__r{_name}__", _operator(_name, is_reflected=True))


def _following(function: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    if name in ("int", "float") and len(args) == 1 and isinstance(args[0], torch.Tensor):
        args = (args[0].item(),)
    known = next((each for each in args if isinstance(each, Followed)), None)
    if known is None or kwargs or not all(isinstance(each, int | float) for each in args):
        return function(*args, **kwargs)
    result = function(*map(plain, args))
    is_same = function is type(plain(known))
    return known if is_same else known.listener.computed(name, args, result)


class _LikeItsBase(type):
    """So that a stand-in for `int` still serves in `isinstance`."""

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, cls.__bases__[0])

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return _following(cls.__bases__[0], cls.__name__, *args, **kwargs)


_STAND_INS = {
    **{kind.__name__: _LikeItsBase(kind.__name__, (kind,), {}) for kind in (int, float)},
    **{name: partial(_following, getattr(builtins, name), name) for name in ("min", "max")},
    "len": lambda sized: sized.size(0) if isinstance(sized, torch.Tensor) else len(sized),
}


def _of_math(listener: Listener, thread: int, name: str, *args: Any) -> Any:
    """Even of plain numbers, since `math.log(1e4)` says more than its value does."""
    result = getattr(math, name)(*args)
    if threading.get_ident() == thread and len(args) == 1 and isinstance(args[0], int | float):
        return listener.computed(name, args, result)
    return result


def stand_ins(names: Mapping[str, Any], listener: Listener) -> dict[str, Any]:
    """For a file with these global names: `int(n)` and `math.sqrt(n)` would give plain numbers."""
    own = {name: each for name, each in _STAND_INS.items() if name not in names}
    if names.get("math") is math:
        thread = threading.get_ident()
        functions = {name: partial(_of_math, listener, thread, name) for name in _OF_MATH}
        own["math"] = SimpleNamespace(**vars(math) | functions)
    return own
