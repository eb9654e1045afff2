"""Translating the example Conformer, and the speed of the result against the hand-written port."""

import runpy
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf

from benchmarks.measuring import medians, python, seconds, show
from examples import conformer, conformer_port
from weight_transfer import transfer

SIZES = {"width": 144, "depth": 4}
SIGNATURE = [tf.TensorSpec((None, None, 20)), tf.TensorSpec((None,), tf.int64)]

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        command = ("-m", "layerparity", "translate", "examples/conformer.py:build", folder)
        taken = seconds(partial(python, *command))
        show("translate examples/conformer.py", f"{taken:.0f} s, whole process", "under 30 s")
        translated = runpy.run_path(str(Path(folder, "model.py")))["Conformer"](**SIZES)
    reference, *inputs = conformer.build(**SIZES)
    by_hand = conformer_port.Conformer(**SIZES)
    transfer(reference, by_hand, example=inputs)
    translated.build_from_config()
    transfer(reference, translated, example=inputs)
    given = tf.random.normal((8, 400, 20)), tf.constant(np.full(8, 400))
    graphs = [tf.function(model, input_signature=SIGNATURE) for model in (translated, by_hand)]
    ours, theirs = medians(*(partial(graph, *given) for graph in graphs), repeats=25)
    figure = f"{theirs / ours:.2f}x the hand-written port's ({ours * 1000:.0f} ms)"
    show("its speed under tf.function", figure, "at least 0.95x")
