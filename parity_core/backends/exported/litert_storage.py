"""How coarsely a LiteRT file stores and computes, and copies of it that are rounded anew."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from parity_core.arrays import Array, numpy_dtype
from parity_core.quantisation import Storage, moved_halves, moved_integers, moved_nibbles
from parity_core.rounding import BFLOAT16, FLOAT16
from parity_core.vocabulary import groups, spellings_of

MOVES = spellings_of(groups.MOVES)
_OPERATORS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
_TYPES = {code: name for name, code in vars(schema.TensorType).items() if name.isupper()}
_HALVES = {"FLOAT16": FLOAT16, "BFLOAT16": BFLOAT16}
# Wider integers hold biases, which lose nothing.
_BITS = {"INT4": 4, "UINT4": 4, "INT8": 8, "UINT8": 8, "INT16": 16}
_OTHER_NARROW_TYPES = ("INT2", "FLOAT8")


@dataclass(frozen=True)
class Operator:
    """Its tensors are given by their places in the subgraph, where -1 stands for none."""

    name: str
    inputs: list[int]
    outputs: list[int]


@dataclass(frozen=True)
class _Tensor:
    type: str
    has_scale: bool
    is_variable: bool
    # A view of the file's bytes, if it is a constant.
    data: Array | None


class LiteRTStorage:
    """Of one signature, by its `subgraph`, with every loop body and branch."""

    def __init__(self, content: bytes | bytearray, subgraph: int) -> None:
        self._content, self._model = content, schema.Model.GetRootAs(content)
        signatures = map(self._model.SignatureDefs, range(self._model.SignatureDefsLength()))
        others = {signature.SubgraphIndex() for signature in signatures} - {subgraph}
        # For each operator: its name, what it takes and what it makes.
        self._uses = [
            (operator.name, self._tensors(index, operator.inputs), self._tensors(index, made))
            for index in range(self._model.SubgraphsLength())
            if index not in others
            for operator in self.operators(index)
            for made in [operator.outputs]
        ]
        self._taken = [tensor for _, taken, _ in self._uses for tensor in taken]

    def operators(self, subgraph: int) -> Iterator[Operator]:
        graph = self._model.Subgraphs(subgraph)
        for operator in map(graph.Operators, range(graph.OperatorsLength())):
            code = self._model.OperatorCodes(operator.OpcodeIndex())
            yield Operator(
                _OPERATORS.get(max(code.BuiltinCode(), code.DeprecatedBuiltinCode()), "CUSTOM"),
                [operator.Inputs(index) for index in range(operator.InputsLength())],
                [operator.Outputs(index) for index in range(operator.OutputsLength())],
            )

    @property
    def has_variables(self) -> bool:
        """Whether it was written to carry state from call to call."""
        return any(name == "ASSIGN_VARIABLE" for name, _, _ in self._uses)

    @property
    def has_fused_state(self) -> bool:
        """Whether a fused LSTM or the like keeps its last state, which its model did not."""
        return any(tensor.is_variable for tensor in self._taken)

    @property
    def _is_dynamic(self) -> bool:
        """An operator with integer weights and float results rounds its input to suit them."""
        return any(
            any(map(_is_quantised, taken)) and any(each.type == "FLOAT32" for each in made)
            for name, taken, made in self._uses
            if name not in MOVES
        )

    def summary(self) -> Storage:
        constants = [tensor for tensor in self._taken if tensor.data is not None]
        calibrated, computed = [], []
        for name, _, made in self._uses:
            if name not in MOVES or name == "QUANTIZE":
                calibrated += [_BITS[each.type] for each in made if _is_quantised(each)]
            if name not in MOVES or name == "CAST":
                computed += [_HALVES[each.type] for each in made if each.type in _HALVES]
        unknown = (each.type for each in self._taken if each.type.startswith(_OTHER_NARROW_TYPES))
        return Storage(
            weight_bits=min((_BITS[t.type] for t in constants if _is_quantised(t)), default=None),
            value_bits=8 if self._is_dynamic else min(calibrated, default=None),
            is_calibrated=bool(calibrated),
            stored_halves=[_HALVES[each.type] for each in constants if each.type in _HALVES],
            computed_halves=computed,
            unknown=next((f"stores numbers as {name}" for name in unknown), None),
        )

    def requantise(self, rng: np.random.Generator) -> None:
        """In place, so the content must be a bytearray."""
        # Tensors with equal values share their bytes.
        stored = {t.data.ctypes.data: (t, t.data) for t in self._taken if t.data is not None}
        for tensor, data in stored.values():
            if tensor.type in _HALVES:
                values = data.view(numpy_dtype(_HALVES[tensor.type].name))
                values[:] = moved_halves(values, rng)
            elif _is_quantised(tensor) and _BITS[tensor.type] == 4:
                data[:] = moved_nibbles(data, tensor.type == "INT4", rng)
            elif _is_quantised(tensor):
                codes = data.view(tensor.type.lower())
                limits = np.iinfo(codes.dtype)
                # The kernels count on weights that are symmetric about zero.
                codes[:] = moved_integers(codes, max(limits.min, -limits.max), limits.max, rng)

    def _tensors(self, subgraph: int, places: list[int]) -> list[_Tensor]:
        graph = self._model.Subgraphs(subgraph)
        return [self._described(graph.Tensors(place)) for place in places if place >= 0]

    def _described(self, tensor: Any) -> _Tensor:
        buffer, scaling = self._model.Buffers(tensor.Buffer()), tensor.Quantization()
        data = None
        if buffer.DataLength():
            data = buffer.DataAsNumpy()
        elif buffer.Offset() > 1:  # A large file keeps its data after the flatbuffer.
            data = np.frombuffer(self._content, np.uint8, buffer.Size(), buffer.Offset())
        has_scale = scaling is not None and bool(scaling.ScaleLength() or scaling.DetailsType())
        return _Tensor(_TYPES.get(tensor.Type(), ""), has_scale, bool(tensor.IsVariable()), data)


def _is_quantised(tensor: _Tensor) -> bool:
    return tensor.has_scale and tensor.type in _BITS
