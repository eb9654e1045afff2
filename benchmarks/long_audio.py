"""Time and peak memory for up to an hour of audio. Each run has a process of its own."""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks.measuring import megabytes, seconds, show
from conformer_spec import preset
from layerparity.twins.building import new_twin

SPEC, HOUR = preset("sooftware", features=80, channels=256), 360_000


def measure(framework, frames):
    """Seconds, and megabytes beyond the input and the output."""
    twin = new_twin(SPEC, framework)
    x = np.random.default_rng(0).standard_normal((1, frames, 80), np.float32)
    if framework == "torch":
        import torch

        torch.set_grad_enabled(False)
        given = torch.from_numpy(x)
    else:
        import tensorflow as tf

        given = tf.constant(x)
        twin = tf.function(twin.call, input_signature=[tf.TensorSpec((None, None, 80))])
    twin(given[:, :64])
    before = megabytes(resource.getrusage(resource.RUSAGE_SELF))
    taken = seconds(lambda: twin(given))
    output = 4 * SPEC.output_length(frames) * SPEC.width / 1e6
    return taken, megabytes(resource.getrusage(resource.RUSAGE_SELF)) - before - output, output


def main():
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for framework, allowed in (("torch", "500 MB"), ("tf", "500 MB and a second output")):
            quarter, hour = pool.map(measure, [framework] * 2, [HOUR // 4, HOUR])
            ratio = f"{hour[0]:.1f} s, {hour[0] / quarter[0]:.1f}x a quarter of an hour"
            show(f"{framework}, one hour: time", ratio, "linear")
            extra = f"{hour[1]:.0f} MB beyond an output of {hour[2]:.0f} MB"
            show(f"{framework}, one hour: memory", extra, f"at most {allowed}")


if __name__ == "__main__":
    main()
