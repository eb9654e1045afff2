"""The numbers behind the HTML page's pictures."""

from collections.abc import Sequence

import numpy as np

from layerparity.diagnosis.findings import REFERENCE
from layerparity.report import Fault, HeatMap, LayerResult, LayerStatus
from layerparity.search.trials import Check, Outcome, Trials
from parity_core.arrays import differences
from parity_core.graph.likeness import PEAK, Content, Index
from parity_core.graph.nodes import Origin, ancestors
from parity_core.pair import Pair
from parity_core.parting import Parting

MAP_ROWS, MAP_COLUMNS = 32, 96
_RANKS: tuple[LayerStatus, ...] = ("unchecked", "agrees", "inherits")


class LayerTree:
    """How each of the reference's layers fared, over all the runs that were aligned."""

    def __init__(self, pair: Pair) -> None:
        self.pair = pair
        self._status: dict[str, LayerStatus] = {}
        self._errors: dict[str, tuple[float, float]] = {}

    def note(self, parting: Parting) -> None:
        """Before any patch, while each error still flows on."""
        alignment, graph, port = parting.alignment, *parting.graphs
        lost = set(alignment.lost if parting.driven == REFERENCE else alignment.lost_fixed)
        reaching = set(ancestors(graph.outputs.values(), lambda value: False))
        theirs = alignment.index
        if parting.driven != REFERENCE and not self._errors:
            theirs = Index(
                (v for v in port.values() if v.origin is Origin.RESULT), parting.tolerance
            )
        is_first = not self._errors
        for call, values in graph.returned if port.nodes else ():
            made = [value for value in values if value.is_signal and value.node in reaching]
            is_lost = any(value.node in lost and not alignment.is_shared(value) for value in made)
            is_agreed = bool(made) or any(map(alignment.is_shared, values))
            status = _RANKS[2 if is_lost else int(is_agreed)]
            self._status[call.path] = max(
                status, self._status.get(call.path, status), key=_RANKS.index
            )
            content = Content(made[0].array, parting.tolerance) if made and is_first else None
            if (
                content
                and (is_lost or alignment.is_shared(made[0]))
                and (near := theirs.nearest(content))
            ):
                error = float(np.abs(near.in_order - content.in_order).max(initial=0))
                self._errors[call.path] = (
                    min(error, 1e30),
                    PEAK * parting.tolerance * max(map(abs, content.ends)),
                )

    def rows(self, faults: Sequence[Fault]) -> list[LayerResult]:
        faulty = {path for fault in faults for path in (fault.layer, *fault.also_in)}
        # The parts of a stock layer are not shown.
        layers = [each for each in self.pair.reference.layers() if each.native is not None]
        layers = [
            each
            for each in layers
            if each.path in self._status or not any(up.is_stock for up in each.lineage()[:-1])
        ]
        place = {layer: index for index, layer in enumerate(layers)}
        children = {layer.parent for layer in layers}
        status = dict(self._status)
        for layer in reversed(layers):  # A list of layers is never called itself.
            if layer.parent and layer.parent in children and layer.parent.path not in self._status:
                both = (
                    status.get(layer.path, "unchecked"),
                    status.get(layer.parent.path, "unchecked"),
                )
                status[layer.parent.path] = max(both, key=_RANKS.index)
        errors = {layer: self._errors.get(layer.path, (None, 0.0)) for layer in layers}
        return [
            LayerResult(
                layer.path,
                errors[layer][0],
                errors[layer][1],
                "faulty" if layer.path in faulty else status.get(layer.path, "unchecked"),
                layer.class_name,
                len(layer.lineage()) - 1,
            )
            for layer in sorted(
                layers, key=lambda layer: [place.get(up, 0) for up in layer.lineage()]
            )
        ]


def heat_map(trials: Trials, outcome: Outcome) -> HeatMap | None:
    gap, arrays = outcome.gap, trials.space.arrays(outcome.case)
    if outcome.check is not Check.OUTPUTS or gap.problem:
        return None
    mode = trials.pair.mode(trials.space.earlier_calls(outcome.case))
    outputs = [side.run(arrays, mode) for side in trials.pair.sides]
    real_only = trials.framing.real_only(arrays, outputs[0]) if trials.framing else dict
    expected, actual = (real_only(each)[gap.output] for each in outputs)
    apart = np.atleast_2d(np.minimum(differences(expected, actual), 1e30))
    across, down = (1, apart.ndim - 1) if apart.ndim > 2 else (1, 0)
    if apart.ndim > 3:  # An image: its two longest axes say the most.
        across, down = sorted(np.argsort(apart.shape[1:])[-2:] + 1)
    flat = np.moveaxis(apart, (down, across), (0, 1))
    rows = flat.reshape(apart.shape[down], apart.shape[across], -1).max(axis=-1)
    for axis, most in enumerate((MAP_ROWS, MAP_COLUMNS)):
        starts = np.unique(np.linspace(0, rows.shape[axis], most, endpoint=False).astype(int))
        rows = np.maximum.reduceat(rows, starts, axis)
    title = f"{gap.output} of shape {expected.shape}: axis {across} across, axis {down} down"
    return HeatMap(title, gap.allowance, rows.tolist())
