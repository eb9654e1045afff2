"""Where along its output a stream first differs, and which chunk gave that frame."""

from dataclasses import dataclass

import numpy as np

from layerparity.search.trials import Check, Outcome, Trials
from parity_core.arrays import Array, differences, typical_size

# Where no noise was measured, two frames agree within this many of their precision's floors.
UNMEASURED = 100


@dataclass(frozen=True)
class FirstFrame:
    """`frame` counts from 0, as an index does, and `chunk` from 1."""

    frame: int
    chunk: int
    # Whether the stream has ended there, and all its frames agree.
    is_past_the_end: bool


def first_frame(trials: Trials, failure: Outcome) -> FirstFrame | None:
    if failure.check is not Check.OUTPUTS:
        return None
    pair, arrays, name = trials.pair, trials.set_up(failure.case), failure.gap.output
    side, chunking = list(trials.chunkings)[-1]
    other = pair.reference if side is pair.port else pair.port
    theirs, ours = other.run(arrays, pair.mode()), side.run(arrays, pair.mode())
    if name not in ours or name not in theirs or ours[name].ndim != theirs[name].ndim:
        return None
    if trials.framing:
        real_only = trials.framing.real_only(arrays, ours if side is pair.reference else theirs)
        ours, theirs = real_only(ours), real_only(theirs)
        side.run(arrays, pair.mode())  # The framing's own runs have had other chunks.
    rank = ours[name].ndim
    own_axis = chunking.joined_axis([x.shape for x in side.convention.inputs(arrays)]) % rank
    axis = side.convention.output_order(name, rank).index(own_axis)
    frames = [np.moveaxis(each[name], axis, 0) for each in (ours, theirs)]
    if frames[0].shape[1:] != frames[1].shape[1:]:
        return None
    frame = _first_that_differs(trials, failure, *frames)
    ends = np.cumsum(side.convention.named(chunking.frames)[name]) - chunking.stream.delay
    chunk = int(np.searchsorted(ends, frame, side="right")) + 1
    return FirstFrame(frame, min(chunk, len(ends)), len(frames[0]) == frame < len(frames[1]))


def _first_that_differs(trials: Trials, failure: Outcome, ours: Array, theirs: Array) -> int:
    """Among the frames that both have. If there is none, their number."""
    count = min(len(ours), len(theirs))
    apart = differences(ours[:count], theirs[:count])
    allowance = failure.gap.allowance
    if failure.gap.problem:  # Nothing was measured, since the two could not be compared.
        allowance = UNMEASURED * trials.pair.precision.floor * typical_size(theirs)
    differing = (apart > allowance).any(axis=tuple(range(1, apart.ndim)))
    return int(differing.argmax()) if differing.any() else count
