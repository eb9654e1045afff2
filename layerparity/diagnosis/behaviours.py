"""Faults that are not in what one pass computes: randomness, padding, and learning."""

from typing import Any

import numpy as np

from layerparity.diagnosis.alignment import Pool, Track, Value, align, only_moves
from layerparity.diagnosis.trace import Call, is_kind, record
from layerparity.pairs.learning import GRADIENT, STATISTICS
from layerparity.pairs.pair import Outcome, Pair
from layerparity.report import Report
from weight_transfer.running.frameworks import Array, framework_of, is_trainable
from weight_transfer.running.noise_rule import distance, worst
from weight_transfer.running.side import Arrays

_ABSENT = "not found by its values: it is folded into another, a constant, or differs"


def randomness(pair: Pair, arrays: Arrays) -> Report | None:
    """The first call that gives two answers to one input."""
    tracks = align(pair.sides, arrays, repeatable=False)
    for track in tracks:
        for call, again in zip(track.calls, record(track.side, arrays), strict=False):
            values = zip(track.outputs[call], again.outputs, strict=False)
            if any(distance(value.array, array) > value.allowance for value, array in values):
                names = {track: track.name(call), track.other: _dropout_opposite(track, call)}
                return Report(
                    "different",
                    layer=names[tracks[0]],
                    port_layer=names[tracks[1]],
                    cause="dropout",
                    evidence=f"the {track.side.role} gives a new answer each time it runs",
                    fix="call eval() in torch and pass no training=True in Keras; to compare "
                    "training mode, use check(..., training=True)",
                )
    return None


def _dropout_opposite(track: Track, call: Call) -> str | None:
    """The other side's dropout layer at this place, though it is switched off."""
    other, earlier = track.other, track.before(call)[:1]
    fed = Pool(
        [*track.steps[call], *track.inputs[call], *(v for c in earlier for v in track.outputs[c])]
    )
    for theirs in reversed(other.calls):
        if is_kind(theirs, "Dropout") and any(map(fed.find, other.inputs[theirs])):
            return other.name(theirs)
    return other.name(other.site) if other.site else None


def lengths(pair: Pair, outcome: Outcome) -> Report:
    """The sides agree on full-length items, so the fault is in a length or in the padding."""
    if not outcome.gap.is_float:
        return Report(
            "different",
            cause="length",
            evidence=f"the frames agree, but a returned length is wrong ({outcome.gap})",
            fix="work the length out layer by layer: (n + padding - kernel) // stride + 1",
        )
    arrays = pair.space.arrays(outcome.case)
    shortest = pair.framing.shortest_item(arrays) if pair.framing else None
    for index, side in enumerate(pair.sides) if pair.framing and shortest else ():
        assert pair.framing and shortest
        if not worst(pair.framing.leak_gaps(side, pair.judge(), arrays, side(arrays))).ok:
            tracks = align(pair.sides, pair.space.alone(arrays, [shortest[0]], shortest[1]))
            layer, port_layer = _first_leak(tracks, index, record(side, arrays), shortest[0])
            return Report(
                "different",
                layer=layer,
                port_layer=port_layer,
                cause="length",
                evidence=f"padding leaks in: in the {side.role}, an item in a padded batch "
                "differs from itself alone",
                fix="mask the frames past each length before every layer that mixes frames",
            )
    return Report(
        "different",
        cause="length",
        evidence="the two agree on items of full length, but not on a padded batch",
        fix="treat the frames past each length as the reference does; if it zeroes them, do too",
    )


def _first_leak(
    tracks: tuple[Track, Track], leaking: int, batched: list[Call], item: int
) -> list[str | None]:
    """Both sides' names for it. Alone, the item has the same values on both, which links them."""
    track = tracks[leaking]
    in_batch = {call.key: call for call in batched}
    for call in (call for call in track.calls if call.key in in_batch and not only_moves(call)):
        padded = in_batch[call.key]
        for value, array in zip(track.outputs[call][:1], padded.outputs, strict=False):
            if _leaks(value, array, item) and track.is_shared(value):
                # If it came in already, a plain function before this layer let it in.
                for given, batch in zip(track.inputs[call][:1], padded.inputs, strict=False):
                    value = (
                        given if _leaks(given, batch, item) and track.is_shared(given) else value
                    )
                makers = {track: value, track.other: track.other.pool.find(value)}
                calls = [(each, each.maker_of(makers[each] or value)) for each in tracks]
                return [each.name(maker) if maker else None for each, maker in calls]
    return [None, None]


def _leaks(alone: Value, batched: Array, item: int) -> bool:
    shape = alone.array.shape
    if batched.ndim != len(shape) or shape[:1] != (1,):
        return False
    block = batched[(slice(item, item + 1), *map(slice, shape[1:]))]
    return distance(alone.array, block) > 4 * alone.allowance


def learning(pair: Pair, outcome: Outcome) -> Report:
    assert pair.learning is not None
    failed = {gap.output for gap in outcome.gaps if not gap.ok}
    label = STATISTICS if outcome.step == "statistics" else GRADIENT
    groups = [group for group in pair.learning.groups if label + repr(group.layer) in failed]
    if not groups:
        evidence = "the weights' gradients agree, but the input's does not"
        return Report(
            "different", cause="unknown", evidence=evidence, fix="look for a detached input"
        )
    # Statistics go wrong from the first layer on; gradients flow backward, so from the last.
    name = groups[0 if label == STATISTICS else -1].layer
    groups = [group for group in groups if group.layer == name]
    layers = {role: w[0].unit.layer for g in groups for role, w in g.of_side.items() if w}
    port_layer = pair.port.inventory.name(layers["port"]) if "port" in layers else None
    blamed: dict[str, Any] = {"layer": name, "port_layer": port_layer}
    if label == STATISTICS:
        return Report("different", cause="norm-statistics", **blamed, **_momentum(layers))

    arrays = pair.space.arrays(outcome.case)
    counted = {n: np.ones(y.shape, np.float32) for n, y in pair.reference(arrays).items()}
    found = [
        pair.learning.gradients(counted, side)(arrays)[label + repr(name)] for side in pair.sides
    ]
    for side, own, other in zip(pair.sides, found, found[::-1], strict=True):
        start = 0
        for group in groups:
            size = max(sum(w.values.size for w in ws) for ws in group.of_side.values())
            part, start = slice(start, start + size), start + size
            differing = np.abs(own[part] - other[part]) > outcome.gap.allowance
            if differing.any() and not own[part][differing].any():
                weights = group.of_side[side.role]
                slots = [slot for w in weights for slot in w.unit.slots_for(w.role)]
                frozen = not all(is_trainable(slot.variable) for slot in slots)
                why = "frozen" if frozen else "detached from the output" if slots else _ABSENT
                why = "frozen in part, as by padding_idx" if own[part].any() else why
                role = next(w.role for ws in group.of_side.values() for w in ws)
                evidence = f"its {role} gets no gradient in the {side.role}, where it is {why}"
                fix = "make it a trainable weight on both sides, with no detach or stop_gradient"
                return Report("different", cause="weights", evidence=evidence, fix=fix, **blamed)
    evidence = "the outputs agree, but this is the last layer whose gradient does not"
    fix = "look for a detach, a stop_gradient or a custom gradient at or just after this layer"
    return Report("different", cause="unknown", evidence=evidence, fix=fix, **blamed)


def _momentum(layers: dict[str, Any]) -> dict[str, Any]:
    kept = {
        role: 1 - layer.momentum if framework_of(layer) == "torch" else layer.momentum
        for role, layer in layers.items()
        if getattr(layer, "momentum", None) is not None
    }
    if len(kept) < 2 or np.isclose(kept["reference"], kept["port"]):
        return {
            "evidence": "the outputs agree, but a step leaves different running statistics",
            "fix": "make sure that both update their statistics, from the same frames",
        }
    wanted = 1 - kept["reference"] if framework_of(layers["port"]) == "torch" else kept["reference"]
    return {
        "evidence": f"a step keeps {kept['reference']:g} of the old statistics in the reference "
        f"and {kept['port']:g} in the port; torch's momentum is 1 minus Keras's",
        "fix": f"set the port's momentum to {wanted:g}",
    }
