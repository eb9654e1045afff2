"""SavedModels, and any other TensorFlow function that is a graph alone."""

import errno
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from parity_core import nesting
from parity_core.arrays import Array, Arrays
from parity_core.backends.exported.side import ExportedSide, Inside, Step
from parity_core.backends.tensorflow_keras.operations import EFFECTS, NOT_NUMBERS, QUERIES
from parity_core.operations import Effect
from parity_core.side import Convention
from parity_core.specs import TensorSpec, in_natural_order

REMEDY = "export it again, or pass the loaded function that you mean"


class SavedModelSide(ExportedSide):
    def __init__(self, model: Any, convention: Convention, training: bool | None) -> None:
        name = model.name if isinstance(model, Path) else "the SavedModel"
        # It owns the variables, which its functions only refer to.
        self._loaded = tf.saved_model.load(str(model)) if isinstance(model, Path) else model
        self._function = _function_of(self._loaded)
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
            names, is_ordered = in_natural_order([spec.name or "" for spec in specs])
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

    def _call(self, feed: Arrays) -> dict[nesting.Path, Array]:
        args, kwargs = tf.nest.pack_sequence_as(self._signature, self._flat(feed))
        return {path: y.numpy() for path, y in _leaves(self._function(*args, **kwargs)).items()}

    def _inside(self, feed: Arrays) -> Inside:
        frozen, fetches, fetch = self._frozen
        given = [each for each in self._flat(feed) if isinstance(each, tf.Tensor)]
        tensors = {t.name: np.asarray(y) for t, y in zip(fetches, fetch(*given), strict=True)}
        steps = [
            Step(
                op.name.rpartition("PartitionedCall/")[2],
                op.type,
                EFFECTS.get(op.type) is Effect.MOVES,
                [each.name for each in op.inputs],
                [each.name for each in op.outputs],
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


def save(function: Any, variables: list[Any], path: Path) -> None:
    """Only variables and a graph, so that loading needs neither Keras nor this package."""
    module = tf.Module()
    module.weights, module.serve = variables, function
    try:
        tf.saved_model.save(module, str(path), signatures=module.serve)
    except (tf.errors.ResourceExhaustedError, tf.errors.OutOfRangeError) as error:
        # Its names for a full disk and for a file over the size limit.
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from error


def _function_of(loaded: Any) -> Any:
    """Keras's `serve` keeps the order of its arguments, which a signature loses."""
    if hasattr(loaded, "structured_outputs"):
        return loaded
    for each in (loaded, getattr(loaded, "serve", None), vars(loaded).get("__call__")):
        if len(traces := list(getattr(each, "concrete_functions", []))) == 1:
            return traces[0]
    signatures = dict(getattr(loaded, "signatures", {}))
    if len(signatures) == 1 or "serving_default" in signatures:
        return signatures.get("serving_default") or next(iter(signatures.values()))
    raise ValueError(f"it has no one function to run; its signatures are {list(signatures)}")


def _leaves(outputs: Any) -> dict[nesting.Path, Any]:
    if isinstance(outputs, dict):
        outputs = {name: outputs[name] for name in in_natural_order(list(outputs))[0]}
    return dict(nesting.leaves(outputs))
