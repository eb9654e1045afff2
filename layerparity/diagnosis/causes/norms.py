"""A norm with another epsilon, or with other statistics."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from layerparity.diagnosis.alignment import Track
from layerparity.diagnosis.counterparts import suspects
from layerparity.diagnosis.scene import Finding, Scene
from layerparity.diagnosis.trace import Call, Patch, is_kind
from weight_transfer.layers import units_of
from weight_transfer.layers.unit import native_values
from weight_transfer.running.frameworks import (
    Array,
    attribute_set,
    framework_of,
    own_weights,
    weights_set,
)

_EPSILON_NAMES = ("eps", "epsilon", "variance_epsilon")
_USUAL_EPSILONS = (1e-3, 1e-5, 1e-6, 1e-12, 1.001e-5, 1e-4, 1e-7, 1e-8, 1e-2, 2e-5, 0.0)


def _epsilon_name(call: Call) -> str | None:
    names = (n for n in _EPSILON_NAMES if isinstance(vars(call.layer).get(n), float))
    return next(names, None) if framework_of(call.layer) else None


def _norms(scene: Scene) -> Iterator[tuple[Track, Call]]:
    """The norm at each side's site, or just after it: the other side may have folded it in."""
    for track in scene.tracks:
        for call in track.lost[:2]:
            if _epsilon_name(call) or is_kind(call, "Norm"):
                yield track, call
                break


def norm_epsilon(scene: Scene) -> Finding | None:
    norms = [(t, call, name) for t, call in _norms(scene) if (name := _epsilon_name(call))]
    in_use = [getattr(call.layer, name) for _, call, name in norms]
    for track, call, name in norms:
        own = getattr(call.layer, name)
        for other in dict.fromkeys([*in_use, *_USUAL_EPSILONS]):
            patch = Patch(context=partial(attribute_set, call.layer, name, other))
            if other != own and track.heals(patch, call):
                wanted, used = (own, other) if track is scene.reference else (other, own)
                return Finding(
                    "norm-epsilon",
                    f"the reference uses epsilon {wanted:g} and the port {used:g}; "
                    "under one epsilon they agree",
                    f"set the port's epsilon to {wanted:g}",
                    (call,),
                )
    return None


def norm_statistics(scene: Scene) -> Finding | None:
    norms = [(track, call) for track, call in _norms(scene) if is_kind(call, "BatchNorm")]
    for track, call in norms:
        for training in (False, True):
            if framework_of(call.layer) == "torch":
                patch = Patch(context=partial(attribute_set, call.layer, "training", training))
            else:
                patch = Patch(call.key, keywords={"training": training})
            if track.heals(patch, call):
                from_batch = track.other if training else track
                return Finding(
                    "norm-statistics",
                    f"the {from_batch.side.role} normalizes by the batch's statistics and the "
                    f"{from_batch.other.side.role} by stored ones; in one mode they agree",
                    "put both in one mode: eval() and track_running_stats=True in torch, "
                    "training=False in Keras",
                    (call,),
                )
        if not getattr(call.layer, "trainable", True):
            thawed = partial(attribute_set, call.layer, "_trainable", True)
            if track.heals(Patch(context=thawed), call):
                return Finding(
                    "norm-statistics",
                    f"the {track.side.role}'s norm is frozen, so Keras uses its stored statistics "
                    "even in training",
                    "make it trainable, or put the other side's norm in eval mode",
                    (call,),
                )
    stored = [_statistics(call) for _, call in norms]
    for (track, call), own in zip(norms, stored, strict=True):
        for what, values in _other_statistics(own, stored) if own else ():
            unit = units_of("", call.layer)[0]
            changed = native_values(unit.filled_with(unit.read() | values))
            if track.heals(Patch(context=partial(weights_set, changed)), call):
                return Finding(
                    "norm-statistics",
                    f"the stored mean and variance differ: with {what} in the {track.side.role}, "
                    "the two agree",
                    "copy running_mean and running_var (moving_mean, moving_variance) too",
                    (call,),
                )
    return None


def hand_written_norm(scene: Scene) -> Finding | None:
    """A norm ignores the scale of its input, and at a large scale its epsilon no longer counts."""
    large = []
    for track in scene.tracks:
        site = track.site
        if not (
            site and _may_be_norm(site) and site.inputs and track.is_shared(track.inputs[site][0])
        ):
            return None
        gain = 1e4 / (float(np.abs(site.inputs[0]).max()) or 1)
        runs = [track.rerun(Patch(site.key, partial(np.multiply, gain * n)), site) for n in (1, 2)]
        once, twice = (next(run, None) for run in runs)
        if not (once and twice and once.matches(twice)):
            return None
        large.append(once)
    if large[0].matches(large[1]):
        return Finding(
            "norm-epsilon",
            "the two norms agree once the input is so large that epsilon no longer counts",
            "use the reference's epsilon, on the same side of the square root",
        )
    if any(pair.differing for pair in suspects(scene)):
        return None
    return Finding(
        "norm-statistics",
        "both normalize one input with the same weights, by another mean or variance",
        "take the statistics over the reference's axes and groups, with its n or n - 1",
    )


def _may_be_norm(call: Call) -> bool:
    weights = own_weights(call.layer).values() if framework_of(call.layer) else ()
    only_vectors = bool(weights) and all(len(weight.shape) == 1 for weight in weights)
    return call.is_leaf and (is_kind(call, "Norm") or only_vectors)


def _statistics(call: Call) -> dict[str, Array]:
    values = {role: v for unit in units_of("", call.layer)[:1] for role, v in unit.read().items()}
    return {role: values[role] for role in ("mean", "variance") if role in values}


def _other_statistics(
    own: dict[str, Array], stored: list[dict[str, Array]]
) -> Iterator[tuple[str, dict[str, Array]]]:
    yield "their initial 0 and 1", {"mean": own["mean"] * 0, "variance": np.ones_like(own["mean"])}
    for other in stored:
        if other and other is not own and other["mean"].shape == own["mean"].shape:
            yield "the other side's", other
