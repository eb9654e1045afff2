"""How coarsely an ONNX model stores and computes, and copies of it that are rounded anew."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from parity_core.arrays import Array
from parity_core.quantisation import (
    Range,
    Storage,
    moved_halves,
    moved_integers,
    moved_nibbles,
    random_steps,
)
from parity_core.rounding import BFLOAT16, FLOAT16, Precision
from parity_core.vocabulary import groups, spellings_of

MOVES = spellings_of(groups.MOVES)
# Operators that take quantised numbers, and at which inputs. The rest are scales and zero points.
_TAKE_CODES = {
    **dict.fromkeys(("DequantizeLinear", "GatherBlockQuantized"), (0,)),
    **dict.fromkeys(("MatMulInteger", "ConvInteger", "MatMulIntegerToFloat"), (0, 1)),
    **dict.fromkeys(("DynamicQuantizeMatMul", "QAttention", "MatMulNBits"), (1,)),
    **dict.fromkeys(("QLinearMatMul", "QLinearConv", "QLinearConvTranspose", "QGemm"), (0, 3)),
    **dict.fromkeys(("QLinearAdd", "QLinearMul"), (0, 3)),
    "DynamicQuantizeLSTM": (1, 2),
    "QEmbedLayerNormalization": (2, 3, 4, 5, 6),
}
# Those that round what they are given to 8 bits, by its own range.
_DYNAMIC = ("DynamicQuantizeLinear", "DynamicQuantizeMatMul", "DynamicQuantizeLSTM", "QAttention")
# The `accuracy_level` at which MatMulNBits does so too.
_IN_INT8 = 4
_KNOWN = re.compile(r"(Dynamic)?QuantizeLinear|QLinear\w+")
_SOUNDS_QUANTISED = re.compile(r"Quant|Integer|NBits|Bnb|Fp[48Q]|^Q[A-Z]")
_HALVES: dict[int, Precision] = {TensorProto.FLOAT16: FLOAT16, TensorProto.BFLOAT16: BFLOAT16}
# Type -> (bits, the lowest value)
_INTEGERS: dict[int, tuple[int, int]] = {
    TensorProto.INT4: (4, -8),
    TensorProto.UINT4: (4, 0),
    TensorProto.INT8: (8, -128),
    TensorProto.UINT8: (8, 0),
    TensorProto.INT16: (16, -32768),
    TensorProto.UINT16: (16, 0),
}
_OTHER_NARROW_TYPES = re.compile(r"FLOAT[468]E\w+|U?INT2")


class OnnxStorage:
    """It reads every subgraph and function. `folder` holds any external data."""

    def __init__(self, model: Any, folder: str) -> None:
        self._folder = folder
        graphs = [inner for outer in (model.graph, *model.functions) for inner in _within(outer)]
        self._nodes = [node for graph in graphs for node in graph.node]
        self._makers = {name: node for node in self._nodes for name in node.output}
        used = {name for node in self._nodes for name in node.input}
        # Two branches of an `If` may each have a tensor of one name.
        self._stored: dict[str, list[Any]] = {}
        for name, tensor in (each for graph in graphs for each in _tensors_of(graph)):
            if name in used:
                self._stored.setdefault(name, []).append(tensor)

    def summary(self) -> Storage:
        types = {tensor.data_type for each in self._stored.values() for tensor in each}
        widths = [bits for _, bits in self._codes()]
        calibrated = [bits for _, bits in self._calibrated()]
        is_dynamic = any(
            node.op_type in _DYNAMIC or _attribute(node, "accuracy_level") == _IN_INT8
            for node in self._nodes
        )
        return Storage(
            weight_bits=min(widths, default=None),
            value_bits=8 if is_dynamic else min(calibrated, default=None),
            is_calibrated=bool(calibrated),
            stored_halves=[_HALVES[each] for each in types if each in _HALVES],
            computed_halves=list(self._computed_halves()),
            unknown=next(self._unknown(types), None),
        )

    def ranges(self) -> dict[str, Range]:
        """Of each value that is rounded by a stored scale."""
        found = {}
        for node, bits in self._calibrated():
            scale, *given = (self._values(name) for name in node.input[1:] if name)
            zero = given[0].astype(np.int64) if given else 0
            lowest = _INTEGERS[self._quantised_type(node)][1]
            low, high = ((end - zero) * scale for end in (lowest, lowest + 2**bits - 1))
            found[node.input[0]] = Range(float(low.max()), float(high.min()), float(scale.max()))
        return found

    def requantise(self, rng: np.random.Generator) -> None:
        """In place. The model must have been loaded with its data."""
        for tensor, bits in {id(each[0]): each for each in self._codes()}.values():
            values = numpy_helper.to_array(tensor)
            own_bits, lowest = _INTEGERS[tensor.data_type]
            if bits < own_bits:
                _write(tensor, moved_nibbles(values, lowest < 0, rng))
            else:
                whole = values.astype(np.int8) if own_bits < 8 else values
                moved = moved_integers(whole, lowest, lowest + 2**bits - 1, rng)
                _write(tensor, moved.astype(values.dtype))
        for tensor in (tensor for each in self._stored.values() for tensor in each):
            if tensor.data_type in _HALVES:
                _write(tensor, moved_halves(numpy_helper.to_array(tensor), rng))
        for node in self._nodes:
            if node.op_type == "QuantizeLinear" and all(n in self._stored for n in node.input[:2]):
                self._move_floats(node, rng)

    def _move_floats(self, node: Any, rng: np.random.Generator) -> None:
        """A model that was trained for quantisation keeps floats, and rounds them as it runs."""
        values, scale = map(self._values, node.input[:2])
        if scale.ndim == 1 and scale.size > 1:
            axis = _attribute(node, "axis", 1) % values.ndim
            scale = scale.reshape([-1 if each == axis else 1 for each in range(values.ndim)])
        elif scale.size > 1:  # One for each block.
            scale = scale.mean()
        moved = values + scale * random_steps(values.shape, rng)
        _write(self._stored[node.input[0]][0], moved.astype(values.dtype).reshape(values.shape))

    def _codes(self) -> Iterator[tuple[Any, int]]:
        """The stored tensors that stand for real numbers, each with the bits of one."""
        for node in self._nodes:
            is_cast = node.op_type == "Cast" and _attribute(node, "to") not in _INTEGERS
            for place in (0,) if is_cast else _TAKE_CODES.get(node.op_type, ()):
                for tensor in self._sources(node.input[place]):
                    # A vector that is merely cast is more likely a mask or a count.
                    if tensor.data_type in _INTEGERS and not (is_cast and len(tensor.dims) < 2):
                        own_bits = _INTEGERS[tensor.data_type][0]
                        yield tensor, min(_attribute(node, "bits", own_bits), own_bits)

    def _sources(self, name: str) -> list[Any]:
        """The stored tensors of which a value is only a part or another arrangement."""
        while (node := self._makers.get(name)) is not None and name not in self._stored:
            if node.op_type not in MOVES or node.op_type.endswith(("Linear", "Cast", "CastLike")):
                return []
            name = node.input[0]
        return self._stored.get(name, [])

    def _calibrated(self) -> Iterator[tuple[Any, int]]:
        for node in self._nodes:
            if node.op_type == "QuantizeLinear" and node.input[0] not in self._stored:
                has_stored_scale = all(name in self._stored for name in node.input[1:] if name)
                if has_stored_scale and (kind := _INTEGERS.get(self._quantised_type(node))):
                    yield node, kind[0]

    def _quantised_type(self, node: Any) -> int:
        zero_points = [self._stored[name][0] for name in node.input[2:] if name]
        default = _attribute(node, "output_dtype") or TensorProto.UINT8
        return zero_points[0].data_type if zero_points else default

    def _computed_halves(self) -> Iterator[Precision]:
        """Half-precision weights that are only cast up make no arithmetic so."""
        for node in self._nodes:
            if node.op_type == "Cast":
                types = [_attribute(node, "to")]
            elif node.op_type in MOVES:
                types = []
            else:
                types = [tensor.data_type for name in node.input for tensor in self._sources(name)]
            yield from (_HALVES[each] for each in types if each in _HALVES)

    def _unknown(self, types: set[int]) -> Iterator[str]:
        for name in map(TensorProto.DataType.Name, types):
            if _OTHER_NARROW_TYPES.fullmatch(name):
                yield f"stores numbers as {name}"
        for node in self._nodes:
            is_known = node.op_type in _TAKE_CODES or _KNOWN.fullmatch(node.op_type)
            if _SOUNDS_QUANTISED.search(node.op_type) and not is_known:
                yield f"is quantised for the operator {node.op_type}"
            elif node.op_type in _TAKE_CODES and _attribute(node, "bits", 8) not in (4, 8):
                yield f"stores numbers in {_attribute(node, 'bits')} bits"

    def _values(self, name: str) -> Array:
        return numpy_helper.to_array(self._stored[name][0], self._folder)


def stored_bytes(model: Any) -> int:
    return model.ByteSize() + sum(external_data(model).values())


def external_data(model: Any) -> dict[str, int]:
    """The files that hold its tensors, each with the size that it must have."""
    sizes: dict[str, int] = {}
    for graph in _within(model.graph):
        for _, tensor in _tensors_of(graph):
            if place := {entry.key: entry.value for entry in tensor.external_data}:
                end = int(place.get("offset", 0)) + int(place.get("length", 0))
                sizes[place["location"]] = max(sizes.get(place["location"], 0), end)
    return sizes


def _within(graph: Any) -> Iterator[Any]:
    """It, and the branches and loop bodies at any depth."""
    yield graph
    for attribute in (each for node in graph.node for each in node.attribute):
        for inner in (attribute.g,) if attribute.HasField("g") else attribute.graphs:
            yield from _within(inner)


def _tensors_of(graph: Any) -> Iterator[tuple[str, Any]]:
    yield from ((tensor.name, tensor) for tensor in getattr(graph, "initializer", ()))
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            yield node.output[0], node.attribute[0].t


def _attribute(node: Any, name: str, default: Any = None) -> Any:
    found = (helper.get_attribute_value(each) for each in node.attribute if each.name == name)
    return next(found, default)


def _write(tensor: Any, values: Array) -> None:
    tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
