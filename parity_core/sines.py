"""Telling a stored table of sin(position * frequency), and how far its values may be off.

Such a table is made once, where no run sees it. An angle in float32 is uncertain in proportion to
its size, so two sound tables differ more and more along the positions. A column of sines is known
by its recurrence: s[t - 1] + s[t + 1] = 2 cos(frequency) s[t].
"""

import numpy as np

from parity_core.arrays import Array

EPSILON = float(np.finfo(np.float32).eps)
# How many positions a table must have, and how many of them are tested.
FEWEST_POSITIONS, TESTED_POSITIONS = 8, 16
# A glance at this many values tells most weights from sines, which stay within 1.
GLANCE = 64
# How closely the recurrence holds in a table that was rounded to float16.
RECURRENCE_WITHIN = 2e-3
# A constant table obeys it too, so some column must swing by this much.
LEAST_SWING = 0.2


def uncertainty_of_sines(table: Array) -> Array | None:
    """None if it is no such table."""
    long_axes = [axis for axis, size in enumerate(table.shape) if size > 1]
    if len(long_axes) < 2 or not np.abs(table.flat[:GLANCE]).max() <= 1:
        return None
    for axis in long_axes:
        by_position = np.moveaxis(table, axis, 0)
        frequencies = _frequencies(by_position)
        if frequencies is not None:
            rows = by_position.reshape(len(by_position), -1)
            # At position 0, all sines and cosines are whole numbers.
            origin = np.abs(rows - np.rint(rows)).max(axis=1).argmin()
            angles = np.outer(np.arange(len(rows)) - origin, frequencies)
            return np.moveaxis(EPSILON * np.abs(angles).reshape(by_position.shape), 0, axis)
    return None


def _frequencies(by_position: Array) -> Array | None:
    """Of each column, if all of them are sines."""
    if len(by_position) < FEWEST_POSITIONS:
        return None
    head = by_position[:TESTED_POSITIONS].astype(np.float64)
    head = np.nan_to_num(head.reshape(len(head), -1), posinf=0, neginf=0)
    middle, neighbours = head[1:-1], head[:-2] + head[2:]
    power = (middle**2).sum(0)
    cosines = (middle * neighbours).sum(0) / (2 * np.where(power, power, 1))
    obeys = np.abs(neighbours - 2 * cosines * middle).max() < RECURRENCE_WITHIN
    swings = np.ptp(head, axis=0).max() > LEAST_SWING
    return np.arccos(np.clip(cosines, -1, 1)) if obeys and swings else None
