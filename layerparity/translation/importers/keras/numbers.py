"""Sizes. TensorFlow computes with them in small tensors, and a program with plain numbers."""

from functools import reduce
from itertools import accumulate
from typing import Any

import numpy as np
import tensorflow as tf

from layerparity.translation.importers.keras.calls import array_of, plain_number
from layerparity.translation.importers.keras.steps import Steps
from layerparity.translation.ir.program import Value, number_in
from parity_core.arrays import Array
from parity_core.backends.tensorflow_keras.graphs import eagerly, run_node

# More numbers than this are no shape, and no list of paddings.
MOST_NUMBERS = 16
_SYMBOLS = {
    **dict.fromkeys(("Add", "AddV2"), "+"),
    "Sub": "-",
    "Mul": "*",
    "RealDiv": "/",
    "FloorDiv": "//",
    "FloorMod": "%",
    "Pow": "**",
    "Less": "<",
    "LessEqual": "<=",
    "Greater": ">",
    "GreaterEqual": ">=",
    "Equal": "==",
    "NotEqual": "!=",
    **dict.fromkeys(("Maximum", "LogicalOr"), "max"),
    **dict.fromkeys(("Minimum", "LogicalAnd"), "min"),
    **{name: name.lower() for name in "Neg Abs Sqrt Log Exp Ceil Floor Round".split()},
}
_REDUCTIONS = {"Prod": "*", "Sum": "+", "Max": "max", "Min": "min", "All": "min", "Any": "max"}
# These only move numbers. For each, which of its operands hold them.
_MOVES = {
    **dict.fromkeys(
        """Identity StopGradient Unpack StridedSlice Slice GatherV2 Reshape ExpandDims Squeeze
        ReverseV2 Transpose SplitV Tile BroadcastTo""".split(),
        slice(1),
    ),
    "Pack": slice(None),
    "ConcatV2": slice(-1),
    "TensorScatterUpdate": slice(0, None, 2),
    **dict.fromkeys(("Split", "Fill", "Select", "SelectV2"), slice(1, None)),
}


def as_numbers(steps: Steps, node: Any, attributes: dict[str, Any]) -> list[Array] | None:
    """The results of a node, if it only works on sizes."""
    arrays = [_numbers_in(each) for each in node.inputs]
    given = [each for each in arrays if each is not None]
    if len(given) < len(arrays) or all(each.dtype != object for each in given):
        return None
    if any(each.example.shape.num_elements() > MOST_NUMBERS for each in node.outputs):
        return None
    results = _moved(node, given, attributes) or _computed(steps, node, given)
    return results and [_settled(x, y.example) for x, y in zip(results, node.outputs, strict=True)]


def in_an_array(numbers: Any, shape: tuple[int, ...] = ()) -> Array:
    array = np.empty(len(numbers), object)
    array[:] = numbers
    return array.reshape(shape)


def _numbers_in(tensor: Any) -> Array | None:
    """A tensor of one whole number, as the longest of some lengths is, may stand among sizes."""
    meaning = tensor.meaning
    if isinstance(meaning, Value) and meaning.array is None:
        is_packed = any(each.type == "Pack" for each in tensor.consumers()[-1:])
        is_a_size = meaning.shape == () and tensor.dtype.is_integer and is_packed
        return in_an_array([meaning]) if is_a_size else None
    array = array_of(meaning) if isinstance(meaning, Value | np.ndarray) else None
    return array if array is not None and array.size <= MOST_NUMBERS else None


def _settled(array: Array, example: Any) -> Array:
    """It is a constant again if no size is left in it."""
    return array if any(isinstance(each, Value) for each in array.flat) else np.asarray(example)


def _moved(node: Any, arrays: list[Array], attributes: dict[str, Any]) -> list[Array] | None:
    """The node itself tells where each number goes, when it is run on their places."""
    if node.type not in _MOVES:
        return None
    moved = range(len(arrays))[_MOVES[node.type]]
    if any(each.dtype == object for index, each in enumerate(arrays) if index not in moved):
        return None
    operands = [each.example for each in node.inputs]
    starts = accumulate((arrays[index].size for index in moved), initial=0)
    for index, start in zip(moved, starts, strict=False):
        with eagerly():
            places = np.arange(start, start + arrays[index].size, dtype=np.int32)
            operands[index] = tf.constant(places.reshape(arrays[index].shape))
    types = dict.fromkeys(attributes.keys() & {"T", "Tparams"}, tf.int32)
    numbers = [plain_number(each) for index in moved for each in arrays[index].flat]
    results = map(np.asarray, run_node(node, operands, attributes | types))
    return [in_an_array([numbers[place] for place in each.flat], each.shape) for each in results]


def _computed(steps: Steps, node: Any, arrays: list[Array]) -> list[Array] | None:
    shape = tuple(node.outputs[0].example.shape)
    if any(isinstance(x, Value) and x.shape is not None for each in arrays for x in each.flat):
        return None
    if node.type in _REDUCTIONS and arrays[0].ndim <= 1 and arrays[0].size and not arrays[1].any():
        symbol, numbers = _REDUCTIONS[node.type], map(plain_number, arrays[0].flat)
        total = reduce(lambda a, b: steps.arithmetic(symbol, a, b), numbers)
        return [in_an_array([total], shape) if arrays[1].size else arrays[0]]
    if node.type not in (*_SYMBOLS, "Cast", "LogicalNot", "Rsqrt", "Select", "SelectV2"):
        return None
    rows = [
        list(map(plain_number, row))
        for row in zip(*(x.flat for x in np.broadcast_arrays(*arrays)), strict=True)
    ]
    if node.outputs[0].dtype == tf.float32 and any(
        _may_round_otherwise(node.type, row) for row in rows
    ):
        return None
    return [in_an_array([_of_numbers(steps, node, *row) for row in rows], shape)]


def _of_numbers(steps: Steps, node: Any, *numbers: Any) -> Any:
    first, dtype = numbers[0], node.outputs[0].dtype
    match node.type:
        case "Cast" if dtype == tf.bool:
            return steps.arithmetic("!=", first, 0)
        case "Cast":
            is_cut = dtype.is_integer and type(number_in(first)) is not int
            return steps.arithmetic("int", first) if is_cut else first
        case "LogicalNot":
            return steps.arithmetic("==", first, 0)
        case "Rsqrt":
            return steps.arithmetic("**", first, -0.5)
        case "Select" | "SelectV2":
            change = steps.arithmetic("-", numbers[1], numbers[2])
            return steps.arithmetic("+", numbers[2], steps.arithmetic("*", first, change))
    return steps.arithmetic(_SYMBOLS[node.type], *numbers)


def _may_round_otherwise(kind: str, numbers: list[Any]) -> bool:
    """90 times 0.7 is 63 in float32, and a little less in Python. Cut to a size, the two differ."""
    constants = (each for each in numbers if isinstance(each, float))
    return kind in ("Mul", "RealDiv") and any(float(np.float32(each)) != each for each in constants)
