"""The same values reach a layer, or the output, in another order."""

from collections.abc import Iterator
from functools import partial
from itertools import permutations

import numpy as np

from layerparity.diagnosis.alignment import Value, only_moves
from layerparity.diagnosis.counterparts import suspects
from layerparity.diagnosis.scene import Finding, Scene
from layerparity.diagnosis.trace import Patch, is_kind
from weight_transfer.running.frameworks import Array

_FIX = "transpose to the reference's axis order before flattening or reshaping"
# Sorting forgives a small error, so only a gross one can be put down to order.
_GROSS = 1000
_MOST_SPLITS = 32


def flatten_order(scene: Scene) -> Finding | None:
    reference, port = scene.reference, scene.port
    if not reference.lost and not port.lost:
        if scene.gap.problem or scene.gap.ratio < _GROSS:
            return None
        moves = [next(filter(only_moves, t.before(None)[:1]), None) for t in (reference, port)]
        evidence = "the outputs hold the same values in another order"
        return Finding("flatten-order", evidence, _FIX, tuple(filter(None, moves)))
    if not (reference.site and port.site and reference.site.inputs and port.site.inputs):
        return None
    ours, theirs = reference.inputs[reference.site][0], port.inputs[port.site][0]
    if not ours.matches(theirs):
        return None
    in_order = False
    for laid in _laid_as(ours.array, theirs.array.shape):
        if _equal(laid, theirs):
            in_order = True
        elif port.heals(Patch(port.site.key, on_input=lambda _, x=laid: x), port.site):  # type: ignore[misc]
            return Finding(
                "flatten-order",
                "the layer gets the same values in another order; given them in the reference's "
                "order, the port's layer agrees",
                _FIX + ", or reorder the kernel's rows to match",
            )
    pairs = suspects(scene)
    if pairs and all(pair.same_values for pair in pairs) and pairs[0].only_rows_moved:
        return Finding(
            "flatten-order",
            "the kernel has the same rows in an order that does not match how its input is "
            + ("laid out, which is the same on both sides" if in_order else "flattened"),
            _FIX + ", and copy the kernel's rows in order",
        )
    return None


def flattened_in_own_code(scene: Scene) -> Finding | None:
    """Where only one side has a dense layer to experiment on, the other being plain code."""
    for track in scene.tracks:
        site = track.site
        if not (site and is_kind(site, "Linear", "Dense") and site.inputs):
            continue
        if is_kind(track.other.site, "Linear", "Dense") or not track.is_shared(
            track.inputs[site][0]
        ):
            continue
        width = site.inputs[0].shape[-1]
        for rows in [n for n in range(2, width) if width % n == 0][:_MOST_SPLITS]:
            if track.heals(Patch(site.key, partial(_swapped, rows)), site):
                evidence = f"the two agree once this layer's input, as {rows} rows, is transposed"
                return Finding("flatten-order", evidence, _FIX)
    return None


def _swapped(rows: int, flat: Array) -> Array:
    return flat.reshape(*flat.shape[:-1], rows, -1).swapaxes(-1, -2).reshape(flat.shape)


def _laid_as(array: Array, shape: tuple[int, ...]) -> Iterator[Array]:
    for order in permutations(range(array.ndim)):
        laid = array.transpose(order)
        if [n for n in laid.shape if n != 1] == [n for n in shape if n != 1]:
            yield laid.reshape(shape)


def _equal(array: Array, value: Value) -> bool:
    return bool(np.abs(array - value.array).max() <= 100 * value.allowance)
