"""SavedModels, and any other TensorFlow function that is a graph alone."""

import errno
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from parity_core import nesting
from parity_core.arrays import Array, Arrays
from parity_core.backends.exported.damage import DAMAGED, require_content
from parity_core.backends.exported.inside import FileOperation, Inside
from parity_core.backends.exported.side import ExportedSide, chosen_signature
from parity_core.backends.state import State
from parity_core.backends.tensorflow_keras.operations import NOT_NUMBERS, QUERIES
from parity_core.operations import Effect, effect_of
from parity_core.quantisation import Storage
from parity_core.rounding import BFLOAT16, FLOAT16, of_most_values
from parity_core.side import Convention
from parity_core.specs import TensorSpec, in_natural_order

REMEDY = "export it again, or pass the loaded function that you mean"
# How the names of the operations begin that write to a variable, and that round to integers.
_WRITES = ("Assign", "ResourceScatter", "ResourceStridedSliceAssign", "ResourceCountUpTo")
_QUANTISING = ("FakeQuant", "Quantize", "Dequantize", "UniformQuantize", "UniformDequantize")
_HALVES = {tf.float16.as_datatype_enum: FLOAT16, tf.bfloat16.as_datatype_enum: BFLOAT16}


class SavedModelSide(ExportedSide):
    def __init__(self, model: Any, convention: Convention, training: bool | None) -> None:
        name = model.name if isinstance(model, Path) else "the SavedModel"
        # It owns the variables, which its functions only refer to.
        self._loaded = tf.saved_model.load(str(model)) if isinstance(model, Path) else model
        self._function, signatures = _function_of(self._loaded, convention.signature)
        self._signature = self._function.structured_input_signature
        specs = [
            each for each in tf.nest.flatten(self._signature) if isinstance(each, tf.TensorSpec)
        ]
        keys = [
            path[-1]
            for path, each in nesting.leaves(self._signature)
            if isinstance(each, tf.TensorSpec)
        ]
        self._specs, is_ordered = specs, not any(isinstance(key, str) for key in keys)
        if not is_ordered:
            names, is_ordered = _in_order([spec.name or "" for spec in specs], self._loaded)
            self._specs = sorted(specs, key=lambda spec: names.index(spec.name or ""))
        takes = [
            TensorSpec.declared(
                s.name or "",
                s.dtype.as_numpy_dtype,
                None if s.shape.rank is None else s.shape.as_list(),
            )
            for s in self._specs
        ]
        outputs = self._function.structured_outputs
        has_order = in_natural_order(list(outputs))[1] if isinstance(outputs, dict) else True
        super().__init__(name, takes, convention, training, (is_ordered, has_order))
        self.signatures, self._state = signatures, State()
        nodes = _nodes_of(self._function)
        self._learn(_storage_of(nodes, self._function.variables))
        if any(node.op.startswith(_WRITES) for node in nodes):
            for variable in self._function.variables:
                self._state.remember(variable, name)

    def _put_back(self) -> None:
        self.changed_layers = self._state.restore(thoroughly=True)

    def _call(self, feed: Arrays) -> dict[nesting.Path, Array]:
        args, kwargs = tf.nest.pack_sequence_as(self._signature, self._flat(feed))
        return {path: y.numpy() for path, y in _leaves(self._function(*args, **kwargs)).items()}

    def _inside(self, feed: Arrays) -> Inside:
        frozen, fetches, fetch = self._frozen
        given = [each for each in self._flat(feed) if isinstance(each, tf.Tensor)]
        tensors = {t.name: np.asarray(y) for t, y in zip(fetches, fetch(*given), strict=True)}
        steps = [
            FileOperation(
                op.name.rpartition("PartitionedCall/")[2],
                op.type,
                effect_of(op.type) is Effect.MOVES,
                [each.name for each in op.inputs],
                [each.name for each in op.outputs],
                _window_of(op),
            )
            for op in frozen.graph.get_operations()
            if op.inputs and op.outputs and op.type not in QUERIES
        ]
        outputs = tf.nest.pack_sequence_as(
            self._function.structured_outputs, [t.name for t in frozen.outputs]
        )
        return Inside(tensors, steps, [each.name for each in frozen.inputs], _leaves(outputs))

    @cached_property
    def _frozen(self) -> tuple[Any, list[Any], Any]:
        """With its calls inlined: the function, all of its tensors, and one that returns those."""
        frozen = convert_variables_to_constants_v2(self._function, False, aggressive_inlining=True)
        made = (tensor for op in frozen.graph.get_operations() for tensor in op.outputs)
        fetches = [tensor for tensor in made if tensor.dtype not in NOT_NUMBERS]
        return frozen, fetches, frozen.prune(frozen.inputs, fetches)

    def _flat(self, feed: Arrays) -> list[Any]:
        given = {id(spec): tf.constant(x) for spec, x in zip(self._specs, feed, strict=True)}
        return [given.get(id(each), each) for each in tf.nest.flatten(self._signature)]


opened = SavedModelSide


def require_whole(folder: Path) -> None:
    graph, variables = folder / "saved_model.pb", folder / "variables" / "variables"
    for file in (graph, *variables.parent.glob("variables.*")):
        require_content(file)
    try:
        SavedModel.FromString(graph.read_bytes())
        reader = tf.train.load_checkpoint(str(variables))
        for name in reader.get_variable_to_shape_map():
            reader.get_tensor(name)
    except (DecodeError, tf.errors.OpError, ValueError, IndexError, RuntimeError):
        raise ValueError(f"{folder} {DAMAGED}") from None


def save(function: Any, variables: list[Any], path: Path) -> None:
    """Only variables and a graph, so that loading needs neither Keras nor this package."""
    module = tf.Module()
    module.weights, module.serve = variables, function
    try:
        tf.saved_model.save(module, str(path), signatures=module.serve)
    except (tf.errors.ResourceExhaustedError, tf.errors.OutOfRangeError) as error:
        # Its names for a full disk and for a file over the size limit.
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from error


def _function_of(loaded: Any, wanted: str | None) -> tuple[Any, list[str]]:
    """What a server would run, and `Side.signatures`."""
    if hasattr(loaded, "structured_outputs"):
        return loaded, []
    if signatures := dict(getattr(loaded, "signatures", {})):
        names = chosen_signature(list(signatures), wanted)
        return signatures[names[0]], names
    if trace := next(_plain_functions(loaded), None):
        return trace, []
    raise ValueError("it has no signature, and no one function to run")


def _plain_functions(loaded: Any) -> Iterator[Any]:
    for each in (loaded, getattr(loaded, "serve", None), vars(loaded).get("__call__")):
        if len(traces := list(getattr(each, "concrete_functions", []))) == 1:
            yield traces[0]


def _in_order(names: list[str], loaded: Any) -> tuple[list[str], bool]:
    """A signature loses the order of its inputs, which a function beside it may have kept. Also
    whether the order is known."""
    for function in _plain_functions(loaded):
        leaves = list(nesting.leaves(function.structured_input_signature))
        is_by_position = not any(isinstance(path[-1], str) for path, _ in leaves)
        own = [spec.name for _, spec in leaves if isinstance(spec, tf.TensorSpec)]
        if is_by_position and sorted(map(str, own)) == sorted(names):
            return own, True
    return in_natural_order(names)


def _nodes_of(function: Any) -> list[Any]:
    """With those of the functions that it calls, such as loop bodies."""
    graph = function.graph.as_graph_def()
    return [*graph.node, *(node for each in graph.library.function for node in each.node_def)]


def _storage_of(nodes: list[Any], variables: Any) -> Storage:
    halves = [
        of_most_values((each.dtype.name, each.shape.num_elements() or 0) for each in variables)
    ]
    for node in nodes:
        if node.op == "Cast" and node.attr["DstT"].type in _HALVES:
            halves.append(_HALVES[node.attr["DstT"].type])
        elif (
            "T" in node.attr
            and node.attr["T"].type in _HALVES
            and effect_of(node.op) is Effect.COMPUTES
        ):
            halves.append(_HALVES[node.attr["T"].type])
    unknown = [f"rounds by {node.op}" for node in nodes if node.op.startswith(_QUANTISING)]
    unknown += ["stores weights as int8" for each in variables if each.dtype == tf.int8]
    return Storage(
        computed_halves=[each for each in halves if each.is_coarse],
        unknown=next(iter(unknown), None),
    )


def _window_of(op: Any) -> dict[str, Any]:
    """How a convolution or a pooling slides."""
    found = {
        name: op.get_attr(name) for name in ("padding", "dilations") if name in op.node_def.attr
    }
    return {name: x.decode() if isinstance(x, bytes) else x for name, x in found.items()}


def _leaves(outputs: Any) -> dict[nesting.Path, Any]:
    if isinstance(outputs, dict):
        outputs = {name: outputs[name] for name in in_natural_order(list(outputs))[0]}
    return dict(nesting.leaves(outputs))
