"""A torch module, a Keras layer or a plain function as a side."""

import inspect
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np

from parity_core import nesting
from parity_core.arrays import Array, Arrays, is_float, is_float_type
from parity_core.backends import loaded, transformers_models
from parity_core.backends.framework import Framework
from parity_core.backends.generators import generators_kept
from parity_core.backends.interception import HookFailure, Interception
from parity_core.backends.inventory import Inventory
from parity_core.backends.live_stream import LiveSteps
from parity_core.errors import ModelError, Unsupported, WrongBackend, model_error
from parity_core.graph.nodes import Graph
from parity_core.graph.tracing import GraphTracer
from parity_core.layers import Layer, Weight
from parity_core.noise import Noise
from parity_core.operations import Hook, LayerCall, Tensors
from parity_core.rounding import (
    PRECISIONS,
    ExactKernels,
    Precision,
    Upcast,
    coarsest,
    of_most_values,
)
from parity_core.side import PLAIN, Capability, Convention, Cotangent, Gradients, Mode, Side
from parity_core.source_lines import current_lines
from parity_core.specs import Declared
from parity_core.undoing import attribute_set, undone_by

Leaves = dict[nesting.Path, Any]


class LiveSide(Side):
    def __init__(self, model: Any, convention: Convention, training: bool | None) -> None:
        super().__init__(convention)
        self.model, self.training = model, training
        self.inventory = Inventory(model)
        self.framework = loaded.framework_of(model)
        # Whose tensors it takes; None for arrays. For a plain function, a first run tells.
        self.takes: Framework | None = self.framework
        self.own_name = (
            self.framework.own_name(model) if self.framework else getattr(model, "__name__", "")
        )
        self._has_run = self._uses_framework = self._writes_inputs = False
        self._speed_ups: list[tuple[Any, str, Any]] = []
        self._learn_types(())

    def layers(self) -> list[Layer]:
        return self.inventory.layers()

    def usage(self) -> str:
        name = getattr(self.model, "__name__", type(self.model).__name__)
        return f"{name}({', '.join(self.input_names()) or '...'})"

    def input_names(self) -> list[str]:
        called = self.framework.signature_of(self.model) if self.framework else self.model
        try:
            return list(inspect.signature(called).parameters)
        except (TypeError, ValueError):  # Built in.
            return []

    def declared_inputs(self) -> list[Declared]:
        if transformers_models.is_one(self.model):
            return transformers_models.declared_inputs(self.model.config, self.input_names())
        return self.framework.declared_inputs(self.model) if self.framework else []

    def close(self) -> None:
        self.inventory.state.restore(thoroughly=True)
        self.inventory.state.restore_seeds()

    def run_raw(self, arrays: Arrays, mode: Mode = PLAIN) -> dict[nesting.Path, Array]:
        if not self._has_run:
            first = self._first_run(arrays)
            if mode == PLAIN:
                return first
        with self._run(mode):
            found = self._arrays(self._forward(self._tensors(arrays, mode), mode))
        if isinstance(mode.rounding, Upcast) and not mode.rounding.operations:
            floats = [array for array in found.values() if is_float(array)]
            if self.takes or not floats or any(array.dtype != np.float64 for array in floats):
                raise Unsupported("it cannot compute in float64")
        return found

    def state_after(self, arrays: Arrays, weights: Sequence[Weight], mode: Mode) -> list[Array]:
        with self._run(mode):
            self._forward(self._tensors(arrays, mode), mode)
            now: dict[str, Weight] = {}
            for entry in self.inventory.entries.values():  # A run may put a new tensor in place.
                prefix = self.inventory.prefix(entry)
                now |= {w.name: w for w in entry.framework.own_weights(entry.layer, prefix)}
            return [now.get(weight.name, weight).read().copy() for weight in weights]

    def trace(self, arrays: Arrays, mode: Mode = PLAIN) -> Graph:
        if not self.can(Capability.TRACE):
            raise Unsupported("it shows no operations")
        if not self._has_run:
            with suppress(ModelError):  # The trace will show how far it gets.
                self._first_run(arrays)
        tracer = GraphTracer(self.weights(), self._forward.__code__)
        try:
            with self._run(mode, is_traced=True):
                tensors = self._tensors(arrays, mode)
                tracer.start(tensors, [loaded.to_numpy(tensor) for tensor in tensors])
                leaves = self._forward(tensors, replace(mode, hooks=(tracer, *mode.hooks)))
                found = {
                    path: tracer.output(leaves[path], y) for path, y in self._arrays(leaves).items()
                }
            tracer.graph.outputs = self.convention.named(found)
        except ModelError as error:
            tracer.graph.error, tracer.graph.error_line = str(error), error.line
        return tracer.graph

    def gradients(self, arrays: Arrays, cotangent: Cotangent, mode: Mode = PLAIN) -> Gradients:
        floats = [index for index, array in enumerate(arrays) if is_float(array)]
        weights: list[Weight] = []

        def sources(tensors: Tensors) -> Tensors:
            # Only the run tells, since a module's own `train` may freeze some.
            weights[:] = [w for w in self.weights() if w.store is self.takes and w.is_trainable]
            return [*(tensors[index] for index in floats), *(w.variable for w in weights)]

        found = self._differentiate(arrays, cotangent, mode, sources)
        of_inputs = zip(floats, found, strict=False)
        return Gradients(
            {i: self.convention.input_back(i, g) for i, g in of_inputs if g is not None},
            {w.key: g for w, g in zip(weights, found[len(floats) :], strict=True) if g is not None},
        )

    def influences(
        self, arrays: Arrays, cotangent: Cotangent, mode: Mode = PLAIN
    ) -> dict[str, float]:
        framework = self.takes
        paths: list[str] = []
        watched: list[Any] = []

        class Watcher(Hook):
            def layer(self, call: LayerCall, outputs: Tensors) -> None:
                for tensor in outputs:
                    if (
                        framework
                        and framework.is_tensor(tensor)
                        and "float" in framework.dtype_name(tensor)
                    ):
                        framework.watch(tensor)
                        paths.append(call.path)
                        watched.append(tensor)

        mode = replace(mode, hooks=(*mode.hooks, Watcher()))
        found = self._differentiate(arrays, cotangent, mode, lambda tensors: watched)
        influences = dict.fromkeys(paths, 0.0)
        for path, tensor, gradient in zip(paths, watched, found, strict=True):
            if gradient is not None:
                values = framework.to_numpy(tensor, copy=False) if framework else tensor
                influences[path] += _size_of_product(gradient, values)
        return influences

    def _differentiate(
        self,
        arrays: Arrays,
        cotangent: Cotangent,
        mode: Mode,
        sources: Callable[[Tensors], Tensors],
    ) -> list[Array | None]:
        """`sources` is asked before the run, for what to follow, and again after it."""
        if not (framework := self.takes):
            raise Unsupported("it works on NumPy arrays, so it has no gradients")

        def forward() -> tuple[list[tuple[Any, Array]], Tensors]:
            tensors = self._tensors(arrays, mode)
            for source in sources(tensors):
                framework.watch(source)
            given = list(map(framework.writable, tensors)) if self._writes_inputs else tensors
            terms = []
            for name, leaf in self.convention.named(self._forward(given, mode)).items():
                if framework.is_tensor(leaf) and is_float(values := framework.to_numpy(leaf)):
                    order = self.convention.output_order(name, values.ndim)
                    weights = cotangent(name, values.transpose(order)).transpose(np.argsort(order))
                    terms.append((leaf, weights.astype(values.dtype)))
            return terms, sources(tensors)

        try:
            with self._run(mode):
                return framework.gradients(forward, mode.rounding)
        except ModelError as error:
            # Not from the start, since a model may also do what only a watched tensor allows.
            if self._writes_inputs or not framework.is_refused_write(error):
                raise
        self._writes_inputs = True
        return self._differentiate(arrays, cotangent, mode, sources)

    @contextmanager
    def _run(self, mode: Mode, is_traced: bool = False) -> Iterator[None]:
        with ExitStack() as undo:
            undo.enter_context(undone_by(self._put_back))
            if mode.rewinds_generators:
                undo.enter_context(generators_kept())
                undo.enter_context(undone_by(self.inventory.state.seeds_now()))
            for framework in loaded.frameworks():
                layers = self.inventory.layers_of(framework)
                undo.enter_context(framework.prepared(layers, self.training))
            if not (mode.rounding or mode.hooks or is_traced):
                for change in self._speed_ups:
                    undo.enter_context(attribute_set(*change))
            for arrays in mode.earlier:
                self._forward(self._tensors(arrays, mode), mode)
            yield

    def _lines(self) -> tuple[str, ...]:
        return current_lines(self._forward.__code__)

    def _put_back(self) -> None:
        self.changed_layers = self.inventory.state.restore(thoroughly=bool(self.training))

    def _tensors(self, arrays: Arrays, mode: Mode) -> list[Any]:
        cast = [a.astype(self.dtype) if is_float(a) else a for a in self.convention.inputs(arrays)]
        if self.takes:
            return [self.takes.to_tensor(array, self._device_of) for array in cast]
        return [np.array(mode.rounding.inputs(a) if mode.rounding else a, order="C") for a in cast]

    def _forward(self, tensors: Tensors, mode: Mode) -> Leaves:
        hooks = [*mode.hooks, *filter(None, [mode.rounding])]
        interception = Interception(hooks, self._lines)
        with ExitStack() as undo:
            for framework in loaded.frameworks():
                if hooks or not (self.framework and self._has_run):
                    handler = _LayerCalls(self, framework, interception)
                    undo.enter_context(framework.each_layer_call(handler, self.inventory.adopt))
                if hooks:
                    undo.enter_context(framework.each_operation(interception, self.weights()))
            outputs = self._outputs(tensors)
        self.has_stand_in |= interception.skipped_compiled_code
        return outputs

    def _outputs(self, tensors: Tensors) -> Leaves:
        if self.convention.chunking:
            steps = LiveSteps(self.convention, self.input_names(), self._call_model)
            return steps.run(tensors, self._as_own_tensor)
        return dict(nesting.leaves(self._call_model(*self.convention.split(tensors))))

    def _as_own_tensor(self, tensor: Any) -> Any:
        if self.takes is None or self.takes.is_tensor(tensor):
            return tensor
        array = loaded.to_numpy(tensor)
        array = array.astype(self.dtype) if is_float(array) else array
        return self.takes.to_tensor(array, self._device_of)

    def _call_model(self, args: list[Any], kwargs: dict[str, Any]) -> Any:
        try:
            if not self.framework:
                return self.model(*args, **kwargs)
            return self.framework.call(self.model, args, kwargs, self.training)
        except HookFailure as failure:
            raise RuntimeError("layerparity failed while it watched a run") from failure.__cause__
        except WrongBackend:
            raise
        except Exception as error:
            kinds = {framework.error_kind(error) for framework in loaded.frameworks()}
            raise model_error(error, *kinds - {ModelError}) from error

    def _arrays(self, leaves: Leaves) -> dict[nesting.Path, Array]:
        arrays = {}
        for path, leaf in leaves.items():
            is_numeric = (
                loaded.is_tensor(leaf) or isinstance(leaf, Number) or hasattr(leaf, "__array__")
            )
            if is_numeric and (array := loaded.to_numpy(leaf)).dtype.kind not in "OSU":
                arrays[path] = array
            else:
                self.unreadable[path] = type(leaf).__name__
        return arrays

    def _first_run(self, arrays: Arrays) -> dict[nesting.Path, Array]:
        """It builds what is unbuilt, and finds a function's layers and whose tensors it takes."""
        used = [entry.framework for entry in self.inventory.entries.values()]
        used += [
            f for weight in self.inventory.loose for f in loaded.frameworks() if f is weight.store
        ]
        choices = [self.framework] if self.framework else [*used, None, *loaded.frameworks()]
        errors: list[ModelError] = []
        answers = []
        for self.takes in dict.fromkeys(choices):
            self._learn_types(())
            try:
                with self._run(PLAIN), _refusing_foreign_keras():
                    leaves = self._forward(self._tensors(arrays, PLAIN), PLAIN)
                    answers.append((self.takes, self._arrays(leaves)))
            except ModelError as error:
                errors.append(error)
                continue
            # A framework's functions may take arrays too, but give gradients only for its tensors.
            if self.takes in map(loaded.framework_of_tensor, leaves.values()):
                answers = answers[-1:]
                break
        if not answers:
            self.takes = choices[0]
            self._learn_types(())
            raise errors[0]
        self.takes, found = answers[0]
        self._has_run = True
        for entry in [each for each in self.inventory.entries.values() if each.parent is None]:
            self.inventory.adopt(entry.layer)
        if not self.inventory.entries:
            # Only a watched run shows the layers inside compiled code, or a framework's use at all.
            with suppress(ModelError):
                self.run_raw(arrays, Mode(probe := ExactKernels()))
            self._uses_framework = bool(probe.operations)
        self._learn_types(found.values())
        for framework in loaded.frameworks():
            self._speed_ups += framework.speed_ups(self.inventory.layers_of(framework))
        if self._speed_ups and not self._is_reproduced(arrays, found):
            self._speed_ups = []
        return found

    def _is_reproduced(self, arrays: Arrays, first: dict[nesting.Path, Array]) -> bool:
        """Faster code stands in for the model's own only if it is shown to give the same."""
        try:
            again = self.run_raw(arrays)
        except ModelError:
            return False
        return all(
            path in again
            and again[path].shape == y.shape
            and Noise(y, self.precision).gap("", again[path]).ok
            for path, y in first.items()
        )

    def _precision_of(self, weights: list[Weight], outputs: Iterable[Array]) -> Precision:
        """That in which most of its weights are used."""
        entries = self.inventory.entries.values()
        declared = {id(each.layer): each.framework.declared_half(each.layer) for each in entries}
        used_as = {
            w.key: declared.get(id(one.native)) for one in self.layers() for w in one.weights
        }
        found = of_most_values(
            (used_as.get(weight.key) or weight.dtype.name, math.prod(weight.shape))
            for weight in weights
        )
        # Float32 weights that answer in half precision are a slip, such as autocast left on,
        # unless a layer's own setting asks for it.
        if weights and not any(declared.values()):
            return found
        return coarsest(found, *(PRECISIONS.get(y.dtype.name, found) for y in outputs))

    def _device_tensor(self) -> Any:
        if self.takes is None:
            return None
        held = self.takes.device_tensor(self.inventory.layers_of(self.takes))
        loose = (weight.variable for weight in self.inventory.loose if weight.store is self.takes)
        return next(loose, None) if held is None else held

    def _learn_types(self, outputs: Any) -> None:
        weights = [
            weight for weight in self.weights() if weight.saved and is_float_type(weight.dtype)
        ]
        self._device_of = self._device_tensor()
        self.dtype = weights[0].dtype if weights else np.dtype(np.float32)
        self.precision = self._precision_of(weights, outputs)
        entries = self.inventory.entries.values()
        if any(entry.framework.is_quantised(entry.layer) for entry in entries):
            self.unknown_rounding = "has layers that its framework has quantised"
        # A function on arrays may still use a framework inside.
        is_plain = self._has_run and not (
            self.takes or self.inventory.entries or self._uses_framework
        )
        lacking = {Capability.DIFFERENTIATE} if not self.takes else set()
        if self.framework and self.framework.is_opaque(self.model):
            lacking = {Capability.TRACE, Capability.PATCH, Capability.UPCAST}
        self.capabilities = frozenset(
            {Capability.UPCAST} if is_plain else set(Capability) - lacking
        )


class _LayerCalls:
    """Finds the layers that run, and tells the hooks which one they are in."""

    def __init__(self, side: LiveSide, framework: Framework, interception: Interception) -> None:
        self.side, self.framework, self.interception = side, framework, interception

    def __call__(self, layer: Any, proceed: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        framework, interception, inventory = self.framework, self.interception, self.side.inventory
        if not interception.is_on:
            return proceed(*args, **kwargs)
        outer = interception.call
        if layer not in inventory.state:
            interception.unseen(lambda: inventory.adopt(layer, caller=outer and outer.layer))
        if outer and framework.is_part(layer, outer.layer):
            return proceed(*args, **kwargs)
        if self.side.training is not None and not outer:
            kwargs = framework.with_training(kwargs, self.side.training)
        path = inventory.entries[id(layer)].path
        interception.call = call = LayerCall(layer, path, outer, framework.is_stock(layer))
        call.lines = interception.lines() if interception.is_detailed else ()
        try:
            output = proceed(*args, **kwargs)
        finally:
            interception.call = outer
        if interception.hooks:
            interception.returned(call, [leaf for _, leaf in nesting.leaves(output)])
        return output


def _size_of_product(a: Array, b: Array) -> float:
    product = np.multiply(a, b, dtype=np.float64, casting="unsafe").ravel("K")
    if not math.isfinite(size := np.einsum("i,i", product, product)):
        product = np.nan_to_num(product, posinf=0, neginf=0)
        size = np.einsum("i,i", product, product)
    return math.sqrt(size)


@contextmanager
def _refusing_foreign_keras() -> Iterator[None]:
    """On another backend, `keras.ops` look like that backend's own, so only the call shows them."""
    if not loaded.foreign_keras_backend():
        yield
        return
    packages: set[str] = set()

    def note(frame: Any, *event: Any) -> None:
        packages.add(frame.f_globals.get("__name__", "").partition(".")[0])

    try:
        with undone_by(sys.setprofile, sys.getprofile()):
            sys.setprofile(note)
            yield
    finally:
        if "keras" in packages:
            raise loaded.wrong_backend()
