"""Workers that retire, fail and die."""

import os
import signal
from functools import partial

import pytest

from layerparity.workers import WorkerDied, in_workers


@pytest.mark.parametrize("count", [1, 2])
def test_retired_workers_are_replaced(count):
    pids = list(in_workers([os.getpid] * 5, count, jobs_each=2))
    assert len(pids) == 5 and max(map(pids.count, pids)) == 2
    for pid in pids:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


def test_results_keep_their_order():
    assert list(in_workers([partial(abs, -n) for n in range(9)], 3, 9)) == list(range(9))


@pytest.mark.parametrize(
    ("job", "error", "said"),
    [
        (partial(int, "x"), ValueError, "invalid literal"),
        (partial(signal.raise_signal, signal.SIGKILL), WorkerDied, "SIGKILL.*memory"),
    ],
)
def test_a_failure_does_not_wait_for_the_others(job, error, said):
    with pytest.raises(error, match=said):
        list(in_workers([signal.pause, job], count=2))
