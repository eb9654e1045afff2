"""A run's layers: which become classes, which stock layers, and which own each weight."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial, wraps
from typing import Any

import keras
import tensorflow as tf

from layerparity.translation.importers.keras import stock
from layerparity.translation.importers.keras.calls import Call, NotDescribed
from layerparity.translation.importers.keras.catalog import Catalog, is_flat
from layerparity.translation.importers.keras.eager_habits import eager_habits_allowed
from layerparity.translation.importers.keras.functions import functions_read
from layerparity.translation.importers.keras.looping import distributed_over_time
from layerparity.translation.importers.keras.losses import added_loss
from layerparity.translation.importers.keras.steps import Steps
from layerparity.translation.importers.keras.tensors import Traced
from layerparity.translation.importers.keras.tracing import Tracer
from layerparity.translation.importers.keras.weights import Weights
from layerparity.translation.importers.outputs import as_containers
from layerparity.translation.ir.program import Program, Scope, Value, mapped
from parity_core.arrays import Array
from parity_core.backends.tensorflow_keras import FRAMEWORK, graphs
from parity_core.backends.tensorflow_keras.libraries import (
    classes,
    has_a_stock_call,
)
from parity_core.side import Convention
from parity_core.undoing import attribute_set, replaced, undone_by

# The path of the stock layer that a subclass, or the model itself, is.
_OWN_PATH = ("",)


class Run:
    """`ruled` has the user's rules as they were given."""

    def __init__(self, catalog: Catalog, ruled: Mapping[Any, Any], training: bool) -> None:
        self.model, self.catalog, self.training, self._ruled = (
            catalog.model,
            catalog,
            training,
            ruled,
        )
        self.program = Program(Scope(catalog.described(self.model)))
        self.steps = Steps(self.program, self.model)
        self.weights = Weights(catalog, self.steps)
        self.tracer = Tracer(
            self.steps, self.weights, [each for each in ruled if isinstance(each, str)]
        )

    def __call__(
        self, inputs: Sequence[tuple[str, Array, frozenset[int]]], convention: Convention
    ) -> None:
        """Each input has its name and its free axes. The program gives the output and the loss."""
        with self._watching():
            given = []
            for name, array, free in inputs:
                value = Value(array.dtype.name, array.shape, free=free, follows_inputs=True)
                value.has_gradient, self.program.root.arguments[value] = (
                    array.dtype.kind == "f",
                    name,
                )
                given.append(self.tracer.new(value, array, free))
            output = FRAMEWORK.call(self.model, *convention.split(given), self.training or None)
            self.program.output = self._described(output), added_loss(self.tracer, self.catalog)

    @contextmanager
    def _watching(self) -> Iterator[None]:
        inventory = self.catalog.inventory
        layers = inventory.layers_of(FRAMEWORK)
        with ExitStack() as undo:
            undo.enter_context(undone_by(inventory.state.restore, True))
            undo.enter_context(undone_by(inventory.state.restore_seeds))
            undo.enter_context(undone_by(graphs.forget_losses, self.model))
            undo.enter_context(FRAMEWORK.prepared(layers, self.training))
            undo.enter_context(self.tracer.graph.as_default())
            undo.enter_context(
                graphs.control_flow_in_python(
                    lambda x: x.decide() if isinstance(x, Traced) else bool(x)
                )
            )
            undo.enter_context(eager_habits_allowed(layers, self.tracer))
            undo.enter_context(functions_read(self.tracer, self._ruled))
            for base in classes("Layer"):
                undo.enter_context(replaced(base, "__call__", partial(self._hooked, self._layer)))
            for kind in stock.hooked_classes():
                undo.enter_context(replaced(kind, "call", partial(self._hooked, self._stock_layer)))
            over_time = partial(self._hooked, self._over_time)
            undo.enter_context(replaced(keras.layers.TimeDistributed, "call", over_time))
            yield

    def _over_time(self, layer: Any, proceed: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        return distributed_over_time(self.tracer, layer, *args, **kwargs)

    def _hooked(self, hook: Callable[..., Any], original: Any) -> Callable[..., Any]:
        def called(layer: Any, *args: Any, **kwargs: Any) -> Any:
            if not self.tracer.is_on:
                return original(layer, *args, **kwargs)
            return hook(layer, partial(original, layer), args, kwargs)

        return called

    def _layer(self, layer: Any, proceed: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Keras works out a layer's masks around its `call`, and so in the caller's scope."""
        known = self.catalog.layers.get(id(layer))
        with ExitStack() as undo:
            undo.enter_context(
                attribute_set(self.steps, "path", known.path if known else self.steps.path)
            )
            path = () if layer is self.model else self._path_to(layer)
            if layer is self.model or (path and self._is_a_class(layer, path)):
                scoped = wraps(layer.call)(partial(self._in_its_scope, layer, layer.call, path))
                undo.enter_context(attribute_set(layer, "call", scoped))
            return proceed(*args, **kwargs)

    def _in_its_scope(self, layer: Any, call: Any, path: Any, /, *args: Any, **kwargs: Any) -> Any:
        steps, scope = self.steps, self.steps.scope
        if not self.tracer.is_on:
            return call(*args, **kwargs)
        with ExitStack() as undo:
            if path:
                self.catalog.owners.setdefault(id(layer), steps.layer)
                scope = Scope(
                    self.catalog.described(layer), scope, path, site=steps.site(".".join(path))
                )
                named = list(_named(call, args, kwargs))
                steps.name([(x, x.value) for _, x in named], self.weights.is_stock_code)
                for name, x in named:
                    scope.arguments.setdefault(x.value, name)
                undo.callback(steps.scope.items.append, scope)
            for name, value in {"scope": scope, "layer": layer, "entry": sys._getframe()}.items():
                undo.enter_context(attribute_set(steps, name, value))
            output = call(*args, **kwargs)
            scope.results = [
                x.value
                for x in tf.nest.flatten(as_containers(output))
                if getattr(x, "value", None) and isinstance(x, Traced)
            ]
            return output

    def _stock_layer(self, layer: Any, proceed: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        path = _OWN_PATH if layer is self.steps.layer else self._path_to(layer)
        if path and (reader := stock.reader_for(layer)):
            with suppress(NotDescribed):
                return self._read(layer, path, reader, proceed, args, kwargs)
        return proceed(*args, **kwargs)

    def _read(
        self, layer: Any, path: Any, reader: Any, proceed: Any, args: Any, kwargs: Any
    ) -> Any:
        """An activation that is part of the layer is traced after it, as any function is."""
        first, *others = inspect.signature(proceed).bind(*args, **kwargs).arguments.items()
        trains = bool(dict(others).get("training"))

        def read(call: Call) -> Any:
            call.result.free = stock.free_axes(layer, call.tensor(tf.nest.flatten(first[1])[0]))
            given = stock.Stock(
                call, layer, path, self.steps.scope.module, self.catalog, self.training, trains
            )
            return reader(given, first[1], **dict(others))

        activation = (
            vars(layer).get("activation") if not isinstance(layer, classes("RNN")) else None
        )
        with ExitStack() as undo:
            undo.enter_context(attribute_set(self.steps, "spelling", type(layer).__name__))
            if activation:
                undo.enter_context(attribute_set(layer, "activation", lambda x: x))
            output = self.tracer.layer(proceed, read, args, kwargs)
        if path is not _OWN_PATH:
            self.catalog.owners.setdefault(id(layer), self.steps.layer)
        return activation(output) if activation else output

    def _path_to(self, layer: Any) -> tuple[str, ...]:
        """From the scope's layer. It is empty if that cannot own it."""
        owner = self.steps.layer
        if self.catalog.owners.get(id(layer), owner) is not owner and layer.weights:
            return ()
        return self.catalog.path_from(owner, layer) or ()

    def _is_a_class(self, layer: Any, path: tuple[str, ...]) -> bool:
        """Keras's own layers become part of their callers, unless they have much to them."""
        if isinstance(layer, classes("Sequential")):
            return path[-1].isdigit() or is_flat(self.steps.layer)
        if is_flat(layer) or not has_a_stock_call(layer):
            return True
        is_a_wrapper = isinstance(layer, classes("RNN", "Bidirectional", "TimeDistributed"))
        return bool(layer.weights) and not (is_a_wrapper or stock.reader_for(layer))

    def _described(self, output: Any) -> Any:
        call = Call(self.steps, [], self.weights.table)
        return mapped(lambda x: call.tensor(x) if tf.is_tensor(x) else x, as_containers(output))


def _named(call: Any, args: Any, kwargs: Any) -> Iterator[tuple[str, Any]]:
    """The tensors and sizes among its arguments."""
    try:
        bound = dict(inspect.signature(call).bind(*args, **kwargs).arguments)
    except TypeError:  # A wrapper adds or drops some.
        bound = {"args": args, **kwargs}
    for name, given in bound.items():
        for key, item in given.items() if isinstance(given, dict) else [(name, given)]:
            for leaf in tf.nest.flatten(item):
                if isinstance(leaf, Traced) and leaf.value is not None:
                    yield "x" if key in ("args", "inputs") else str(key), leaf
