"""Weights that were never loaded, or were changed."""

from layerparity.diagnosis.counterparts import Counterparts, heals_by_copying, suspects
from layerparity.diagnosis.scene import Finding, Scene
from layerparity.diagnosis.trace import is_kind

_FIX = "load this layer's weights again; weight_transfer.transfer accounts for every tensor"


def weights_that_heal(scene: Scene) -> Finding | None:
    pairs = [pair for pair in suspects(scene) if pair.differing]
    if not pairs or not heals_by_copying(scene, pairs):
        return None
    evidence = f"{_described(pairs[0])}; with the same weights the two agree"
    only_biases = pairs[0].ours.kind in ("LSTM", "RNN") and pairs[0].differing == ["bias"]
    fix = "give Keras the sum of torch's bias_ih and bias_hh" if only_biases else _FIX
    return Finding("weights", evidence, fix, pairs[0].calls)


def unequal_weights(scene: Scene) -> Finding | None:
    """Where copying cannot confirm it, as when the port's layout needs the rows reordered."""
    followed_by_norm = {
        any(is_kind(call, "BatchNorm") for call in track.lost[1:2]) for track in scene.tracks
    }
    site = scene.reference.site
    fed_alike = site and all(map(scene.reference.is_shared, scene.reference.inputs[site][:1]))
    for pair in suspects(scene) if fed_alike and len(followed_by_norm) == 1 else ():
        if not pair.same_values and set(pair.ours.roles) ^ set(pair.theirs.roles) <= {"bias"}:
            return Finding("weights", _described(pair), _FIX, pair.calls)
    return None


def _described(pair: Counterparts) -> str:
    ours, theirs = pair.values
    role = next((r for r in pair.differing if not pair.holds_same(r)), pair.differing[0])
    if role not in ours or role not in theirs:
        return f"only the {'reference' if role in ours else 'port'} has a {role} here"
    count = int((ours[role] != theirs[role]).sum())
    initial = theirs[role].min() == theirs[role].max()
    hint = f" (the port's is all {theirs[role].max():g}, as if never loaded)" if initial else ""
    return f"{count} of {ours[role].size} values of its {role} differ{hint}"
