"""Tracing a live run as a graph.

A `GraphTracer` is a hook, so the model runs as it always does. Each operation becomes a node, and
each tensor a value, which is known again by its identity when a later operation takes it. A tensor
that no operation made is a weight, an input that the model converted itself, or else a constant.

Each node keeps a way to replay its operation on other arrays. Experiments give it arrays that it
was never meant for, so a replay must fail quietly, and never crash the process.
"""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from types import CodeType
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
from parity_core.source_lines import line_of, span_of, users_frames
from parity_core.undoing import undone_by

log = logging.getLogger(__name__)

STDERR = 2


class GraphTracer(Hook):
    """`outermost` is the function that calls the model. The user's lines lie within it."""

    is_detailed = True

    def __init__(self, weights: Sequence[Weight], outermost: CodeType) -> None:
        self.graph = Graph()
        self._outermost = outermost
        self._weights = {weight.key: weight for weight in weights}
        # By the id of its tensor.
        self._values: dict[int, Value] = {}
        # Each of those tensors is kept alive, so that its id is not reused.
        self._tensors: list[Any] = []

    def start(self, tensors: Tensors, arrays: Arrays) -> None:
        self.graph.inputs = [Value(array, Origin.INPUT, varies=True) for array in arrays]
        for tensor, value in zip(tensors, self.graph.inputs, strict=True):
            self._remember(tensor, value)

    def output(self, leaf: Any, array: Array) -> Value:
        """An output that left its framework is known by its values."""
        if id(leaf) in self._values:
            return self._values[id(leaf)]
        for node in reversed(self.graph.nodes):
            for value in node.outputs:
                if np.array_equal(value.array, array):
                    log.info("An output is taken to be from %s, which it equals.", node.label)
                    return value
        return Value(array, Origin.CONSTANT, varies=True)

    def operation(self, operation: Operation, proceed: Proceed) -> Tensors:
        if operation.reads is not None:
            return self._read_variable(operation, proceed)
        convert = operation.converter
        inputs = [self._value_of(tensor, tensor, convert) for tensor in operation.operands]
        frames = users_frames(self._outermost)
        # The node comes first, so that an operation that raises is in the graph.
        node = self.graph.add(
            operation.name,
            operation.effect,
            inputs,
            signature=cache(operation.signature),
            call=operation.call,
            lines=tuple(map(line_of, frames)),
            spans=tuple(map(span_of, frames)),
            replay=partial(_replay, operation, inputs),
        )
        results = proceed(operation)
        for tensor in results:
            self._remember(tensor, result_of(node, convert.to_numpy(tensor)))
        return results

    def layer(self, call: LayerCall, outputs: Tensors) -> None:
        known = [self._values[id(tensor)] for tensor in outputs if id(tensor) in self._values]
        self.graph.returned.append((call, known))

    def _remember(self, tensor: Any, value: Value) -> None:
        self._values[id(tensor)] = value
        self._tensors.append(tensor)

    def _read_variable(self, operation: Operation, proceed: Proceed) -> Tensors:
        """A read is no node. Its result stands for the variable itself."""
        (tensor,) = proceed(operation)
        value = self._value_of(operation.reads, tensor, operation.converter)
        if not _has_changed(value, tensor, operation.converter):
            self._remember(tensor, value)
        return [tensor]

    def _value_of(self, holder: Any, tensor: Any, convert: Converter) -> Value:
        """`holder` is the tensor itself, or the variable that it was read from."""
        if id(holder) not in self._values:
            self._remember(holder, self._first_seen(holder, tensor, convert))
        return self._values[id(holder)]

    def _first_seen(self, holder: Any, tensor: Any, convert: Converter) -> Value:
        if weight := self._weights.get(id(holder)):
            # Kernels are too large to copy. Vectors may be statistics, which the run changes.
            is_kernel = len(weight.shape) > 1
            return Value(convert.to_numpy(tensor, copy=not is_kernel), Origin.WEIGHT, weight=weight)
        array = convert.to_numpy(tensor, copy=True)
        # A function may turn an array that it was given into a tensor itself.
        for given in self.graph.inputs:
            if array.size > 1 and np.array_equal(given.array, array):
                return given
        return Value(array, Origin.CONSTANT)


def _has_changed(value: Value, tensor: Any, convert: Converter) -> bool:
    """Whether it is state that the run has written since it was first read."""
    if value.weight is None or value.weight.is_trainable or value.array.ndim > 1:
        return False
    return not np.array_equal(value.array, convert.to_numpy(tensor, copy=False))


def _may_crash(operation: Operation, traced: Array, given: Array) -> bool:
    """Some kernels trust their sizes and indices, and corrupt memory if those are wrong."""
    if given.shape != traced.shape:
        return not (operation.checks_operands and given.size)
    return not operation.checks_operands and given.dtype.kind in "iu" and (given != traced).any()


def _replay(
    operation: Operation,
    traced: Sequence[Value],
    arrays: Arrays,
    changes: Mapping[str, Any],
    upcast: bool,
) -> list[Array]:
    convert = operation.converter
    operands = []
    for array, value, tensor in zip(arrays, traced, operation.operands, strict=True):
        if array is not value.array and _may_crash(operation, value.array, array):
            raise ModelError("it cannot safely take other sizes")
        if upcast and is_float(array):
            array = array.astype(np.float64)
        # A kernel that is as it was need not be converted again.
        is_own_kernel = value.weight and array is value.array and array.ndim > 1
        operands.append(tensor if is_own_kernel else convert.to_tensor(array, tensor))
    try:
        with _without_stderr():
            if upcast:
                results = operation.upcast(operands, WHOLE_RUN)
            else:
                results = operation.run(operands, changes)
    except Exception as error:  # Each framework has its own kinds.
        raise model_error(error) from error
    return [convert.to_numpy(result, copy=False) for result in results]


@contextmanager
def _without_stderr() -> Iterator[None]:
    """Many experiments fail, and TensorFlow's C++ would write each failure to the terminal."""
    with undone_by(_put_stderr_back, [os.dup(STDERR)]), Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), STDERR)
        yield


def _put_stderr_back(saved: list[int]) -> None:
    if saved:  # It is emptied, so that a second call closes nothing.
        os.dup2(saved[0], STDERR)
        os.close(saved.pop())
