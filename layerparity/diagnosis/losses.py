"""What a coarser precision costs: the signal-to-noise ratio, and the layers that lose the most.

At such a precision no two values are equal, so the runs are not aligned. Each value of the
reference is set against the nearest that the port computes, which gives its noise. A layer's loss
is how much more noise its result has than the noisiest value that it is made from.
"""

from collections.abc import Iterator

import numpy as np

from layerparity.search.trials import Trials
from parity_core.arrays import Array, Arrays, is_float
from parity_core.errors import Unsupported
from parity_core.graph.layouts import plans
from parity_core.graph.likeness import numbers
from parity_core.graph.nodes import Graph, Value, ancestors
from parity_core.pair import Pair

MOST_LISTED = 3
# The ratio that is given for equal outputs, since JSON has no infinity.
BEST_DECIBELS = 150.0
# A value of the port is another one if it is this many decibels further off than the output is,
# or if its noise has more than this share of the signal's power.
ALIKE_WITHIN, MOST_NOISE = 15, 0.1
# A layer that adds less than this share of the most noise is not worth listing.
LEAST_LOSS = 1e-4
# Each value is set against this many of the port's: those that are nearest to it in norm.
MOST_CANDIDATES = 8
# It keeps a quotient and a logarithm finite.
_TINY = 1e-300


def decibels(trials: Trials, arrays: Arrays) -> float:
    """Of the worst output."""
    pair = trials.pair
    outputs = [side.run(arrays, pair.mode()) for side in pair.sides]
    real_only = trials.framing.real_only(arrays, outputs[0]) if trials.framing else dict
    expected, actual = map(real_only, outputs)
    noises = (_noise(array, actual[name]) for name, array in expected.items() if is_float(array))
    return _in_decibels(max(noises, default=0.0))


def lossy_layers(pair: Pair, arrays: Arrays, at_output: float) -> list[tuple[str, float]]:
    """Those that add the most noise, each with the ratio at its output."""
    try:
        reference, port = (side.trace(arrays, pair.mode()) for side in pair.sides)
    except Unsupported:
        return []
    most = min(10 ** ((ALIKE_WITHIN - at_output) / 10), MOST_NOISE)
    noises = {value: noise for value, noise in _noise_of_each(reference, port) if noise < most}
    # For each layer, the most noise that one of its operations adds, and the noise after that.
    losses: dict[str, tuple[float, float]] = {}
    for value, noise in noises.items():
        path = value.node.call.path if value.node and value.node.call else ""
        added = noise - _noise_before(value, noises)
        losses[path] = max(losses.get(path, (0.0, 0.0)), (added, noise))
    ranked = sorted(losses.items(), key=lambda each: each[1], reverse=True)[:MOST_LISTED]
    return [
        (path, _in_decibels(noise)) for path, (added, noise) in ranked if added > LEAST_LOSS * most
    ]


def _noise_before(value: Value, noises: dict[Value, float]) -> float:
    """Of the noisiest among the nearest measured values that it is made from."""
    operands = [operand for _, operand in value.node.data] if value.node else []
    unmeasured = ancestors(operands, lambda each: each in noises)
    operands += [operand for node in unmeasured for operand in node.inputs]
    return max((noises.get(operand, 0.0) for operand in operands), default=0.0)


def _noise_of_each(reference: Graph, port: Graph) -> Iterator[tuple[Value, float]]:
    by_size: dict[int, list[tuple[float, Array]]] = {}
    for value in _activations(port):
        by_size.setdefault(value.array.size, []).append((_norm(value.array), value.array))
    for value in _activations(reference):
        own, norm = value.array, _norm(value.array)
        nearest_first = sorted(by_size.get(own.size, ()), key=lambda each: abs(each[0] - norm))
        candidates = (
            plan.apply(other)
            for _, other in nearest_first[:MOST_CANDIDATES]
            for plan in plans(other.shape, own.shape)
        )
        yield value, min((_noise(own, other) for other in candidates), default=1.0)


def _activations(graph: Graph) -> Iterator[Value]:
    for node in graph.nodes:
        for value in node.outputs:
            if value.is_activation and is_float(value.array) and value.array.size > 1:
                yield value


def _norm(array: Array) -> float:
    return float(np.linalg.norm(numbers(array).astype(np.float64)))


def _noise(expected: Array, actual: Array) -> float:
    """Its power, as a share of the signal's."""
    signal = numbers(expected).astype(np.float64)
    return (_norm(numbers(actual) - signal) / max(_norm(signal), _TINY)) ** 2


def _in_decibels(noise: float) -> float:
    return round(min(-10 * float(np.log10(max(noise, _TINY))), BEST_DECIBELS), 1)
