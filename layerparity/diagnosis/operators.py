"""Other operations in the place of one, computed in NumPy so as to suit any framework.

Any operation may be left out, or be given the inverse of its mask. One that computes may also be
replaced by any function in the table that suits its operands and its result.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from layerparity.diagnosis.activations import ACTIVATIONS, NO_ACTIVATION
from parity_core.arrays import Array, Arrays, is_float, widest
from parity_core.errors import ModelError
from parity_core.graph.nodes import Node
from parity_core.graph.regions import Change

LEFT_OUT, INVERTED = "nothing", "the inverse of its mask"
Function = Callable[..., Array]

_ARITHMETIC: dict[str, Function] = {
    "a + b": np.add,
    "a - b": np.subtract,
    "b - a": lambda a, b: b - a,
    "a * b": np.multiply,
    "a / b": np.divide,
    "b / a": lambda a, b: b / a,
    "a // b": np.floor_divide,
    "max(a, b)": np.maximum,
    "min(a, b)": np.minimum,
}
_COMPARISONS: dict[str, Function] = {
    "a < b": np.less,
    "a <= b": np.less_equal,
    "a > b": np.greater,
    "a >= b": np.greater_equal,
    "a == b": np.equal,
    "a != b": np.not_equal,
}
_OF_MASKS: dict[str, Function] = {"a and b": np.logical_and, "a or b": np.logical_or}
_UNARY: dict[str, Function] = {
    "negation": np.negative,
    "sqrt": np.sqrt,
    "1 / sqrt": lambda x: 1 / np.sqrt(x),
    "square": np.square,
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "sin": np.sin,
    "cos": np.cos,
    **{name: function for name, function in ACTIVATIONS.items() if name != NO_ACTIVATION},
}


def other_operators(node: Node) -> Iterator[tuple[str, Change]]:
    """What it might have been, each with the change that computes that."""
    if len(node.outputs) != 1 or not node.replay:
        return
    result = node.outputs[0].array
    for slot, value in node.data:
        if value.array.shape == result.shape and is_float(value.array) == is_float(result):
            yield LEFT_OUT, partial(_computed, np.asarray, [slot], result)
        if value.array.dtype == bool:
            yield INVERTED, partial(_inverted, node, slot)
    if node.computes:
        slots, functions = _replacements(node)
        for name, function in functions.items():
            yield name, partial(_computed, function, slots, result)


def _replacements(node: Node) -> tuple[list[int], dict[str, Function]]:
    """The positions of the operands that they take, and the functions by their names."""
    result, slots = node.outputs[0].array, [slot for slot, _ in node.data]
    # torch keeps a second operand that is a plain number among the arguments.
    number = node.signature().arguments.get("other")
    if len(slots) == 1 and number is not None:
        functions = _of_two_operands(node).items()
        return slots, {name: partial(_with_number, each, number) for name, each in functions}
    if len(slots) == 1:
        is_elementwise = node.inputs[slots[0]].array.shape == result.shape
        return slots, _UNARY if is_elementwise and is_float(result) else {}
    if len(slots) != 2:  # What looks like a setting may be an operand after all.
        slots = list(range(len(node.inputs)))
    return slots, _of_two_operands(node) if len(slots) == 2 and number is None else {}


def _of_two_operands(node: Node) -> dict[str, Function]:
    if node.outputs[0].array.dtype != bool:
        return _ARITHMETIC
    return _OF_MASKS if node.inputs[0].array.dtype == bool else _COMPARISONS


def _with_number(function: Function, number: Any, a: Array) -> Array:
    return function(a, number)


def _computed(function: Function, slots: list[int], like: Array, operands: Arrays) -> list[Array]:
    try:
        with np.errstate(all="ignore"):
            result = function(*(widest(operands[slot]) for slot in slots))
            return [np.asarray(result).astype(like.dtype)]
    except (ValueError, TypeError) as error:  # They do not broadcast, or are complex.
        raise ModelError from error


def _inverted(node: Node, slot: int, operands: Arrays) -> list[Array]:
    assert node.replay is not None
    return node.replay([*operands[:slot], ~operands[slot], *operands[slot + 1 :]], {}, False)
