"""Recording a live run as a graph."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from parity_core.arrays import Array, Arrays, is_float
from parity_core.errors import ModelError, model_error
from parity_core.graph.nodes import Graph, Origin, Value, result_of
from parity_core.layers import Weight
from parity_core.operations import (
    WHOLE_RUN,
    Converter,
    Hook,
    LayerCall,
    Operation,
    Proceed,
    Tensors,
)
from parity_core.undoing import undone_by


class Tracer(Hook):
    """`lines` gives the model's source lines that are running."""

    is_detailed = True

    def __init__(self, weights: Sequence[Weight], lines: Callable[[], tuple[str, ...]]) -> None:
        self.graph, self._lines = Graph(), lines
        self._weights = {weight.key: weight for weight in weights}
        # Each tensor is kept, so that its id is not reused.
        self._known: dict[int, tuple[Any, Value]] = {}

    def start(self, tensors: Tensors, arrays: Arrays) -> None:
        self.graph.inputs = [Value(array, Origin.INPUT, varies=True) for array in arrays]
        self._known |= {id(t): (t, v) for t, v in zip(tensors, self.graph.inputs, strict=True)}

    def output(self, leaf: Any, array: Array) -> Value:
        """An output that left its framework is known by its values."""
        if id(leaf) in self._known:
            return self._known[id(leaf)][1]
        results = (value for node in reversed(self.graph.nodes) for value in node.outputs)
        same = (
            v for v in results if v.array.shape == array.shape and np.array_equal(v.array, array)
        )
        return next(same, Value(array, Origin.CONSTANT, varies=True))

    def operation(self, operation: Operation, proceed: Proceed) -> Tensors:
        convert = operation.converter
        if operation.reads is not None:
            (result,) = proceed(operation)
            value = self._value(operation.reads, result, convert)
            if value.weight is None or value.weight.is_trainable or _holds(value, result, convert):
                self._known[id(result)] = (result, value)
            return [result]
        inputs = [self._value(tensor, tensor, convert) for tensor in operation.operands]
        details = {
            "signature": cache(operation.signature),
            "call": operation.call,
            "lines": self._lines(),
            "replay": partial(_replay, operation, inputs),
        }
        node = self.graph.add(operation.name, operation.effect, inputs, **details)
        results = proceed(operation)
        for tensor in results:
            self._known[id(tensor)] = (tensor, result_of(node, convert.to_numpy(tensor)))
        return results

    def layer(self, call: LayerCall, outputs: Tensors) -> None:
        known = [self._known[id(tensor)][1] for tensor in outputs if id(tensor) in self._known]
        self.graph.returned.append((call, known))

    def _value(self, holder: Any, tensor: Any, convert: Converter) -> Value:
        if id(holder) not in self._known:
            weight = self._weights.get(id(holder))
            array = convert.to_numpy(tensor, copy=not (weight and len(weight.shape) > 1))
            value = Value(array, Origin.WEIGHT if weight else Origin.CONSTANT, weight=weight)
            # A function may turn an array that it was given into a tensor itself.
            given = (v for v in self.graph.inputs if not weight and v.array.shape == array.shape)
            same = (v for v in given if array.size > 1 and np.array_equal(v.array, array))
            self._known[id(holder)] = (holder, next(same, value))
        return self._known[id(holder)][1]


def _holds(value: Value, tensor: Any, convert: Converter) -> bool:
    """False for state that the run has changed since it was first read."""
    return value.array.ndim > 1 or np.array_equal(value.array, convert.to_numpy(tensor, False))


def _may_crash(operation: Operation, recorded: Array, given: Array) -> bool:
    if given.shape != recorded.shape:
        return not (operation.checks_operands and given.size)
    return not operation.checks_operands and given.dtype.kind in "iu" and (given != recorded).any()


def _replay(
    operation: Operation,
    recorded: Sequence[Value],
    arrays: Arrays,
    changes: Mapping[str, Any],
    wide: bool,
) -> list[Array]:
    convert, operands = operation.converter, []
    for array, value, tensor in zip(arrays, recorded, operation.operands, strict=True):
        if array is not value.array and _may_crash(operation, value.array, array):
            raise ModelError("it cannot safely take other sizes")
        if wide and is_float(array):
            array = array.astype(np.float64)
        is_own_kernel = value.weight and array is value.array and array.ndim > 1
        operands.append(tensor if is_own_kernel else convert.to_tensor(array, tensor))
    try:
        with _unlogged():
            results = (
                operation.widened(operands, WHOLE_RUN) if wide else operation.run(operands, changes)
            )
    except Exception as error:  # Each framework has its own kinds.
        raise model_error(error) from error
    return [convert.to_numpy(result, copy=False) for result in results]


@contextmanager
def _unlogged() -> Iterator[None]:
    """Many experiments fail, and TensorFlow's C++ would write each failure to descriptor 2."""
    with undone_by(_put_stderr_back, [os.dup(2)]), Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        yield


def _put_stderr_back(saved: list[int]) -> None:
    if saved:  # It is emptied, so that a second call closes nothing.
        os.dup2(saved[0], 2)
        os.close(saved.pop())
