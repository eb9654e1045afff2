"""How well slips in the hand-written Conformer are placed: alone, and three or four at once."""

import random
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.measuring import show

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from mutations import REFERENCE, all_slips, report_with, score, wrong_layers

GROUPS = 30


def scored(slips):
    """For each slip: found, at the right layer, on its line. Then whether any layer was wrong."""
    with warnings.catch_warnings(action="ignore"):
        report = report_with(slips)
    return (
        None
        if report is None
        else ([score(slip, report) for slip in slips], bool(wrong_layers(slips, report)))
    )


def use_one_core():
    import tensorflow as tf
    import torch

    torch.set_num_threads(1)
    tf.config.threading.set_intra_op_parallelism_threads(1)


def summarize(measure, results, target):
    results = [result for result in results if result]
    scores = np.array([each for result in results for each in result[0]])
    found, layer, line = scores.mean(0)
    wrong = f"a wrong layer in {sum(result[1] for result in results)} of {len(results)}"
    show(
        f"{measure} ({len(scores)})",
        f"found {found:.0%}, layer {layer:.0%}, line {line:.0%}, {wrong}  ",
        target,
    )


def main():
    with ProcessPoolExecutor(2, get_context("spawn"), use_one_core) as pool:
        alone = list(pool.map(scored, ([slip] for slip in all_slips())))
        summarize("slips in the port, each alone", alone, "layer 90%, line 80%")
        showing, rng = (
            [slip for slip, result in zip(all_slips(), alone, strict=True) if result],
            random.Random(0),
        )
        drawn = (rng.sample(showing, 3 + index % 2) for index in range(4 * GROUPS))
        groups = [group for group in drawn if len({slip.line for slip in group}) == len(group)]
        summarize("three or four at once", pool.map(scored, groups[:GROUPS]), "found 90%")
        in_torch = pool.map(scored, ([slip] for slip in all_slips(REFERENCE)))
        summarize("in the torch side, each alone", in_torch, "layer 90%, line 80%")


if __name__ == "__main__":
    main()
