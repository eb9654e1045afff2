"""The words in which both twins refuse an input. Each twin works out the numbers itself."""

from collections.abc import Sequence

EMPTY_BATCH = "the batch is empty; skip batches that have no items"
ONE_LENGTH_EACH = "lengths must hold one integer per batch item"


def wrong_shape(shape: Sequence[int | None], features: int) -> str:
    return (
        f"expected an input of rank 3, shaped (batch, time, features) with {features} features, "
        f"got {tuple(shape)}"
    )


def too_short(minimum: int) -> str:
    return f"input is too short: the minimum is {minimum} frames; pad or drop shorter inputs"


def wrong_lengths(shape: Sequence[int | None], dtype: str) -> str:
    return f"{ONE_LENGTH_EACH}, got shape {tuple(shape)} of {dtype}"


def length_out_of_range(minimum: int) -> str:
    return (
        f"a length is out of range: lengths must lie between the minimum of {minimum} frames "
        "and the size of the time axis"
    )
