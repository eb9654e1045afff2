"""The tensors of a traced graph. To the user's own code, they behave as eager ones do.

An eager tensor's `shape` holds Python's integers, and a graph's holds None for a free size. So the
user's code gets a small tensor in that place, which computes as a Python number does.
"""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from layerparity.translation.importers.keras.calls import plain_number
from layerparity.translation.importers.keras.numbers import in_an_array
from layerparity.translation.importers.operators import BINARY, COMPARISONS
from layerparity.translation.ir.program import Value, number_in
from parity_core.backends.tensorflow_keras.graphs import SymbolicTensor
from parity_core.source_lines import is_users


class Traced(SymbolicTensor):
    """`example` is what it holds in this run, and `meaning` what it stands for in the program."""

    example: Any
    meaning: Any
    # Whether an eager run would have an int or a float here.
    is_a_python_number = False
    __hash__ = SymbolicTensor.__hash__

    @staticmethod
    def of(tensor: Any, example: Any) -> "Traced":
        """The very same object, since the graph knows it by that."""
        tensor.__class__, tensor.example = Traced, example
        if tensor.shape.rank is None and example.dtype not in (tf.resource, tf.variant):
            tensor.set_shape([None] * example.shape.rank)
        return tensor

    @property
    def tracer(self) -> Any:
        return self.graph.watcher

    @property
    def value(self) -> Value | None:
        """The tensor or the one number of the program that it stands for."""
        meaning = getattr(self, "meaning", None)
        meaning = meaning[()] if isinstance(meaning, np.ndarray) and not meaning.shape else meaning
        return meaning if isinstance(meaning, Value) else None

    @property
    def number(self) -> Any:
        """For one of rank 0: a plain number, or what computes it."""
        return self.value or plain_number(np.asarray(self.example)[()])

    def like(self) -> Value:
        known = super().shape
        free = [axis for axis in range(known.rank or 0) if known[axis] is None]
        return Value(self.dtype.name, tuple(self.example.shape), free=frozenset(free))

    @property
    def shape(self) -> Any:
        known = super().shape
        if not self._is_asked_by_the_user() or known.is_fully_defined():
            return known
        return Sizes(known, lambda axis: self.size_along(axis))

    def get_shape(self) -> Any:
        known = super().shape
        return Sizes(known, self.size_along) if self._is_asked_by_the_user() else known

    def size_along(self, axis: int) -> Any:
        if not isinstance(self.meaning, Value):
            return self.meaning.shape[axis]
        self.tracer.steps.name([(self, self.meaning)], by_any_code=False)
        return python_number(self.tracer, self.tracer.steps.size(self.meaning, axis))

    def decide(self) -> bool:
        self.tracer.decisions.decided(self.value)
        return bool(self.example)

    @property
    def numpy(self) -> Callable[[], Any]:
        """Keras tells an eager tensor by this method."""
        if not self._is_asked_by_the_user():
            raise AttributeError("numpy")
        return self.escaped

    def escaped(self) -> Any:
        """Its values, which thereby leave the trace."""
        held = [self.meaning] if isinstance(self.meaning, Value) else self.meaning.flat
        self.tracer.decisions.escaped([each for each in held if isinstance(each, Value)])
        return self.example.numpy()

    def __bool__(self) -> bool:
        may_decide = self.is_a_python_number or self._is_asked_by_the_user()
        return self.decide() if may_decide else super().__bool__()

    def __iter__(self) -> Iterator[Any]:
        if not self._is_asked_by_the_user():
            return super().__iter__()
        size = self.size_along(0)
        return iter([self[index] for index in positions(0, size, 1)])

    def __len__(self) -> int:
        if not self._is_asked_by_the_user():
            return super().__len__()
        size = self.size_along(0)
        return int(size.escaped()) if isinstance(size, Traced) else size

    def __index__(self) -> int:
        return int(self.escaped()) if self._is_asked_by_the_user() else super().__index__()

    def __float__(self) -> float:
        return float(self.escaped() if self._is_asked_by_the_user() else super().__index__())

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return (
            np.asarray(self.escaped(), dtype)
            if self._is_asked_by_the_user()
            else super().__array__()
        )

    def __neg__(self) -> Any:
        return computed("neg", self) if self.is_a_python_number else super().__neg__()

    def __tf_tensor__(self, dtype: Any = None, name: Any = None) -> Any:
        """A Python number takes the type that is asked for."""
        if self.is_a_python_number and dtype not in (None, self.dtype):
            return self.tracer.new(
                self.meaning, np.asarray(number_in(self.value), dtype.as_numpy_dtype)
            )
        return super().__tf_tensor__(dtype, name)

    def _is_asked_by_the_user(self) -> bool:
        """TensorFlow itself relies on what a graph's tensors refuse."""
        frame: Any = sys._getframe(2)
        while frame.f_globals.get("__name__", "").startswith("numpy"):
            frame = frame.f_back
        return is_users(frame.f_code) and "meaning" in vars(self) and self.tracer.is_on


class Sizes(tf.TensorShape):
    """A shape that gives a number for each size, where it would give None."""

    def __init__(self, known: Any, size_along: Callable[[int], Any]) -> None:
        super().__init__(known)
        self._size_along = size_along

    def __getitem__(self, key: Any) -> Any:
        known, axes = tf.TensorShape(self)[key], range(len(self))[key]
        if isinstance(key, slice):
            return Sizes(known, lambda axis: self._size_along(axes[axis]))
        return self._size_along(axes) if known is None else known

    def __iter__(self) -> Iterator[Any]:
        return (self[axis] for axis in range(len(self)))

    def as_list(self) -> list[Any]:
        return list(self)

    def __add__(self, other: Any) -> Any:
        return (*self, *other)

    def __radd__(self, other: Any) -> Any:
        return (*other, *self)

    def __eq__(self, other: Any) -> bool:
        if other is None or getattr(other, "rank", 0) is None:
            return False
        return len(self) == len(other) and all(a == b for a, b in zip(self, other, strict=True))

    def __tf_tensor__(self, dtype: Any = None, name: Any = None) -> Any:
        return tf.convert_to_tensor(list(self), dtype or tf.int32)


def python_number(tracer: Any, number: Any) -> Any:
    if not isinstance(number, Value):
        return number
    dtype = {bool: np.bool_, int: np.int32, float: np.float32}[type(number.number)]
    tensor = tracer.new(in_an_array([number]), np.asarray(number.number, dtype))
    tensor.is_a_python_number = True
    return tensor


def is_a_size(given: Any) -> bool:
    """Whether it is one number that follows the inputs' sizes."""
    return isinstance(given, Traced) and given.value is not None and given.value.shape is None


def computed(symbol: str, *given: Any) -> Any:
    """Of plain numbers, and at least one size."""
    tracer = next(each.tracer for each in given if isinstance(each, Traced))
    sizes = [(each, each.value) for each in given if is_a_size(each)]
    tracer.steps.name(sizes, by_any_code=False)
    numbers = [each.number if isinstance(each, Traced) else each for each in given]
    return python_number(tracer, tracer.steps.arithmetic(symbol, *numbers))


def positions(*given: Any) -> Any:
    """What stands for `range(start, stop, step)`."""
    numbers = [each.number if is_a_size(each) else each for each in given]
    if not (sizes := list(filter(is_a_size, given))):
        return range(*numbers)
    tracer = sizes[0].tracer
    return [python_number(tracer, each) for each in tracer.decisions.positions(*numbers)]


def _operator(name: str, symbol: str, is_reflected: bool) -> Callable[[Traced, Any], Any]:
    def is_python(given: Any) -> bool:
        return isinstance(given, int | float | np.number) or getattr(
            given, "is_a_python_number", False
        )

    def apply(self: Traced, other: Any) -> Any:
        if self.is_a_python_number and is_python(other) and self.tracer.is_on:
            other = other.item() if isinstance(other, np.number) else other
            result = computed(symbol, *((other, self) if is_reflected else (self, other)))
            return result.decide() if symbol in COMPARISONS.values() else result
        if self.is_a_python_number and tf.is_tensor(other):
            self = tf.convert_to_tensor(self, other.dtype)
        elif getattr(other, "is_a_python_number", False):
            other = tf.convert_to_tensor(other, self.dtype)
        return getattr(SymbolicTensor, name)(self, other)

    return apply


for _name, _symbol in (BINARY | COMPARISONS).items():
    setattr(Traced, f"__{_name}__", _operator(f"__{_name}__", _symbol, is_reflected=False))
for _name, _symbol in BINARY.items():
    setattr(Traced, f"__r{_name}__", _operator(f"__r{_name}__", _symbol, is_reflected=True))
