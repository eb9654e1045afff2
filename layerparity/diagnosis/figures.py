"""The numbers behind the HTML page's pictures."""

import numpy as np

from layerparity.diagnosis.alignment import Track
from layerparity.report import HeatMap, LayerResult
from weight_transfer.running.frameworks import Array
from weight_transfer.running.noise_rule import Gap, differences

MAP_ROWS, MAP_COLUMNS = 32, 96


def layer_errors(reference: Track) -> list[LayerResult]:
    """Each layer against the nearest value that the port computes, both sorted."""
    results = []
    for call in reference.calls:
        if call.outputs and call.outputs[0].size and (call.is_leaf or call is reference.site):
            value = reference.outputs[call][0]
            others = reference.other.pool.by_size[value.array.size]
            nearest = min(others, key=value.apart, default=None)
            error = min(value.apart(nearest), 1e30) if nearest else None
            hidden = not reference.is_shared(value) and call not in reference.lost
            allowance = max(value.allowance, nearest.allowance if nearest else 0)
            name = reference.name(call) + " (activation)" * call.is_fused_activation
            results.append(LayerResult(name, None if hidden else error, allowance))
    return results


def heat_map(gap: Gap, expected: Array | None, actual: Array | None) -> HeatMap | None:
    if expected is None or actual is None or expected.shape != actual.shape or not expected.size:
        return None
    apart = np.atleast_2d(np.minimum(differences(expected, actual), 1e30))
    across, down = (1, apart.ndim - 1) if apart.ndim > 2 else (1, 0)
    if apart.ndim > 3:  # An image: its two longest axes say the most.
        across, down = sorted(np.argsort(apart.shape[1:])[-2:] + 1)
    flat = np.moveaxis(apart, (down, across), (0, 1)).reshape(
        apart.shape[down], apart.shape[across], -1
    )
    rows = flat.max(axis=-1)
    for axis, most in enumerate((MAP_ROWS, MAP_COLUMNS)):
        starts = np.unique(np.linspace(0, rows.shape[axis], most, endpoint=False).astype(int))
        rows = np.maximum.reduceat(rows, starts, axis)
    title = f"{gap.output} of shape {expected.shape}: axis {across} across, axis {down} down"
    return HeatMap(title, gap.allowance, rows.tolist())
