"""Other operations in the place of one, computed in NumPy so as to suit any framework."""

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

_BINARY: dict[str, Function] = {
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
_LOGICAL: dict[str, Function] = {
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
    """(what it might have been, the change)"""
    if len(node.outputs) != 1 or not node.replay:
        return
    result, slots = node.outputs[0].array, [slot for slot, _ in node.data]
    for slot, value in node.data:
        if value.array.shape == result.shape and is_float(value.array) == is_float(result):
            yield LEFT_OUT, partial(_computed, np.asarray, [slot], result)
        if value.array.dtype == bool:
            yield INVERTED, partial(_inverted, node, slot)
    if not node.computes:
        return
    number = node.signature().arguments.get("other")
    if len(slots) == 1 and number is None:
        functions = (
            _UNARY if node.inputs[slots[0]].array.shape == result.shape and is_float(result) else {}
        )
    else:
        slots = slots if number is not None or len(slots) == 2 else list(range(len(node.inputs)))
        functions = (
            (_LOGICAL if result.dtype == bool else _BINARY)
            if len(slots) + (number is not None) == 2
            else {}
        )
        functions = {
            n: f if number is None else partial(_with_number, f, number)
            for n, f in functions.items()
        }
        functions = (
            _OF_MASKS
            if functions and node.inputs[0].array.dtype == bool == result.dtype
            else functions
        )
    for name, function in functions.items():
        yield name, partial(_computed, function, slots, result)


def _with_number(function: Function, number: Any, a: Array) -> Array:
    return function(a, number)


def _computed(function: Function, slots: list[int], like: Array, operands: Arrays) -> list[Array]:
    try:
        with np.errstate(all="ignore"):
            return [
                np.asarray(function(*(widest(operands[slot]) for slot in slots))).astype(like.dtype)
            ]
    except (ValueError, TypeError) as error:  # They do not broadcast, or are complex.
        raise ModelError from error


def _inverted(node: Node, slot: int, operands: Arrays) -> list[Array]:
    assert node.replay is not None
    return node.replay([*operands[:slot], ~operands[slot], *operands[slot + 1 :]], {}, False)
