"""LiteRT files, on the interpreter of ai-edge-litert."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from parity_core.arrays import Array, Arrays
from parity_core.backends.exported.damage import DAMAGED
from parity_core.backends.exported.inside import FileOperation, Inside
from parity_core.backends.exported.litert_storage import MOVES, LiteRTStorage
from parity_core.backends.exported.side import (
    ExportedSide,
    Leaves,
    by_name,
    chosen_signature,
    copies_that_fit,
)
from parity_core.errors import Unsupported
from parity_core.quantisation import Range, Storage
from parity_core.rounding import FLOAT16
from parity_core.side import Convention
from parity_core.specs import TensorSpec, in_natural_order

REMEDY = "export it again, with built-in operators only"
Details = dict[str, Any]
_FUSED_STATE = (
    "The LiteRT model has a fused layer that keeps its last state. It was reset before each call, "
    "as an application must do with reset_all_variables()."
)


class LiteRTSide(ExportedSide):
    def __init__(self, model: Any, convention: Convention, training: bool | None) -> None:
        name = model.name if isinstance(model, Path) else "the LiteRT model"
        model = model.read_bytes() if isinstance(model, Path) else model
        key = convention.signature
        if hasattr(model, "_signature_key"):  # The runner of one signature.
            model, key = model._interpreter, model._signature_key
        is_loaded = not isinstance(model, bytes)
        # An interpreter that was opened by a path keeps neither that nor the file's bytes.
        self._content = getattr(model, "_model_content", None) if is_loaded else model
        self._runner = _Runner(model if is_loaded else _interpreter(model), key)
        takes = [
            TensorSpec.declared(n, "float32" if _scale(d) else d["dtype"], [*d["shape_signature"]])
            for n, d in self._runner.inputs.items()
        ]
        super().__init__(name, takes, convention, training, self._runner.has_order)
        self.signatures, self._key = self._runner.signatures, key
        self._copy = lru_cache(copies_that_fit(len(self._content or b"")))(self._new_copy)
        self._has_variables = self._has_fused_state = False
        if self._content:
            self._file = LiteRTStorage(self._content, self._runner.subgraph)
            self._learn(self._file.summary())
            self._has_variables = self._file.has_variables
            self._has_fused_state = self._file.has_fused_state
            # An interpreter of the user's may have other delegates than our copies get.
            self.has_stand_in = is_loaded
        else:
            self._learn(_storage_by_types(self._runner.tensors().values()))
            self.capabilities = frozenset()
        self._ranges = dict(self._ranges_of_inputs())
        if self._has_fused_state:
            self.notes.append(_FUSED_STATE)
        if self._has_variables:
            self.changed_layers = [name]

    def _call(self, feed: Arrays) -> Leaves:
        # Only a new interpreter starts from the file's own state in every subgraph.
        if self._has_variables or self._has_fused_state:
            return self._call_a_copy(feed, None)
        if not self._content:
            self._runner.reset()
        return by_name(self._runner(feed))

    def _call_a_copy(self, feed: Arrays, seed: int | None) -> Leaves:
        if not self._content:
            return self._call(feed)
        if self._has_fused_state and not self._has_variables:
            self._copy.cache_clear()
        return by_name(self._copy(seed)(feed))

    def _new_copy(self, seed: int | None) -> "_Runner":
        assert self._content
        if seed is None:
            return _Runner(_interpreter(self._content), self._key)
        content = bytearray(self._content)
        LiteRTStorage(content, self._runner.subgraph).requantise(np.random.default_rng(seed))
        return _Runner(_interpreter(bytes(content)), self._key)

    def _put_back(self) -> None:
        if self._has_variables:
            self._copy.cache_clear()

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
        tensors, ranges = {}, dict[str, Range]()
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

    def _steps(self) -> Iterator[FileOperation]:
        for operator in self._file.operators(self._runner.subgraph):
            inputs = [self._names.get(place) for place in operator.inputs]
            outputs = [self._names.get(place) for place in operator.outputs]
            if outputs and operator.name not in ("SHAPE", "RANK"):
                name = str(outputs[0]).rpartition(" #")[0]
                yield FileOperation(name, operator.name, operator.name in MOVES, inputs, outputs)

    def _ranges_of_inputs(self) -> Iterator[tuple[int, Range]]:
        """An input may be transposed or reshaped before it is quantised."""
        tensors = self._runner.tensors()
        for index, details in enumerate(self._runner.inputs.values()):
            if self._content:
                places = [details["index"]]
                for operator in self._file.operators(self._runner.subgraph):
                    if operator.name in MOVES and operator.inputs[0] in places:
                        places += operator.outputs
                reached = [tensors[place] for place in places if place in tensors]
            else:
                reached = [details, *_after(details, tensors)]
            if quantised := next(filter(_scale, reached), None):
                yield index, _range(quantised)


opened = LiteRTSide


def require_whole(path: Path) -> None:
    try:
        _interpreter(path.read_bytes())
    except ValueError as error:
        if re.search("flatbuffer|identifier|buffer", str(error), re.IGNORECASE):
            raise ValueError(f"{path} {DAMAGED}") from None


class _Runner:
    """One signature, or the whole of a model that has none. It takes and gives real numbers."""

    def __init__(self, interpreter: Any, key: str | None) -> None:
        self.interpreter, self._signature, self.subgraph = interpreter, None, 0
        keys = list(interpreter.get_signature_list())
        self.signatures = chosen_signature(keys, key) if keys else []
        if keys:
            self._signature = interpreter.get_signature_runner(self.signatures[0])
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

    def reset(self) -> None:
        with suppress(RuntimeError):  # Before its first call, it has no state.
            self.interpreter.reset_all_variables()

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


def _storage_by_types(tensors: Iterable[Details]) -> Storage:
    """All that an interpreter shows of a file that it has not kept."""
    scaled, halves = [], []
    for details in tensors:
        if _scales(details).size and details["dtype"] != np.int32:
            scaled.append(details)
        elif details["dtype"] == np.float16:
            halves.append(FLOAT16)
    if not scaled:
        return Storage(computed_halves=halves)
    return Storage(
        value_bits=8 * min(np.dtype(details["dtype"]).itemsize for details in scaled),
        # Weights are symmetric about zero. Results need not be, and may have a free axis.
        is_calibrated=any(d["quantization"][1] or -1 in d["shape_signature"] for d in scaled),
        unknown="is an interpreter that hides its quantised weights, as its path would not",
    )


def _after(given: Details, tensors: dict[int, Details]) -> list[Details]:
    """With no graph to follow: what the converter calls the result of quantising an input."""
    shape = [*given["shape_signature"]]
    alike = (d for d in tensors.values() if [*d["shape_signature"]] == shape)
    return [details for details in alike if details["name"].startswith("tfl.quantize")]


def _scales(details: Details) -> Array:
    return details["quantization_parameters"]["scales"]


def _scale(details: Details) -> float:
    return details["quantization"][0]


def _range(details: Details) -> Range:
    (scale, zero), limits = details["quantization"], np.iinfo(details["dtype"])
    return Range((limits.min - zero) * scale, (limits.max - zero) * scale, scale)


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
