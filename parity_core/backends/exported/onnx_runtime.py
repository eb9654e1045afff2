"""ONNX files, on ONNX Runtime's CPU provider."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from parity_core import nesting
from parity_core.arrays import Array, Arrays, differences
from parity_core.backends.exported.damage import DAMAGED, require_content
from parity_core.backends.exported.inside import FileOperation, Inside
from parity_core.backends.exported.side import ExportedSide, Leaves, by_name, copies_that_fit
from parity_core.errors import Unsupported, summary_of
from parity_core.gaps import root_mean_square
from parity_core.quantisation import Range
from parity_core.side import Convention
from parity_core.specs import TensorSpec

try:
    import onnx
    import onnxruntime
    from google.protobuf.message import DecodeError, EncodeError
    from onnxruntime.capi import onnxruntime_pybind11_state as runtime

    from parity_core.backends.exported.onnx_storage import (
        MOVES,
        OnnxStorage,
        external_data,
        stored_bytes,
    )
except ImportError as error:
    raise ImportError("ONNX needs an extra; run pip install 'layerparity[onnx]'") from error

REMEDY = "export it again, and keep any .data file beside it"
_RUNTIME_ERRORS = (runtime.Fail, runtime.InvalidGraph, runtime.NotImplemented)
# Without this, x86 processors that lack VNNI add pairs of int8 products in 16 bits.
_PRECISE = "session.x64quantprecision"
# Their results count as constants.
_NO_STEPS = ("Constant", "Shape", "Size")


class OnnxSide(ExportedSide):
    def __init__(self, model: Any, convention: Convention, training: bool | None) -> None:
        if isinstance(model, onnxruntime.InferenceSession):
            path = model._model_path
            self._session, self._source = model, str(path) if path else model._model_bytes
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
        # A session of the user's may have other providers and options than our copies get.
        self.has_stand_in = self._session is model
        folder = str(Path(self._source).parent) if isinstance(self._source, str) else ""
        outline = self._model(with_data=False)
        storage = OnnxStorage(outline, folder)
        self._learn(storage.summary())
        self._may_overflow = self._storage.value_bits == 8
        self._calibration = storage.ranges()
        self._ranges = dict(self._ranges_of_inputs(outline.graph))
        self._copy = lru_cache(copies_that_fit(stored_bytes(outline)))(self._new_copy)

    def _call(self, feed: Arrays) -> Leaves:
        outputs = self._leaves(self._session.run(None, self._named(feed)))
        if self._may_overflow:
            self._may_overflow = False
            self._note_overflow(feed, outputs)
        return outputs

    def _note_overflow(self, feed: Arrays, outputs: Leaves) -> None:
        """A file is checked with kernels that cannot overflow, so that its verdict is the same on
        every processor. A session of the user's runs as it is."""
        with suppress(*_RUNTIME_ERRORS):
            other = _session(self._source, is_precise=self.has_stand_in)
            others = self._leaves(other.run(None, self._named(feed)))
            shares = (
                root_mean_square(differences(y, others[path])) / root_mean_square(y)
                for path, y in outputs.items()
                if path in others and y.shape == others[path].shape and root_mean_square(y)
            )
            if (share := max(shares, default=0.0)) > self.precision.floor:
                whose = (
                    "Your session differs from one with" if self.has_stand_in else "This check set"
                )
                self.notes.append(
                    f"{whose} {_PRECISE}=1. Without it, ONNX Runtime's int8 kernels can overflow "
                    f"on this processor. That moves the outputs by {share:.0%}, so set it in "
                    "your application, or quantise with reduce_range=True."
                )

    def _call_a_copy(self, feed: Arrays, seed: int | None) -> Leaves:
        return self._leaves(self._copy(seed).run(None, self._named(feed)))

    def _new_copy(self, seed: int | None) -> Any:
        if seed is None and not self.has_stand_in:
            return self._session
        try:
            if seed is None:
                return _session(self._source)
            model = self._model(with_data=True)
            OnnxStorage(model, "").requantise(np.random.default_rng(seed))
            return _session(model.SerializeToString())
        except (EncodeError, ValueError, *_RUNTIME_ERRORS) as error:  # As above 2 GB.
            self.unknown_rounding = f"cannot be copied to measure its noise ({summary_of(error)})"
            raise Unsupported("it cannot be copied") from error

    def _leaves(self, results: list[Any]) -> Leaves:
        """An output may be a sequence of tensors, or of maps."""
        named = by_name(dict(zip(self._outputs, results, strict=True)))
        return {
            p: np.asarray(y) for top, each in named.items() for p, y in nesting.leaves(each, top)
        }

    def _inside(self, feed: Arrays) -> Inside:
        session, constants, steps = self._opened_up
        names = [each.name for each in session.get_outputs()]
        results = zip(names, session.run(None, self._named(feed)), strict=True)
        tensors = {name: y for name, y in results if isinstance(y, np.ndarray)}
        if not tensors.keys() >= set(self._outputs):
            raise Unsupported("an output is a sequence")
        outputs = by_name({name: name for name in self._outputs})
        tensors = constants | self._named(feed) | tensors
        return Inside(tensors, steps, self.input_names(), outputs, self._calibration)

    @cached_property
    def _opened_up(self) -> tuple[Any, dict[str, Array], list[FileOperation]]:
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

    def _ranges_of_inputs(self, graph: Any) -> Iterator[tuple[int, Range]]:
        """An input may be transposed or reshaped before it is quantised."""
        for index, spec in enumerate(self.takes):
            reached = [spec.name]
            for node in graph.node:
                if node.op_type in MOVES and node.input[0] in reached:
                    reached += node.output
            if found := next(filter(None, map(self._calibration.get, reached)), None):
                yield index, found


opened = OnnxSide


def require_whole(path: Path) -> None:
    try:
        outline = onnx.load(path, "protobuf", load_external_data=False)
    except DecodeError:
        raise ValueError(f"{path} {DAMAGED}") from None
    for name, size in external_data(outline).items():
        if not (data := path.parent / name).is_file():
            raise ValueError(f"{path} keeps its weights in {name}, which is missing; copy it too")
        require_content(data)
        if data.stat().st_size < size:
            raise ValueError(f"{data} {DAMAGED}")


def _session(source: str | bytes, is_optimized: bool = True, is_precise: bool = True) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Errors are raised as well.
    # Its idle threads would spin, and take the cores from the other side.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry(_PRECISE, str(int(is_precise)))
    if not is_optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def _dtype(declared: str) -> Any:
    """From such as "tensor(float)"."""
    code = onnx.TensorProto.DataType.Value(declared.removeprefix("tensor(")[:-1].upper())
    return onnx.helper.tensor_dtype_to_np_dtype(code)


def _step(node: Any) -> FileOperation:
    arguments = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    shown = {
        name: value.decode(errors="replace") if isinstance(value, bytes) else value
        for name, value in arguments.items()
        if isinstance(value, int | float | bytes | list)
    }
    name = node.name or node.output[0]
    return FileOperation(
        name, node.op_type, node.op_type in MOVES, [*node.input], [*node.output], shown
    )
