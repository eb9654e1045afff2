"""TensorFlow's tensors and Keras's layers."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import tape as record
from tensorflow.python.eager.def_function import Function

from parity_core import nesting
from parity_core.arrays import Array, numpy_dtype
from parity_core.backends.framework import (
    Forward,
    Framework,
    LayerHandler,
    Restorer,
)
from parity_core.backends.interception import Interception
from parity_core.backends.tensorflow_keras import global_state, inputs, layers, operations
from parity_core.backends.tensorflow_keras.libraries import classes, is_libraries_own, libraries
from parity_core.backends.tensorflow_keras.recurrence import is_stock_recurrent, traced
from parity_core.errors import model_error
from parity_core.layers import Layer, Weight
from parity_core.operations import Tensors
from parity_core.rounding import Rounding
from parity_core.specs import Declared
from parity_core.undoing import attribute_set, replaced, undone_by


class TensorFlow(Framework):
    name, separator, output_axis = "tensorflow", "/", -1
    writes_in_place = False

    def __init__(self) -> None:
        self._tapes: list[Any] = []

    def is_tensor(self, value: object) -> bool:
        return isinstance(value, tf.Tensor) or self.is_variable(value)

    def is_variable(self, value: object) -> bool:
        return isinstance(value, (tf.Variable, *classes("Variable")))

    def to_numpy(self, tensor: Any, copy: bool = True) -> Array:
        if not isinstance(tensor, tf.Tensor):
            tensor = _value_of(operations.storage_of(tensor))
        array = np.asarray(tensor._numpy())
        return array.copy() if copy else array

    def to_tensor(self, array: Array, like: Any = None) -> Any:
        return tf.constant(np.array(array, order="C"))

    def dtype_name(self, tensor: Any) -> str:
        return getattr(tensor.dtype, "name", tensor.dtype)

    def with_values(self, tensor: Any, array: Array) -> Any:
        return self.to_tensor(array)  # The tape records an operation after its hooks have run.

    def is_view(self, result: Any, operands: Tensors) -> bool:
        return False

    def copied(self, tensor: Any) -> Any:
        return tf.convert_to_tensor(tensor) if self.is_variable(tensor) else tensor

    def joined(self, tensors: Tensors, axis: int) -> Any:
        return tf.concat(list(tensors), axis)

    def assign(self, variable: Any, array: Array) -> None:
        variable.assign(array.astype(numpy_dtype(self.dtype_name(variable)), copy=False))

    def is_trainable(self, variable: Any) -> bool:
        return variable.trainable

    def restorer(self, tensor: Any, may_copy: bool) -> Restorer | None:
        if not self.is_variable(tensor):
            return None
        variable = operations.storage_of(tensor)
        before = _value_of(variable)  # The two share their memory until one is written to.
        # Resetting a seed after each run would make dropout look repeatable.
        is_watched = not tensor.trainable and before.dtype.is_floating

        def restore(thoroughly: bool) -> bool:
            if not (is_watched or thoroughly):
                return False
            old, new = (self.to_numpy(each, copy=False) for each in (before, variable))
            if old.ctypes.data == new.ctypes.data or old.tobytes() == new.tobytes():
                return False
            variable.assign(before)
            return before.dtype.is_floating

        return restore

    def is_layer(self, value: object) -> bool:
        return isinstance(value, classes("Layer"))

    def is_built(self, layer: Any) -> bool:
        # While Keras 3 infers shapes, it makes variables that have no values yet.
        held = (
            *vars(layer).get("_trainable_variables", ()),
            *vars(layer).get("_non_trainable_variables", ()),
        )
        return layer.built and all(operations.storage_of(each) is not None for each in held)

    def is_stock(self, layer: Any) -> bool:
        return is_libraries_own(type(layer).call) and not isinstance(
            layer, classes("Model", "Lambda")
        )

    def is_part(self, layer: Any, parent: Any) -> bool:
        return self.is_layer(parent) and self.is_stock(parent) and self.is_stock(layer)

    def own_name(self, layer: Any) -> str:
        return layer.name

    def children(self, layer: Any) -> list[tuple[str, tuple[str, ...], Any]]:
        leading: dict[int, tuple[str, ...]] = {}
        # Public names come last and so win: TensorFlow keeps private lists of the same layers.
        names = vars(layer).keys() - _libraries_own_attributes(layer)
        for name in sorted(names, key=lambda name: not name.startswith("_")):
            for path, leaf in (
                nesting.leaves(vars(layer)[name])
                if _may_hold(vars(layer)[name])
                else [((), vars(layer)[name])]
            ):
                leading[id(leaf)] = (name, *(str(part).strip("'") for part in path))
        # Only a keras.Model lists its layers in public.
        found = layer._flatten_layers(include_self=False, recursive=False)
        inputs = classes("InputLayer")
        return [(c.name, leading.get(id(c), ()), c) for c in found if not isinstance(c, inputs)]

    def noted_arguments(self, layer: Any) -> dict[str, Any]:
        """Keras notes them if all are plain. Of a model, it notes only the defaults."""
        noted = getattr(vars(layer).get("_auto_config"), "config", {})
        return {} if isinstance(layer, classes("Model")) else dict(noted)

    def own_weights(self, layer: Any, path: str) -> list[Weight]:
        is_keras_3 = hasattr(layer, "_trainable_variables")
        held = (
            layer._trainable_variables + layer._non_trainable_variables
            if is_keras_3
            else layer._trainable_weights + layer._non_trainable_weights
        )
        if is_keras_3:  # It does not know a bare tf.Variable, which Keras 2 code is full of.
            held = [*held, *_bare_variables(layer)]
        attributes = {id(value): name.lstrip("_") for name, value in vars(layer).items()}
        weights: dict[str, Weight] = {}
        for variable in held:
            if self.is_variable(variable) and "float" in self.dtype_name(variable):
                name = variable.name.split("/")[-1].removesuffix(":0")
                if name.lower().startswith("variable"):  # It was given no name.
                    name = attributes.get(id(variable), name)
                name = f"{name}_{len(weights)}" if name in weights else name
                weights[name] = Weight(
                    f"{path}/{name}".lstrip("/"), variable, self, is_frozen=not layer.trainable
                )
        return list(weights.values())

    def describe(self, layer: Layer) -> None:
        layers.describe(layer)

    def attribute_tables(self, layer: Any) -> list[tuple[dict[str, Any], frozenset[str]]]:
        if isinstance(layer, classes("RNN")) and layer.stateful:
            return [({"states": layer.states}, frozenset())]
        if is_libraries_own(type(layer).call):
            return []
        # Keras 2 counts the attributes that hold a weight, and drops the weight at zero.
        counts = vars(layer).get("_obj_reference_counts_dict")
        own = (vars(layer), _libraries_own_attributes(layer))
        return [own] if counts is None else [own, (counts._storage, frozenset())]

    def signature_of(self, layer: Any) -> Callable[..., Any]:
        return layer.call

    def call(
        self, layer: Any, args: list[Any], kwargs: dict[str, Any], training: bool | None
    ) -> Any:
        """A Keras model often takes all of its inputs as one list or dict."""
        parameters = inspect.signature(layer.call).parameters.values()
        data = [p for p in parameters if p.name != "training" and p.kind != p.VAR_KEYWORD]
        is_graph = isinstance(layer, classes("Model")) and is_libraries_own(type(layer).call)
        if is_graph or (len(data) == 1 and data[0].kind != data[0].VAR_POSITIONAL):
            if len(args) > 1:
                args = [args]
            elif not args and data[0].name not in kwargs:
                args, kwargs = [kwargs], {}
        if not args and data and data[0].name in kwargs:  # Keras 2 wants its first by position.
            args = [kwargs.pop(data[0].name)]
        return layer(
            *args, **(kwargs if training is None else self.with_training(kwargs, training))
        )

    def declared_inputs(self, layer: Any) -> list[Declared]:
        return inputs.declared_inputs(layer)

    def with_training(self, kwargs: dict[str, Any], training: bool) -> dict[str, Any]:
        return {"training": training, **kwargs}

    @contextmanager
    def prepared(self, layers: Sequence[Any], training: bool | None) -> Iterator[None]:
        with global_state.without_tf32(), global_state.call_state_kept():
            yield

    def generators_kept(self) -> AbstractContextManager[Any]:
        return global_state.generators_kept()

    def seed_variables(self, layer: Any) -> list[Any]:
        attributes = vars(layer)
        of_keras_2 = getattr(attributes.get("_random_generator"), "_generator", None)
        held = [*attributes.values(), of_keras_2]
        generators = [each for each in held if isinstance(each, tf.random.Generator)]
        states = (each.state for each in (*attributes.get("_seed_generators", ()), *generators))
        return [state for state in states if operations.storage_of(state) is not None]

    @contextmanager
    def each_layer_call(
        self, handler: LayerHandler, on_built: Callable[[Any], None]
    ) -> Iterator[None]:
        """Keras has no hooks."""

        def wrap_call(original: Callable[..., Any]) -> Callable[..., Any]:
            def call(layer: Any, *args: Any, **kwargs: Any) -> Any:
                if not tf.executing_eagerly():
                    return original(layer, *args, **kwargs)
                return handler(layer, partial(original, layer), args, kwargs)

            return call

        def wrap_build(original: Callable[..., Any]) -> Callable[..., Any]:
            def build(layer: Any, *args: Any, **kwargs: Any) -> None:
                was_built = layer.built
                original(layer, *args, **kwargs)
                if not was_built:
                    on_built(layer)

            return build

        with ExitStack() as undo:
            for base in classes("Layer"):
                undo.enter_context(replaced(base, "__call__", wrap_call))
                undo.enter_context(replaced(base, "_maybe_build", wrap_build))
            yield

    @contextmanager
    def each_operation(
        self, interception: Interception, weights: Sequence[Weight]
    ) -> Iterator[None]:
        own = [weight.variable for weight in weights if weight.store is self]

        # As `tf.config.run_functions_eagerly` does, which would act on every thread.
        def uncompiled(original: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
            if "parallel_for" in getattr(function.python_function, "__module__", ""):
                return original(function, *args, **kwargs)  # `vectorized_map` needs its graph.
            is_in_a_stock_layer = interception.call is not None and interception.call.is_stock
            interception.skipped_compiled_code |= not is_in_a_stock_layer
            return function.python_function(*args, **kwargs)

        with (
            replaced(Function, "__call__", lambda original: partial(uncompiled, original)),
            operations.watching(interception, self, own),
        ):
            yield

    def watch(self, tensor: Any) -> None:
        self._tapes[-1].watch(operations.storage_of(tensor))

    def gradients(self, forward: Forward, rounding: Rounding | None) -> list[Array | None]:
        tape = tf.GradientTape(watch_accessed_variables=False)
        with (
            undone_by(_stop_recording, tape),
            tape,
            attribute_set(self, "_tapes", [tape]),
            self.each_layer_call(_striding_first, lambda layer: None),
            operations.groups_convolved_apart(),
        ):
            terms, sources = forward()
        outputs, weights = [y for y, _ in terms], [self.to_tensor(w) for _, w in terms]
        if not (outputs and sources):
            return [None] * len(sources)
        try:
            with ExitStack() as undo:
                if rounding and rounding.reaches_backward:
                    interception = Interception([rounding], lines=tuple)
                    interception.is_backward = True
                    undo.enter_context(operations.watching(interception, self, ()))
                found = tape.gradient(outputs, list(map(operations.storage_of, sources)), weights)
        except (LookupError, tf.errors.OpError) as error:  # An operation has no gradient.
            raise model_error(error) from error
        return [None if g is None else self.to_numpy(tf.convert_to_tensor(g), False) for g in found]

    def speed_ups(self, layers: Sequence[Any]) -> list[tuple[Any, str, Any]]:
        return [
            (layer, "call", traced(layer.call)) for layer in layers if is_stock_recurrent(layer)
        ]

    def declared_half(self, layer: Any) -> str | None:
        return layer.compute_dtype if layer.compute_dtype in ("float16", "bfloat16") else None

    def is_quantised(self, layer: Any) -> bool:
        return getattr(layer.dtype_policy, "quantization_mode", None) is not None


def _value_of(variable: Any) -> Any:
    if tf.executing_eagerly():
        return tf.convert_to_tensor(variable)
    with tf.init_scope():  # A layer may be built while Keras traces it.
        return tf.convert_to_tensor(variable)


def _stop_recording(tape: Any) -> None:
    if tape._tape is not None:
        record.pop_tape(tape._tape)


def _may_hold(value: Any) -> bool:
    return isinstance(value, list | tuple | dict) and len(value) < 1000


def _bare_variables(layer: Any) -> list[Any]:
    if is_libraries_own(type(layer)):
        return []
    own = _libraries_own_attributes(layer)
    values = [value for name, value in vars(layer).items() if name not in own]
    leaves = [leaf for value in values if _may_hold(value) for _, leaf in nesting.leaves(value)]
    return [*{id(x): x for x in (*values, *leaves) if isinstance(x, tf.Variable)}.values()]


def _libraries_own_attributes(layer: Any) -> frozenset[str]:
    library = next(each for each in libraries() if isinstance(layer, each.layers.Layer))
    return _attributes_of_a_bare_model(library)


@cache
def _attributes_of_a_bare_model(library: Any) -> frozenset[str]:
    """Those that the library keeps for itself, with the ones that a call or a graph adds."""
    added = ("_operations", "_functional", "_build_input_shape", "_saved_model_arg_spec")
    with tf.init_scope():
        bare = library.Model(name="bare"), library.layers.Layer(name="bare")
    return frozenset({*added, *(name for each in bare for name in vars(each))})


def _striding_first(layer: Any, proceed: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """The gradient of a strided 1x1 convolution can crash TensorFlow's oneDNN, and the process."""
    is_conv = isinstance(layer, classes("Conv1D", "Conv2D", "Conv3D"))
    is_conv = is_conv and is_libraries_own(type(layer).call)
    if not (is_conv and args and max(layer.kernel_size) == 1 < max(layer.strides)):
        return proceed(*args, **kwargs)
    leading = [slice(None)] * (2 if layer.data_format == "channels_first" else 1)
    picked = args[0][(*leading, *(slice(None, None, stride) for stride in layer.strides))]
    with attribute_set(layer, "strides", (1,) * len(layer.strides)):
        return proceed(picked, *args[1:], **kwargs)
