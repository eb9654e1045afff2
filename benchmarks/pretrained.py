"""A failing check of a published model against a passing one. It needs transformers 4.57."""

from functools import partial

import transformers

from benchmarks.measuring import peak_growth, seconds, show
from layerparity import Input, check
from weight_transfer import transfer

NAME = "sentence-transformers/all-MiniLM-L12-v2"
IDS = Input(batch=(1, 4), time=(1, 128)).tokens(30_522)


def measured(reference, epsilon):
    config = transformers.AutoConfig.from_pretrained(NAME, layer_norm_eps=epsilon)
    port, reports, taken = transformers.TFBertModel(config), [], []
    transfer(reference, port, example=IDS, verify=False)
    run = partial(seconds, lambda: reports.append(check(reference, port, IDS)))
    growth = peak_growth(lambda: taken.append(run()))
    return reports[0], taken[0], growth


if __name__ == "__main__":
    reference = transformers.AutoModel.from_pretrained(NAME).eval()
    (right, passing, memory), (wrong, failing, more) = (
        measured(reference, e) for e in (1e-12, 1e-5)
    )
    assert right.ok and {fault.cause for fault in wrong.faults} == {"norm-epsilon"}, (
        f"{right}\n{wrong}"
    )
    figure = f"{failing / passing:.2f}x the passing one ({failing:.1f} s against {passing:.1f})"
    show("failing check of all-MiniLM-L12-v2", figure, "at most 2x")
    show("its memory", f"{more - memory:+.0f} MB", "at most 1 GB more")
