"""The two agree inside and differ at the edges, perhaps once one of them is shifted."""

from collections.abc import Iterator
from functools import partial
from itertools import islice, permutations, product
from typing import Any

import numpy as np

from layerparity.diagnosis.alignment import Track, Value
from layerparity.diagnosis.scene import Finding, Scene, setting
from layerparity.diagnosis.trace import Call, Patch, is_kind
from weight_transfer.running.frameworks import Array, framework_of

WIDEST_EDGE = 16


def padding(scene: Scene) -> Finding | None:
    windows = [track for track in scene.tracks if _is_window(track.site)]
    if len({_strides(track.site) for track in windows if track.site}) > 1:
        # Either the strides are at fault, or one side's window is plain code before its site.
        windows = [track for track in windows if track.is_shared(track.inputs[track.lost[0]][0])]
        if len(windows) > 1:
            return None
    for track in windows:
        site, theirs = track.lost[0], _first_own_values(track.other)
        axes = _spatial_axes(site)
        steps = range(max(_strides(site)))
        # A shift by a whole stride only moves the output, which the comparison allows for.
        for shift in islice(product(steps, repeat=len(axes)), 27):
            patch = Patch(site.key, on_input=partial(np.roll, shift=shift, axis=axes))
            for ours in islice(track.rerun(patch, site), 5):
                untouched = track.pool.find(ours) and track.is_shared(ours)
                from_site = ours.array.shape == site.outputs[0].shape and not untouched
                if from_site and any(_agree_inside(ours, other, axes) for other in theirs):
                    return _finding(scene, shifted=any(shift))
    return None


def _is_window(call: Call | None) -> bool:
    return call is not None and is_kind(call, "Conv", "Pool") and bool(_strides(call))


def _strides(call: Call) -> frozenset[int]:
    """As a set, since the sides may order their axes differently. Empty where there is none."""
    strides = setting(call.layer, "strides", "stride")
    return frozenset() if strides is None else frozenset({1, *np.ravel(strides).tolist()})


def _spatial_axes(call: Call) -> tuple[int, ...]:
    rank = call.outputs[0].ndim
    first = (
        framework_of(call.layer) == "torch"
        or setting(call.layer, "data_format") == "channels_first"
    )
    return tuple(range(2, rank) if first else range(1, rank - 1))


def _first_own_values(track: Track) -> list[Value]:
    if not track.lost:  # All it computes is shared, so the other side can only have more frames.
        return [v for call in track.before(None)[:1] for v in track.outputs[call]]
    own = [value for value in track.lead_up() if not track.is_shared(value)]
    return own[:6] + [track.outputs[call][0] for call in track.lost[:3]]


def _agree_inside(ours: Value, theirs: Value, axes: tuple[int, ...]) -> bool:
    allowed = max(ours.allowance, theirs.allowance)
    for b in _layouts(theirs.array, ours.array.shape, axes):
        for offsets in _offsets(ours.array, b, axes, allowed):
            a_block, b_block = [slice(None)] * b.ndim, [slice(None)] * b.ndim
            for axis, offset in zip(axes, offsets, strict=True):
                start, stop = max(-offset, 0), min(ours.array.shape[axis], b.shape[axis] - offset)
                edge = min(WIDEST_EDGE, max(stop - start - 2, 0) // 2)
                a_block[axis] = slice(start + edge, stop - edge)
                b_block[axis] = slice(start + edge + offset, stop - edge + offset)
            inside = ours.array[tuple(a_block)].astype(np.float64)
            apart = np.abs(inside - b[tuple(b_block)])
            if np.unique(inside).size > 3 and np.ptp(inside) > 100 * allowed >= 100 * apart.max():
                return True
    return False


def _layouts(array: Array, shape: tuple[int, ...], axes: tuple[int, ...]) -> Iterator[Array]:
    """`array` in each axis order that has our batch and channels where we have them."""
    if array.ndim == len(shape):
        for order in permutations(range(1, array.ndim)):
            laid = array.transpose(0, *order)
            if all(laid.shape[i] == size for i, size in enumerate(shape) if i not in axes):
                yield laid


def _offsets(a: Array, b: Array, axes: tuple[int, ...], allowed: float) -> list[list[int]]:
    """Where `b` has the values that `a` has at its centre, relative to that centre."""
    centre = [size // 2 for axis, size in enumerate(a.shape) if axis in axes]
    ours, theirs = (np.moveaxis(x, axes, range(len(axes))).astype(np.float64) for x in (a, b))
    apart = np.abs(theirs - ours[tuple(centre)]).reshape(*theirs.shape[: len(axes)], -1)
    found = np.argwhere(apart.max(axis=-1, initial=0) <= allowed) - centre
    return sorted(found.tolist(), key=lambda offsets: np.abs(offsets).sum())[:8]


def _finding(scene: Scene, shifted: bool) -> Finding:
    reference, port = (_padding_of(track) for track in (scene.reference, scene.port))
    seen = "with its input shifted, one side agrees inside" if shifted else "only the edges differ"
    pad_layer = _pad_layer(scene.reference)
    return Finding(
        "padding",
        f"{seen}; the reference has {reference} and the port has {port}",
        _fix(scene.reference, reference),
        (pad_layer,) if pad_layer else (),
    )


def _pad_layer(track: Track) -> Call | None:
    return next((call for call in track.before(track.site)[:1] if is_kind(call, "Pad")), None)


def _padding_of(track: Track) -> str:
    if pad := _pad_layer(track):
        return f"{type(pad.layer).__name__}({setting(pad.layer, 'padding')})"
    if track.site is None or not _is_window(track.site):
        return "its own code there"
    layer: Any = track.site.layer
    by_hand = not track.is_shared(track.inputs[track.site][0])
    notable = {"padding_mode": "zeros", "ceil_mode": False, "count_include_pad": None}
    extras = [
        f"{k}={getattr(layer, k)!r}"
        for k, usual in notable.items()
        if getattr(layer, k, usual) != usual
    ]
    return (
        ", ".join([f"padding={setting(layer, 'padding')!r}", *extras])
        + " after padding of its own code" * by_hand
    )


def _fix(reference: Track, described: str) -> str:
    layer = reference.site.layer if reference.site else None
    amount, mode = setting(layer, "padding"), setting(layer, "padding_mode") or "zeros"
    plain = _pad_layer(reference) is None and "own code" not in described
    if plain and is_kind(reference.site, "Conv") and not is_kind(reference.site, "Transpose"):
        if isinstance(amount, tuple) and any(amount):
            widths = ", ".join(dict.fromkeys(f"({size}, {size})" for size in amount))
            return f"pad {widths} with {mode} and use VALID"
        if amount == "same" and framework_of(layer) != "torch":
            return (
                "pad each length n by max((ceil(n / stride) - 1) * stride + kernel - n, 0), "
                "the smaller half before, and use no padding in the layer"
            )
    if plain and is_kind(reference.site, "MaxPool") and framework_of(layer) == "torch":
        return f"pad as the reference does ({described}), with -inf and not with zeros"
    return f"handle the edges as the reference does ({described}), padding explicitly if need be"
