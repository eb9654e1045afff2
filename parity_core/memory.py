"""A side's answers, kept so that a run which is asked for twice is made once.

Only runs that are the same each time are kept. Whether a side repeats itself at all is found by a
run that is marked as fresh.
"""

import ctypes
import hashlib
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress

from parity_core import nesting
from parity_core.arrays import Array, Arrays
from parity_core.operations import Hook
from parity_core.rounding import ExactKernels, Perturbed, Rounding, Upcast

Answer = dict[nesting.Path, Array]

# Later answers are not kept, since the first case is the one that is asked for most.
MOST_BYTES = 100_000_000


def key_of(arrays: Arrays, earlier: Sequence[Arrays] = ()) -> bytes:
    digest = hashlib.sha256()
    for array in (each for call in (*earlier, arrays) for each in call):
        digest.update(repr(array.shape).encode() + array.tobytes())
    return digest.digest()


class Memory:
    def __init__(self) -> None:
        self._kept: dict[Hashable, tuple[Answer, Rounding | None]] = {}
        self._bytes = 0

    def answer(
        self,
        arrays: Arrays,
        earlier: Sequence[Arrays],
        rounding: Rounding | None,
        hooks: Sequence[Hook],
        run: Callable[[], Answer],
    ) -> Answer:
        kind = _kind_of(rounding)
        if kind is None or not all(hook.is_repeatable for hook in hooks):
            return run()
        key = key_of(arrays, earlier), tuple(x.dtype for x in arrays), kind, tuple(hooks)
        if key in self._kept:
            answer, earlier_rounding = self._kept[key]
            if rounding and earlier_rounding:  # It holds what it met in the run.
                vars(rounding).update(vars(earlier_rounding))
            return dict(answer)
        answer = run()
        size = sum(array.nbytes for array in answer.values())
        if self._bytes + size <= MOST_BYTES:
            self._kept[key] = dict(answer), rounding
            self._bytes += size
        return answer


def _kind_of(rounding: Rounding | None) -> Hashable | None:
    """None for one that is not known to act alike each time."""
    if type(rounding) is Perturbed:
        return rounding.run_number, rounding.precision
    is_known = rounding is None or type(rounding) in (Rounding, Upcast, ExactKernels)
    return type(rounding).__name__ if is_known else None


def release_freed_memory() -> None:
    """glibc keeps what one framework has freed where the other's threads cannot use it."""
    with suppress(OSError, AttributeError, TypeError):  # Other systems have no such call.
        ctypes.CDLL(None).malloc_trim(0)
