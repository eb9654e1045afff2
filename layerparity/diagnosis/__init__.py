"""From failing cases to the first layer that differs, and the cause."""

from dataclasses import replace

from layerparity.diagnosis import behaviours
from layerparity.diagnosis.alignment import Track, align
from layerparity.diagnosis.causes import CONFIRMED, LIKELY
from layerparity.diagnosis.figures import heat_map, layer_errors
from layerparity.diagnosis.scene import Finding, Scene
from layerparity.pairs.pair import Outcome, Pair
from layerparity.pairs.search import size_of
from layerparity.pairs.space import Case
from layerparity.report import Report
from weight_transfer.running.noise_rule import Gap
from weight_transfer.running.side import Arrays

# A larger input aligns more surely, up to where it only costs time.
ROOMY = 100_000
# An error this many times its allowance shows plainly in every later layer.
PLAIN = 100
BLIND_SEARCH = 12
UNSEEN = Finding(
    "unknown",
    "one side has no layers to look into, and no known cause explains the difference",
    "check a smaller part of each side, to narrow it down",
)
UNKNOWN = Finding(
    "unknown",
    "all before this layer agrees, and no known cause explains the difference",
    "compare this layer's settings, and the code that feeds it, on both sides",
)


def diagnose(pair: Pair, outcomes: list[Outcome]) -> Report:
    failures = sorted((outcome for outcome in outcomes if outcome.failed), key=_most_telling)
    first = failures[0]
    if first.step in ("statistics", "gradients"):
        return behaviours.learning(pair, first)
    if (random := behaviours.randomness(pair, pair.space.arrays(first.case))) is not None:
        return random
    if pair.space.lengths:
        unpadded = (pair.run(_unpadded(pair, outcome.case)) for outcome in failures[:8])
        first = next((o for o in unpadded if o.failed and o.gap.is_float), first)
        if first in failures and first.step != "raising":
            return behaviours.lengths(pair, first)
    elif not first.gap.is_float and len(first.gap.where) == 1 and len(first.gaps) > 1:
        return behaviours.lengths(pair, first)
    report = _from_values(pair, pair.space.arrays(first.case), first.gap)
    # Another scale may show what this one hides.
    for other in failures if report.cause == "unknown" and not pair.space.lengths else ():
        if other.case.scale != first.case.scale and other.step == "outputs":
            second = _from_values(pair, pair.space.arrays(other.case), other.gap)
            return second if second.cause != "unknown" else report
    return report


def _most_telling(outcome: Outcome) -> tuple[object, ...]:
    steps = ("repeating", "outputs", "raising", "padding", "statistics", "gradients")
    size = size_of(outcome.case.shape)
    return (
        steps.index(outcome.step),
        not outcome.gap.is_float,
        -min(outcome.gap.ratio, PLAIN),
        outcome.case.scale not in (1, None),
        size if size > ROOMY else -size,
    )


def _unpadded(pair: Pair, case: Case) -> Case:
    return replace(case, sample=pair.space.unpadded(pair.space.arrays(case), case.shape))


def _from_values(pair: Pair, arrays: Arrays, gap: Gap) -> Report:
    reference, port = align(pair.sides, arrays)
    finished = [bool(t.calls) and t.calls[-1].layer is t.side.model for t in (reference, port)]
    if not all(finished) and "raised" not in gap.output:
        evidence = "a side could not be run layer by layer, so no layer can be named"
        return Report("different", cause="unknown", evidence=evidence)
    reference.put_differing_output_first()
    port.put_differing_output_first()
    scene = Scene(reference, port, gap)
    finding = _explained(scene)
    outputs = (
        [side(arrays).get(gap.output) for side in pair.sides] if not gap.problem else [None] * 2
    )
    return Report(
        "different",
        layer=_blamed(reference, finding),
        port_layer=_blamed(port, finding),
        cause=finding.cause,
        evidence=finding.evidence,
        fix=finding.fix,
        layers=layer_errors(reference),
        heat_map=heat_map(gap, *outputs),
    )


def _explained(scene: Scene) -> Finding:
    if found := next(filter(None, (cause(scene) for cause in (*CONFIRMED, *LIKELY))), None):
        return found
    # Where one side shows nothing of its inside, any layer of the other may be the first.
    for track in (track for track in scene.tracks if _is_closed(track.other)):
        lost = track.lost
        for start in range(1, min(len(lost), BLIND_SEARCH)):
            track.lost = lost[start:]
            if found := next(filter(None, (cause(scene) for cause in CONFIRMED)), None):
                return found
        track.lost = lost
        return UNSEEN
    return UNKNOWN


def _is_closed(track: Track) -> bool:
    return [call.layer for call in track.calls] == [track.side.model] and not track.calls[0].steps


def _blamed(track: Track, finding: Finding) -> str | None:
    """With no site, all that this side computes is shared: the two part after its last layer."""
    if finding is UNSEEN and len(track.before(None)) != 1:
        return None
    named = [call for call in finding.calls if call in track.calls]
    calls = [*named, *track.lost[:1], *track.before(None)[:1], *track.calls[-1:]]
    return track.name(calls[0]) if calls else None
