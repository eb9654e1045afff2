"""Sizes and settings that remember how they were computed, and pass for plain numbers."""

import builtins
import math
import operator
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import FrameType, SimpleNamespace
from typing import Any, Protocol

import torch

from layerparity.translation.importers.operators import BINARY, COMPARISONS, OF_MATH
from layerparity.translation.ir.program import Value

_OF_NUMPY = {name: name for name in OF_MATH} | {"minimum": "min", "maximum": "max"}
# What an int can do that is not followed.
_UNFOLLOWED = "__and__ __rand__ __or__ __ror__ __xor__ __rxor__ __float__ bit_length".split()


class Listener(Protocol):
    def computed(self, symbol: str, operands: tuple[Any, ...], result: Any) -> Any: ...
    def compared(self, symbol: str, left: Any, right: Any) -> bool: ...
    def escaped(self, number: "Followed") -> None: ...
    def looked_up(self, number: "Followed", frame: FrameType) -> None: ...
    def positions(self, start: Any, stop: Any, step: Any) -> Sequence[int]: ...


class Followed:
    value: Value
    listener: Listener

    def __bool__(self) -> bool:
        return bool(operator.ne(self, 0))

    def __neg__(self) -> Any:
        return self.listener.computed("neg", (self,), -plain(self))

    def __abs__(self) -> Any:
        return self.listener.computed("abs", (self,), abs(plain(self)))

    def __ceil__(self) -> Any:
        return self.listener.computed("ceil", (self,), math.ceil(plain(self)))

    def __floor__(self) -> Any:
        return self.listener.computed("floor", (self,), math.floor(plain(self)))

    def __round__(self, digits: Any = None, /) -> Any:
        result = round(plain(self), digits)
        return self.listener.computed("round", (self,), result) if digits is None else result

    def __divmod__(self: Any, other: Any) -> Any:
        return self // other, self % other

    def __lshift__(self: Any, other: Any) -> Any:
        return self * 2**other

    def __rshift__(self: Any, other: Any) -> Any:
        return self // 2**other

    def __array_ufunc__(self, function: Any, method: str, *given: Any, **named: Any) -> Any:
        result = getattr(function, method)(*map(plain, given), **named)
        symbol = _OF_NUMPY.get(function.__name__)
        if symbol and method == "__call__" and all(isinstance(n, int | float) for n in given):
            return self.listener.computed(symbol, given, result.item())
        self.listener.escaped(self)
        return result

    def __reduce_ex__(self, protocol: Any) -> Any:
        return type(plain(self)), (plain(self),)


class _Int(Followed, int):
    def __hash__(self) -> int:
        self.listener.looked_up(self, sys._getframe(1))
        return int.__hash__(self)


class _Float(Followed, float):
    __hash__ = float.__hash__


class FloatConstant(float):
    """A plain float would take a followed int for any other, as in `0.5 * time`. This one leaves
    the operation to it."""


class FollowedShape(tuple[Any, ...]):
    """It passes for a `torch.Size`, whose own `numel` would give a plain number."""

    __class__ = torch.Size  # type: ignore[assignment]

    def __getitem__(self, index: Any) -> Any:
        found = tuple.__getitem__(self, index)
        return FollowedShape(found) if isinstance(index, slice) else found

    def numel(self) -> Any:
        return math.prod(self[1:], start=self[0]) if self else 1


def holds(symbol: str, left: Any, right: Any) -> bool:
    name = next(name for name, each in COMPARISONS.items() if each == symbol)
    return bool(getattr(operator, name)(plain(left), plain(right)))


def followed(value: Value, listener: Listener) -> Any:
    number = (_Int if isinstance(value.number, int) else _Float)(value.number)
    number.value, number.listener = value, listener
    return number


def plain(value: Any) -> Any:
    if isinstance(value, Followed):
        return value.value.number
    return float(value) if isinstance(value, FloatConstant) else value


def _operator(name: str, is_reflected: bool) -> Callable[[Followed, Any], Any]:
    def apply(self: Followed, other: Any) -> Any:
        if not isinstance(other, int | float):
            return NotImplemented
        left, right = (other, self) if is_reflected else (self, other)
        if name in COMPARISONS:
            return self.listener.compared(COMPARISONS[name], left, right)
        result = getattr(operator, name)(plain(left), plain(right))
        return self.listener.computed(BINARY[name], (left, right), result)

    return apply


def _escaping(name: str) -> Callable[..., Any]:
    def apply(self: Followed, *others: Any) -> Any:
        self.listener.escaped(self)
        return getattr(int, name)(self, *others)

    return apply


def _giving_way(name: str) -> Callable[[float, Any], Any]:
    own = getattr(float, f"__{name}__")
    return lambda self, other: NotImplemented if isinstance(other, Followed) else own(self, other)


for _name in (*BINARY, *COMPARISONS):
    setattr(Followed, f"__{_name}__", _operator(_name, is_reflected=False))
    setattr(FloatConstant, f"__{_name}__", _giving_way(_name))
for _name in _UNFOLLOWED:
    setattr(_Int, _name, _escaping(_name))
for _name in BINARY:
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


class _LikeRange(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, range)

    def __call__(cls, *args: Any) -> Sequence[int]:
        given: list[Any] = [
            each.item() if isinstance(each, torch.Tensor) else each for each in args
        ]
        known = next((each for each in given if isinstance(each, Followed)), None)
        if known is None:
            return range(*given)
        return known.listener.positions(*([0, *given, 1] if len(given) == 1 else [*given, 1][:3]))


def _of_math(listener: Listener, thread: int, name: str, *args: Any) -> Any:
    """Even of plain numbers, since `math.log(1e4)` says more than its value does."""
    result = getattr(math, name)(*map(plain, args))
    is_followed = name in OF_MATH and len(args) == 1 and isinstance(args[0], int | float)
    if is_followed and threading.get_ident() == thread:
        return listener.computed(name, args, result)
    for number in (each for each in args if isinstance(each, Followed)):
        listener.escaped(number)
    return result


def stand_ins(names: Mapping[str, Any], listener: Listener) -> dict[str, Any]:
    """For a file with these global names: `int(n)` and `math.sqrt(n)` would give plain numbers."""
    every = _STAND_INS | {"range": _LikeRange("range", (), {})}
    own = {name: each for name, each in every.items() if name not in names}
    if names.get("math") is math:
        thread = threading.get_ident()
        functions = {
            name: partial(_of_math, listener, thread, name)
            for name in (*OF_MATH, "gcd", "lcm", "isqrt", "log2", "log10")
        }
        own["math"] = SimpleNamespace(**vars(math) | functions)
    return own
