"""The numbers behind the HTML page's pictures: the tree of layers, and the heat map.

A layer of the reference agrees if the port has its output too, and inherits a fault if not. Over
several runs it keeps its worst status. Its error is measured in the first run, against the nearest
value that the port computes. The heat map is the failing output's difference, cut down to two axes.
"""

from collections.abc import Sequence

import numpy as np

from layerparity.diagnosis.branches import PORT, REFERENCE
from layerparity.results import Fault, HeatMap, LayerResult, LayerStatus
from layerparity.search.trials import Check, Outcome, Trials
from parity_core.arrays import differences
from parity_core.divergence import Divergence
from parity_core.graph.likeness import PEAK, Content, Index
from parity_core.graph.nodes import Origin, Value, ancestors
from parity_core.layers import Layer
from parity_core.pair import Pair

MAP_ROWS, MAP_COLUMNS = 32, 96
# JSON has no infinity.
LARGEST_ERROR = 1e30
_BEST_TO_WORST: tuple[LayerStatus, ...] = ("unchecked", "agrees", "inherits")


class LayerTree:
    """How each of the reference's layers fared, over all the runs that were aligned."""

    def __init__(self, pair: Pair) -> None:
        self.pair = pair
        self._statuses: dict[str, LayerStatus] = {}
        # For each layer, its error and its allowance.
        self._errors: dict[str, tuple[float, float]] = {}

    def note(self, divergence: Divergence) -> None:
        """Before any patch, while each error still flows on."""
        alignment, graph = divergence.alignment, divergence.graphs[REFERENCE]
        if not divergence.graphs[PORT].nodes:
            return
        lost = set(
            alignment.lost_driven if divergence.driven == REFERENCE else alignment.lost_fixed
        )
        reaching = set(ancestors(graph.outputs.values()))
        in_port = None if self._errors else _values_of_the_port(divergence)
        for call, values in graph.returned:
            made = [value for value in values if value.is_signal and value.node in reaching]
            is_lost = any(value.node in lost and not alignment.is_shared(value) for value in made)
            if is_lost:
                _worsen(self._statuses, call.path, "inherits")
            elif made or any(map(alignment.is_shared, values)):
                _worsen(self._statuses, call.path, "agrees")
            else:
                _worsen(self._statuses, call.path, "unchecked")
            if in_port and made and (is_lost or alignment.is_shared(made[0])):
                self._measure(call.path, made[0], in_port)

    def rows(self, faults: Sequence[Fault]) -> list[LayerResult]:
        """Each layer is followed by those inside it."""
        layers = list(filter(self._is_shown, self.pair.reference.layers()))
        statuses = dict(self._statuses)
        for layer in reversed(layers):  # A list of layers is never called, and fares as they do.
            if layer.parent and layer.parent.path not in self._statuses:
                _worsen(statuses, layer.parent.path, statuses.get(layer.path, "unchecked"))
        faulty = {path for fault in faults for path in (fault.layer, *fault.also_in)}
        position = {layer: index for index, layer in enumerate(layers)}
        rows = []
        for layer in sorted(
            layers, key=lambda each: [position.get(up, 0) for up in each.lineage()]
        ):
            error, allowance = self._errors.get(layer.path, (None, 0.0))
            status = "faulty" if layer.path in faulty else statuses.get(layer.path, "unchecked")
            depth = len(layer.lineage()) - 1
            rows.append(LayerResult(layer.path, error, allowance, status, layer.class_name, depth))
        return rows

    def _measure(self, path: str, output: Value, in_port: Index) -> None:
        content = Content(output.array, in_port.tolerance)
        if nearest := in_port.nearest(content):
            error = float(np.abs(nearest.in_order - content.in_order).max(initial=0))
            allowance = PEAK * in_port.tolerance * max(map(abs, content.ends))
            self._errors[path] = min(error, LARGEST_ERROR), allowance

    def _is_shown(self, layer: Layer) -> bool:
        """The parts of a stock layer are not, unless they are called as layers."""
        is_a_part = any(outer.is_stock for outer in layer.lineage()[:-1])
        return layer.native is not None and (layer.path in self._statuses or not is_a_part)


def heat_map(trials: Trials, outcome: Outcome) -> HeatMap | None:
    gap, arrays = outcome.gap, trials.set_up(outcome.case)
    if outcome.check is not Check.OUTPUTS or gap.problem:
        return None
    mode = trials.pair.mode(trials.space.earlier_calls(outcome.case))
    outputs = [side.run(arrays, mode) for side in trials.pair.sides]
    real_only = trials.framing.real_only(arrays, outputs[REFERENCE]) if trials.framing else dict
    expected, actual = (real_only(each)[gap.output] for each in outputs)
    apart = np.atleast_2d(np.minimum(differences(expected, actual), LARGEST_ERROR))
    across, down = _axes_to_show(apart.shape)
    shown_first = np.moveaxis(apart, (down, across), (0, 1))
    cells = shown_first.reshape(apart.shape[down], apart.shape[across], -1).max(axis=-1)
    for axis, most in enumerate((MAP_ROWS, MAP_COLUMNS)):
        starts = np.unique(np.linspace(0, cells.shape[axis], most, endpoint=False).astype(int))
        cells = np.maximum.reduceat(cells, starts, axis)
    title = f"{gap.output} of shape {expected.shape}: axis {across} across, axis {down} down"
    return HeatMap(title, gap.allowance, cells.tolist())


def _axes_to_show(shape: tuple[int, ...]) -> tuple[int, int]:
    """Across and down. Beyond a matrix, they are the two longest after the batch."""
    if len(shape) == 2:
        return 1, 0
    by_size = np.argsort(shape[1:]) + 1
    across, down = sorted(by_size[-2:])
    return int(across), int(down)


def _values_of_the_port(divergence: Divergence) -> Index:
    if divergence.driven == REFERENCE:  # The port is the fixed run, which is indexed already.
        return divergence.alignment.index
    results = (v for v in divergence.graphs[PORT].values() if v.origin is Origin.RESULT)
    return Index(results, divergence.tolerance)


def _worsen(statuses: dict[str, LayerStatus], path: str, status: LayerStatus) -> None:
    statuses[path] = max(status, statuses.get(path, status), key=_BEST_TO_WORST.index)
