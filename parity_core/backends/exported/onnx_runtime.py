"""ONNX files, on ONNX Runtime's CPU provider."""

import math
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from parity_core import nesting
from parity_core.arrays import Array, Arrays
from parity_core.backends.exported.side import ExportedSide, Inside, Step, by_name
from parity_core.quantisation import Int8
from parity_core.rounding import FLOAT16, Precision
from parity_core.side import Convention
from parity_core.specs import TensorSpec

try:
    import onnx
    import onnxruntime
except ImportError as error:
    raise ImportError("ONNX needs an extra; run pip install 'layerparity[onnx]'") from error

REMEDY = "export it again, and keep any .data file beside it"
_MOVES = frozenset(
    """Identity Reshape Transpose Unsqueeze Squeeze Flatten Slice Split Concat Tile Expand Pad
    Gather GatherND GatherElements Cast CastLike DepthToSpace SpaceToDepth QuantizeLinear
    DequantizeLinear""".split()
)
# Their results count as constants.
_NO_STEPS = ("Constant", "Shape", "Size")
_QUANTISING = frozenset(
    """DequantizeLinear DynamicQuantizeLinear MatMulInteger ConvInteger DynamicQuantizeMatMul
    DynamicQuantizeLSTM""".split()
)
_BYTES = (onnx.TensorProto.INT8, onnx.TensorProto.UINT8)


class OnnxSide(ExportedSide):
    def __init__(self, model: Any, convention: Convention, training: bool | None) -> None:
        if isinstance(model, onnxruntime.InferenceSession):
            self._session, self._source = model, model._model_path or model._model_bytes
        else:
            self._source = str(model) if isinstance(model, Path) else model.SerializeToString()
            self._session = _session(self._source)
        takes = [
            TensorSpec.declared(each.name, _dtype(each.type), each.shape or None)
            for each in self._session.get_inputs()
        ]
        name = model.name if isinstance(model, Path) else "the ONNX model"
        super().__init__(name, takes, convention, training)
        self._outputs = [each.name for each in self._session.get_outputs()]
        graph = self._model(with_data=False).graph
        self._calibration = dict(_calibration(graph))
        self.precision = self._precision(graph)

    def _call(self, feed: Arrays) -> dict[nesting.Path, Array]:
        results = dict(zip(self._outputs, self._session.run(None, self._named(feed)), strict=True))
        return dict(nesting.leaves(results) if len(results) > 1 else by_name(results).items())

    def _inside(self, feed: Arrays) -> Inside:
        session, constants, steps = self._opened_up
        names = [each.name for each in session.get_outputs()]
        results = zip(names, session.run(None, self._named(feed)), strict=True)
        tensors = {name: y for name, y in results if isinstance(y, np.ndarray)}
        outputs = by_name({name: name for name in self._outputs})
        tensors = constants | self._named(feed) | tensors
        return Inside(tensors, steps, self.input_names(), outputs, self._calibration)

    @cached_property
    def _opened_up(self) -> tuple[Any, dict[str, Array], list[Step]]:
        """A session that returns every tensor, the stored ones, and the nodes."""
        model = self._model(with_data=True)
        graph = model.graph
        inner = (n for node in graph.node for n in node.output if n and n not in self._outputs)
        graph.output.extend([onnx.ValueInfoProto(name=name) for name in inner])
        constants = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
        steps = [_step(node) for node in graph.node if node.op_type not in _NO_STEPS]
        return _session(model.SerializeToString(), is_optimized=False), constants, steps

    def _named(self, feed: Arrays) -> dict[str, Array]:
        return dict(zip(self.input_names(), feed, strict=True))

    def _model(self, with_data: bool) -> Any:
        if isinstance(self._source, bytes):
            return onnx.load_from_string(self._source)
        return onnx.load(self._source, "protobuf", load_external_data=with_data)

    def _precision(self, graph: Any) -> Precision:
        stored = [each for each in graph.initializer if each.data_type in _BYTES]
        weights = [each for each in stored if len(each.dims) > 1]
        if not any(node.op_type in _QUANTISING for node in graph.node):
            is_half = any(t.data_type == onnx.TensorProto.FLOAT16 for t in graph.initializer)
            return FLOAT16 if is_half else self.precision
        for index, spec in enumerate(self.takes):
            reached = [spec.name]
            for node in graph.node:
                reached += (
                    node.output if node.op_type in _MOVES and node.input[0] in reached else ()
                )
            if ends := next(filter(None, map(self._calibration.get, reached)), None):
                self._ranges[index] = ends
        # Each channel's scale comes with a zero point of its own.
        has_points = any(len(each.dims) == 1 and each.dims[0] > 1 for each in stored)
        return Int8(
            least_size=min((math.prod(each.dims) for each in weights), default=0),
            is_per_channel=has_points,
            is_calibrated=bool(self._calibration),
        )


opened = OnnxSide


def _session(source: str | bytes, is_optimized: bool = True) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Errors are raised as well.
    # Its idle threads would spin, and take the cores from the other side.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if not is_optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def _calibration(graph: Any) -> Iterator[tuple[str, tuple[float, float]]]:
    """The range of each result that is quantised by a stored scale."""
    stored = {each.name: each for each in graph.initializer}
    for node in (node for node in graph.node if node.op_type == "QuantizeLinear"):
        if node.input[0] not in stored and all(name in stored for name in node.input[1:]):
            scale, *zero = (onnx.numpy_helper.to_array(stored[name]) for name in node.input[1:])
            point = zero[0] if zero else np.zeros((), np.uint8)
            limits = np.iinfo(point.dtype)
            low, high = ((end - point.astype(int)) * scale for end in (limits.min, limits.max))
            yield node.input[0], (float(low.max()), float(high.min()))


def _dtype(declared: str) -> Any:
    """From such as "tensor(float)"."""
    code = onnx.TensorProto.DataType.Value(declared.removeprefix("tensor(")[:-1].upper())
    return onnx.helper.tensor_dtype_to_np_dtype(code)


def _step(node: Any) -> Step:
    arguments = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    shown = {
        name: value.decode(errors="replace") if isinstance(value, bytes) else value
        for name, value in arguments.items()
        if isinstance(value, int | float | bytes | list)
    }
    name = node.name or node.output[0]
    return Step(name, node.op_type, node.op_type in _MOVES, [*node.input], [*node.output], shown)
