"""LiteRT files, on the interpreter of ai-edge-litert."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from parity_core import nesting
from parity_core.arrays import Array, Arrays
from parity_core.backends.exported.side import ExportedSide, Inside, Step, by_name
from parity_core.errors import Unsupported
from parity_core.quantisation import Int8
from parity_core.rounding import FLOAT16, Precision
from parity_core.side import Convention
from parity_core.specs import TensorSpec, in_natural_order

REMEDY = "export it again, with built-in operators only"
Details = dict[str, Any]
_OPERATORS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
_MOVES = frozenset(
    """RESHAPE TRANSPOSE EXPAND_DIMS SQUEEZE STRIDED_SLICE SLICE SPLIT SPLIT_V UNPACK PACK TILE
    CONCATENATION BROADCAST_TO PAD PADV2 MIRROR_PAD REVERSE_V2 GATHER GATHER_ND CAST QUANTIZE
    DEQUANTIZE DEPTH_TO_SPACE SPACE_TO_DEPTH SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND""".split()
)


class LiteRTSide(ExportedSide):
    def __init__(self, model: Any, convention: Convention, training: bool | None) -> None:
        name = model.name if isinstance(model, Path) else "the LiteRT model"
        model = model.read_bytes() if isinstance(model, Path) else model
        self._content = model if isinstance(model, bytes) else None
        self._interpreter = _interpreter(model) if self._content else model
        self._key = None
        if hasattr(model, "_signature_key"):
            self._interpreter, self._key = model._interpreter, model._signature_key
        self._runner = _Runner(self._interpreter, self._key)
        takes = [
            TensorSpec.declared(n, "float32" if _scale(d) else d["dtype"], [*d["shape_signature"]])
            for n, d in self._runner.inputs.items()
        ]
        super().__init__(name, takes, convention, training, self._runner.has_order)
        if not self._content:  # A loaded interpreter keeps neither its tensors nor its file.
            self.capabilities = frozenset()
        self.precision = self._precision()

    def _call(self, feed: Arrays) -> dict[nesting.Path, Array]:
        return by_name(self._runner(feed))

    def _inside(self, feed: Arrays) -> Inside:
        if not self._content:
            raise Unsupported("it was loaded without its tensors")
        # Delegates fuse operators, and leave the tensors between them unwritten.
        plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        options = {
            "experimental_op_resolver_type": plain,
            "experimental_preserve_all_tensors": True,
        }
        runner = _Runner(_interpreter(self._content, **options), self._key)
        runner(feed)
        tensors, ranges = {}, dict[str, tuple[float, float]]()
        for details in runner.tensors().values():
            with suppress(KeyError, ValueError):  # It is scratch space, or holds nothing.
                stored = runner.interpreter.get_tensor(details["index"], runner.subgraph)
                tensors[self._names[details["index"]]] = _real(stored, details)
                ranges |= (
                    {self._names[details["index"]]: _range(details)} if _scale(details) else {}
                )
        inputs, outputs = (
            {name: self._names[details["index"]] for name, details in each.items()}
            for each in (runner.inputs, runner.outputs)
        )
        return Inside(tensors, self._steps(), list(inputs.values()), by_name(outputs), ranges)

    @cached_property
    def _names(self) -> dict[int, str]:
        """A fused tensor lists all that it stands for. Names need not be unique."""
        tensors = self._runner.tensors().items()
        return {i: f"{details['name'].partition(';')[0]} #{i}" for i, details in tensors}

    def _steps(self) -> Iterator[Step]:
        model = schema.Model.GetRootAs(self._content)
        graph = model.Subgraphs(self._runner.subgraph)
        for operator in map(graph.Operators, range(graph.OperatorsLength())):
            code = model.OperatorCodes(operator.OpcodeIndex())
            name = _OPERATORS.get(max(code.BuiltinCode(), code.DeprecatedBuiltinCode()), "CUSTOM")
            inputs = [self._names.get(operator.Inputs(i)) for i in range(operator.InputsLength())]
            outputs = [
                self._names.get(operator.Outputs(i)) for i in range(operator.OutputsLength())
            ]
            if outputs and name not in ("SHAPE", "RANK"):
                yield Step(
                    str(outputs[0]).rpartition(" #")[0], name, name in _MOVES, inputs, outputs
                )

    def _precision(self) -> Precision:
        tensors = self._runner.tensors()
        steps = list(self._steps()) if self._content else []
        by_step = {self._names[index]: details for index, details in tensors.items()}
        scaled = [d for d in tensors.values() if _scales(d).size and d["dtype"] != np.int32]
        if not scaled:
            is_half = any(details["dtype"] == np.float16 for details in tensors.values())
            return FLOAT16 if is_half else self.precision
        for index, details in enumerate(self._runner.inputs.values()):
            reached = [self._names[details["index"]]]
            for step in steps:
                reached += step.outputs if step.moves and step.inputs[0] in reached else ()
            found = (
                (by_step[name] for name in reached)
                if steps
                else [details, *_after(details, tensors)]
            )
            if quantised := next(filter(_scale, found), None):
                self._ranges[index] = _range(quantised)
        # Weights are symmetric about zero. Results need not be, and may have a free axis.
        is_calibrated = bool(self._ranges) or any(
            d["quantization"][1] or -1 in d["shape_signature"] for d in scaled
        )
        return Int8(
            least_size=0 if is_calibrated else min(int(np.prod(d["shape"])) for d in scaled),
            is_per_channel=any(_scales(details).size > 1 for details in scaled),
            is_calibrated=is_calibrated,
        )


opened = LiteRTSide


class _Runner:
    """One signature, or the whole of a model that has none. It takes and gives real numbers."""

    def __init__(self, interpreter: Any, key: str | None) -> None:
        self.interpreter, self._signature, self.subgraph = interpreter, None, 0
        if keys := list(interpreter.get_signature_list()):
            key = key or ("serving_default" if len(keys) > 1 else keys[0])
            if key not in keys:
                raise ValueError(f"it has the signatures {keys}, so pass the runner of one")
            self._signature = interpreter.get_signature_runner(key)
            self.subgraph = self._signature._subgraph_index
            ends = [self._signature.get_input_details(), self._signature.get_output_details()]
            orders = [in_natural_order(list(each)) for each in ends]
        else:
            listed = interpreter.get_input_details(), interpreter.get_output_details()
            ends = [{details["name"]: details for details in each} for each in listed]
            orders = [(list(each), True) for each in ends]
        self.inputs, self.outputs = (
            {name: each[name] for name in order[0]}
            for each, order in zip(ends, orders, strict=True)
        )
        self.has_order = orders[0][1], orders[1][1]

    def tensors(self) -> dict[int, Details]:
        return {each["index"]: each for each in self.interpreter.get_tensor_details(self.subgraph)}

    def __call__(self, feed: Arrays) -> dict[str, Array]:
        given = {n: _stored(x, d) for (n, d), x in zip(self.inputs.items(), feed, strict=True)}
        for name, x in given.items():  # It would resize a fixed axis, and may not notice.
            sizes = self.inputs[name]["shape_signature"].tolist()
            if any(size not in (-1, n) for size, n in zip(sizes, x.shape, strict=True)):
                raise ValueError(f"{name} takes the shape {sizes}, and not {list(x.shape)}")
        results = self._signature(**given) if self._signature else self._invoke(given)
        return {name: _real(results[name], details) for name, details in self.outputs.items()}

    def _invoke(self, given: dict[str, Array]) -> dict[str, Array]:
        for name, array in given.items():
            self.interpreter.resize_tensor_input(self.inputs[name]["index"], array.shape)
        self.interpreter.allocate_tensors()
        for name, array in given.items():
            self.interpreter.set_tensor(self.inputs[name]["index"], array)
        self.interpreter.invoke()
        return {name: self.interpreter.get_tensor(d["index"]) for name, d in self.outputs.items()}


def _interpreter(content: bytes | None, **options: Any) -> Any:
    return Interpreter(model_content=content, **options)


def _after(given: Details, tensors: dict[int, Details]) -> list[Details]:
    """With no graph to follow: what the converter calls the result of quantising an input."""
    shape = [*given["shape_signature"]]
    alike = (d for d in tensors.values() if [*d["shape_signature"]] == shape)
    return [details for details in alike if details["name"].startswith("tfl.quantize")]


def _scales(details: Details) -> Array:
    return details["quantization_parameters"]["scales"]


def _scale(details: Details) -> float:
    return details["quantization"][0]


def _range(details: Details) -> tuple[float, float]:
    (scale, zero), limits = details["quantization"], np.iinfo(details["dtype"])
    return (limits.min - zero) * scale, (limits.max - zero) * scale


def _real(array: Array, details: Details) -> Array:
    scales, parameters = _scales(details), details["quantization_parameters"]
    if not scales.size or array.dtype.kind not in "iu":
        return array
    shape = [-1 if axis == parameters["quantized_dimension"] else 1 for axis in range(array.ndim)]
    zero, scale = (each.reshape(shape) for each in (parameters["zero_points"], scales))
    return ((array.astype(np.float32) - zero) * scale).astype(np.float32)


def _stored(array: Array, details: Details) -> Array:
    scale, zero = details["quantization"]
    if not scale:
        return array
    limits = np.iinfo(details["dtype"])
    return (np.rint(array / scale) + zero).clip(limits.min, limits.max).astype(limits.dtype)
