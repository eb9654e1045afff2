"""The weights at the site, each beside the other side's weights for the same job."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from layerparity.diagnosis.scene import Scene
from layerparity.diagnosis.trace import Call, Patch
from weight_transfer.layers import all_units, units_of
from weight_transfer.layers.unit import CUSTOM, Unit, native_values
from weight_transfer.running.frameworks import Array, framework_of, named_layers, weights_set

# How many of a side's lost calls are searched. A stacked layer there may be several here.
REACH = 6


@dataclass(frozen=True)
class Counterparts:
    ours: Unit
    theirs: Unit
    calls: tuple[Call, Call]

    @cached_property
    def values(self) -> tuple[dict[str, Array], dict[str, Array]]:
        """Both under the reference's role names and in its shapes."""
        ours, theirs = self.ours.read(), self.theirs.read()
        if CUSTOM in (self.ours.kind, self.theirs.kind) and len(ours) == len(theirs):
            theirs = dict(zip(ours, theirs.values(), strict=True))
        for role in ours.keys() & theirs.keys():
            if ours[role].size == theirs[role].size:
                theirs[role] = theirs[role].reshape(ours[role].shape)
        return ours, theirs

    @property
    def fit(self) -> bool:
        ours, theirs = self.values
        shared = ours.keys() & theirs.keys()
        kinds = {self.ours.kind, self.theirs.kind}
        same_sizes = all(ours[role].size == theirs[role].size for role in shared)
        return (len(kinds) == 1 or CUSTOM in kinds) and bool(shared) and same_sizes

    def with_defaults(self, role: str) -> tuple[Array, Array]:
        """A layer without a bias acts like one whose bias is zero."""
        present = next(values[role] for values in self.values if role in values)
        default = np.full_like(present, role in ("scale", "variance"))
        return self.values[0].get(role, default), self.values[1].get(role, default)

    @cached_property
    def differing(self) -> list[str]:
        roles = dict.fromkeys(role for values in self.values for role in values)
        return [role for role in roles if not _close(*self.with_defaults(role))]

    def holds_same(self, role: str) -> bool:
        return _close(*(np.sort(values, axis=None) for values in self.with_defaults(role)))

    @property
    def same_values(self) -> bool:
        return all(map(self.holds_same, self.differing))

    @property
    def kernels(self) -> tuple[Array, Array] | None:
        return self.with_defaults("kernel") if all("kernel" in v for v in self.values) else None

    @property
    def only_rows_moved(self) -> bool:
        """A dense kernel's rows follow the order of its input, so this is about flattening."""
        kernels = self.kernels
        if self.ours.kind != "linear" or not kernels or kernels[0].ndim != 2:
            return False
        rows = [np.unique(kernel, axis=0) for kernel in kernels]
        return "kernel" in self.differing and np.array_equal(*rows)  # type: ignore[arg-type]


def _close(a: Array, b: Array) -> bool:
    # Not exact, since a merged bias may have been summed in another precision.
    return np.allclose(a.astype(np.float64), b.astype(np.float64), rtol=1e-6, atol=1e-9)


def _units(calls: list[Call]) -> list[tuple[Unit, Call]]:
    found: dict[tuple[int, str], tuple[Unit, Call]] = {}
    for call in calls:
        if framework_of(call.owner) and not call.is_fused_activation:
            whole = call.is_leaf or call.owner is not call.layer
            units = all_units(named_layers(call.owner)) if whole else units_of("", call.owner)
            for unit in units:
                found.setdefault((id(unit.layer), unit.name), (unit, call))
    return list(found.values())


def suspects(scene: Scene) -> list[Counterparts]:
    """The pairs that belong to either side's site. Equal values decide a pair, then order."""
    ours = _units(scene.reference.lost[:REACH])
    # The port may take values that are merely out of order for shared, and so be lost later.
    theirs = _units(scene.port.lost[:REACH] + scene.port.before(scene.port.site)[:1])
    sites = {id(track.site.owner) for track in scene.tracks if track.site}
    pairs = []
    for unit, call in ours:
        fitting = [
            pair for other, at in theirs if (pair := Counterparts(unit, other, (call, at))).fit
        ]
        # Within one attention layer order is sure, and equal values may be a swapped query and key.
        by_order = sum(at is call for _, at in ours) > 1
        alike = [pair for pair in fitting if not by_order and pair.holds_same(unit.roles[0])]
        for pair in (alike or fitting)[:1]:
            theirs = [(other, at) for other, at in theirs if other is not pair.theirs]
            pairs.append(pair)
    at_site = [pair for pair in pairs if sites & {id(call.owner) for call in pair.calls}]
    return at_site if any(id(pair.calls[0].owner) in sites for pair in at_site) else []


def heals_by_copying(scene: Scene, pairs: list[Counterparts]) -> bool:
    """Each side in turn gets the other's weights, since only one of them may have a bias."""
    for track in scene.tracks:
        index = 0 if track is scene.reference else 1
        fills = []
        for pair in pairs:
            unit = (pair.ours, pair.theirs)[index]
            others = [pair.with_defaults(role)[1 - index] for role in pair.values[index]]
            fills += unit.filled_with(dict(zip(unit.roles, others, strict=True)))
        patch = Patch(context=partial(weights_set, native_values(fills)))
        last = max((p.calls[index] for p in pairs), key=track.calls.index)
        if track.heals(patch, last):
            return True
    return False
