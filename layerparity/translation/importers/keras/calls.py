"""One call of TensorFlow or Keras, as a reader sees it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from layerparity.translation.importers.keras.steps import Steps
from layerparity.translation.ir.program import Value
from parity_core.arrays import Array
from parity_core.vocabulary import Op

# What a tensor of the graph stands for: a value of the program, or an array. That is a constant,
# or with the type `object` a few numbers of which some follow the inputs' sizes.
Meaning = Value | Array


class NotDescribed(Exception):
    """No step does just this. It may say why, as in "with dilation"."""


class Call:
    """`results` have the types and sizes of what it gives. `table` stores a constant array."""

    def __init__(self, steps: Steps, results: list[Value], table: Callable[[Array], Value]) -> None:
        self.steps, self.results, self._table = steps, results, table

    @property
    def result(self) -> Value:
        return self.results[0]

    def gives(self, op: Op, /, **arguments: Any) -> Value:
        """The step that makes its one result."""
        return self.steps.add(op, self.result, **arguments)

    def gives_all(self, op: Op, /, **arguments: Any) -> list[Value]:
        return self.steps.step(op, self.results, **arguments).outputs

    def tensor(self, given: Any) -> Value:
        """An array becomes a tensor here."""
        given = traced(given)
        if isinstance(meaning := given.meaning, Value):
            return meaning
        like = Value(given.dtype.name, meaning.shape)
        if meaning.dtype == object or not meaning.shape:
            return self.steps.add(Op.CONSTANT, like, data=_plain(meaning).tolist())
        if meaning.size and (meaning == meaning.flat[0]).all():
            value = _plain(meaning.reshape(-1)[:1]).item()
            return self.steps.add(Op.FULL, like, shape=[*meaning.shape], value=value)
        return self._table(meaning)

    def operand(self, given: Any) -> Any:
        """A number, if it is one."""
        meaning = traced(given).meaning
        if isinstance(meaning, Value) or meaning.shape or traced(given).dtype == tf.bool:
            return self.tensor(given)
        return self.steps.by_attributes([_plain(meaning).item()])[0]

    def operands(self, *given: Any) -> list[Any]:
        """At least one of them is a tensor."""
        found = list(map(self.operand, given))
        if not any(isinstance(each, Value) and each.shape is not None for each in found):
            found[0] = self.tensor(given[0])
        return found

    def numbers(self, given: Any) -> list[Any]:
        """Flat. They may follow the inputs' sizes."""
        if (array := array_of(traced(given).meaning)) is None:
            raise NotDescribed("with sizes that follow from a tensor's values")
        return self.steps.by_attributes(_plain(array).ravel().tolist())

    def constant(self, given: Any) -> Any:
        """A number, or nested lists of them."""
        array = array_of(traced(given).meaning)
        if array is None or array.dtype == object:
            raise NotDescribed("with a setting that is computed")
        return _plain(array).tolist()

    def axes(self, given: Any, rank: int) -> list[int]:
        return [axis % rank for axis in np.ravel(self.constant(given)).astype(int).tolist()]


def traced(given: Any) -> Any:
    return given if hasattr(given, "meaning") else tf.convert_to_tensor(given)


def array_of(meaning: Meaning) -> Array | None:
    return meaning.array if isinstance(meaning, Value) else meaning


def plain_number(number: Any) -> Any:
    """A float32 with the fewest digits that give it, unless those overflow."""
    if isinstance(number, np.float32) and abs(number) < np.finfo(np.float32).max:
        return float(str(number))
    return number.item() if isinstance(number, np.generic) else number


def _plain(array: Array) -> Array:
    numbers = np.empty(array.size, object)
    numbers[:] = [*map(plain_number, array.flat)]
    return numbers.reshape(array.shape)
