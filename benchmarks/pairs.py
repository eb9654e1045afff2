"""A default check and a diagnosis of small pairs, after imports."""

from functools import partial

import keras
import torch

from benchmarks.measuring import medians, seconds, show
from examples.port import broken, fixed
from layerparity import Input, check
from weight_transfer import transfer


def recurrent(faulty):
    lstm = torch.nn.LSTM(20, 8, batch_first=True, bidirectional=True)
    port = keras.layers.Bidirectional(keras.layers.LSTM(8, return_sequences=True))

    def reference(x):
        return lstm(x)[0]

    transfer(lstm, port, example=torch.randn(2, 9, 20), verify=False)
    if faulty:
        port.weights[-1].assign(keras.ops.flip(port.weights[-1]))
    return reference, port, Input(batch=(1, 4), time=(7, 64), features=20)


MEASURES = (
    ("check of examples/port.py", fixed, "3 s"),
    ("diagnosis of it", broken, "6 s"),
    ("check of a bidirectional LSTM", partial(recurrent, faulty=False), "3 s"),
    ("diagnosis of it", partial(recurrent, faulty=True), "6 s"),
)

if __name__ == "__main__":
    for measure, build, target in MEASURES:
        run = partial(check, *build())
        first = seconds(run)
        (later,) = medians(run, repeats=5, warm_ups=0)
        show(measure, f"{later:.2f} s, {first:.2f} s at first", f"at most {target}")
