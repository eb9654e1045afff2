"""The variables and constant tables that one run reads."""

from typing import Any

import numpy as np

from layerparity.translation.importers.keras.calls import Meaning
from layerparity.translation.importers.keras.catalog import Catalog, is_flat
from layerparity.translation.importers.keras.steps import Steps
from layerparity.translation.ir.program import Module, Problem, Scope, Stored, Value
from parity_core.arrays import Array
from parity_core.backends.tensorflow_keras.libraries import (
    classes,
    has_a_stock_call,
)
from parity_core.undoing import attribute_set
from parity_core.vocabulary import Op

# The names of the variables that Keras 3 and TensorFlow keep their random seeds in.
_SEEDS = ("seed_generator_state", "StateVar")
_CHANGES = "changes a variable that a later call reads"


class Weights:
    def __init__(self, catalog: Catalog, steps: Steps) -> None:
        self._catalog, self._steps = catalog, steps
        self._read: dict[tuple[Scope, Stored], Value] = {}
        # The handle of each variable that the run assigns to, and where it does.
        self.writes: list[tuple[Any, Problem]] = []

    @property
    def is_stock_code(self) -> bool:
        """Whether the class that is being traced is one of Keras's own."""
        layer = self._steps.layer
        return has_a_stock_call(layer) and not is_flat(layer)

    def read(self, variable: Any) -> Meaning:
        if any(name in variable.name for name in _SEEDS):  # The port draws numbers of its own.
            return np.zeros(variable.shape, variable.dtype.as_numpy_dtype)
        stored = self._catalog.claimed(variable, self._holder_of(variable))
        value = self._value_of(stored)
        if stored.layer is None:
            return value
        layer = self._catalog.originals[stored.layer]
        if isinstance(layer, classes("RNN", "Bidirectional")) or np.prod(stored.shape) != np.prod(
            variable.shape
        ):
            self._steps.refuse(f"reads the {stored.name} of a {type(layer).__name__} outside it")
        elif stored.role == "kernel":  # The layer holds it in torch's order.
            value = self._steps.permuted(value, [*range(2, value.rank), 1, 0])
        if value.shape == tuple(variable.shape):
            return value
        like = Value(value.dtype, tuple(variable.shape))
        return self._steps.add(Op.RESHAPE, like, x=value, shape=list(variable.shape))

    def _holder_of(self, variable: Any) -> Module:
        """A layer may hand a weight of its own to those that it calls."""
        running = [scope.module for scope in self._steps.scope.lineage()]
        return next((x for x in running if self._catalog.holds(x, variable)), running[-1])

    def written(self, handle: Any) -> None:
        self.writes.append((handle, Problem(self._steps.line(), _CHANGES)))

    def table(self, array: Array) -> Value:
        value = self._value_of(self._catalog.table(array, self._steps.scope.module))
        value.array = array
        return value

    def _value_of(self, stored: Stored) -> Value:
        """It is read in the nearest scope that can reach its owner."""
        catalog, steps = self._catalog, self._steps
        owners = [catalog.originals[stored.owner]]
        while owners[-1] is not catalog.model:
            owners.append(catalog.owners[id(owners[-1])])
        reaching = (
            x
            for x in steps.scope.lineage()
            if any(catalog.originals[x.module] is y for y in owners)
        )
        *_, scope = reaching
        if (scope, stored) not in self._read:
            with attribute_set(steps, "scope", scope):
                value = steps.add(
                    Op.STORED, Value(stored.array.dtype.name, stored.shape), stored=stored
                )
            value.has_gradient, self._read[scope, stored] = stored.is_trainable, value
        return self._read[scope, stored]
