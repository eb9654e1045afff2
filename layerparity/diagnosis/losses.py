"""What a coarser precision costs: the signal-to-noise ratio, and the layers that lose the most."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from layerparity.search.trials import Trials
from parity_core.arrays import Array, Arrays, is_float
from parity_core.errors import Unsupported
from parity_core.graph.layouts import plans
from parity_core.graph.likeness import numbers
from parity_core.graph.nodes import Graph, Value, ancestors
from parity_core.pair import Pair

MOST_LISTED, BEST_DECIBELS = 3, 150.0
# A value of the other run that is this many decibels further off than the output is another one.
ALIKE_WITHIN = 15


def decibels(trials: Trials, arrays: Arrays) -> float:
    """Of the worst output."""
    pair = trials.pair
    outputs = [side.run(arrays, pair.mode()) for side in pair.sides]
    real_only = trials.framing.real_only(arrays, outputs[0]) if trials.framing else dict
    expected, actual = map(real_only, outputs)
    noise = max((_noise(y, actual[n]) for n, y in expected.items() if is_float(y)), default=0.0)
    return _in_decibels(noise)


def lossy_layers(pair: Pair, arrays: Arrays, at_output: float) -> list[tuple[str, float]]:
    """Those that add the most noise, each with the ratio at its output."""
    with suppress(Unsupported):
        ours, theirs = (side.trace(arrays, pair.mode()) for side in pair.sides)
        most = min(10 ** ((ALIKE_WITHIN - at_output) / 10), 0.1)
        noises = {v: noise for v, noise in _noise_of_each(ours, theirs) if noise < most}
        added: dict[str, tuple[float, float]] = {}
        for value, noise in noises.items():
            fed = [v for _, v in value.node.data] if value.node else []
            fed += [v for node in ancestors(fed, noises.__contains__) for v in node.inputs]
            gain = noise - max((noises.get(v, 0.0) for v in fed), default=0.0)
            path = value.node.call.path if value.node and value.node.call else ""
            added[path] = max(added.get(path, (0.0, 0.0)), (gain, noise))
        ranked = sorted(added.items(), key=lambda each: each[1], reverse=True)[:MOST_LISTED]
        return [(path, _in_decibels(noise)) for path, (gain, noise) in ranked if gain > most / 1e4]
    return []


def _noise_of_each(ours: Graph, theirs: Graph) -> Iterator[tuple[Value, float]]:
    by_size: dict[int, list[tuple[float, Array]]] = {}
    for value in _computed(theirs):
        by_size.setdefault(value.array.size, []).append((_size(value.array), value.array))
    for value in _computed(ours):
        own, size = value.array, _size(value.array)
        near = sorted(by_size.get(own.size, ()), key=lambda each: abs(each[0] - size))[:8]
        laid = (plan.apply(y) for _, y in near for plan in plans(y.shape, own.shape))
        yield value, min((_noise(own, y) for y in laid), default=1.0)


def _computed(graph: Graph) -> Iterator[Value]:
    for value in (v for node in graph.nodes for v in node.outputs if v.varies and v.is_signal):
        if is_float(value.array) and value.array.size > 1:
            yield value


def _size(array: Array) -> float:
    return float(np.linalg.norm(numbers(array).astype(np.float64)))


def _noise(expected: Array, actual: Array) -> float:
    """Its power, as a share of the signal's."""
    signal = numbers(expected).astype(np.float64)
    return (_size(numbers(actual) - signal) / max(_size(signal), 1e-300)) ** 2


def _in_decibels(noise: float) -> float:
    return round(min(-10 * float(np.log10(max(noise, 1e-300))), BEST_DECIBELS), 1)
