"""Translating published models, against one forward and backward pass of each. Linux only."""

import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

from benchmarks.measuring import medians, peak_growth, seconds, show

MODELS = {
    "distilbert/distilgpt2": "AutoModelForCausalLM",
    "microsoft/resnet-50": "AutoModelForImageClassification",
    "facebook/dinov2-small": "AutoModel",
}


def measure(name):
    import keras  # noqa: F401  Importing is no part of what is measured.
    import torch
    import transformers

    from layerparity import Input, translate

    model = getattr(transformers, MODELS[name]).from_pretrained(name).eval()
    if model.main_input_name == "input_ids":
        vocabulary = model.config.vocab_size
        x = Input(batch=(1, 2), time=(1, 32)).tokens(vocabulary)
        largest = torch.randint(vocabulary, (2, 32))
    else:
        x = Input(batch=(1, 2), channels=3, height=224, width=224)
        largest = torch.randn(2, 3, 224, 224)

    def step():
        model(largest)[0].sum().backward()
        model.zero_grad()

    (one_step,), taken = medians(step, repeats=7), []
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(StringIO()):

        def translated():
            report = translate(model, x, to=folder)
            assert report.ok, str(report)

        growth = peak_growth(lambda: taken.append(seconds(translated)))
        recording = Path(folder, "golden.safetensors").stat().st_size / 1e6
    weights = sum(weight.nbytes for weight in model.parameters()) / 1e6
    show(f"translate {name}", f"{taken[0] / one_step:.0f} steps ({taken[0]:.0f} s)", "at most 100")
    show("its extra memory", f"{growth:.0f} MB", f"at most {1000 + 4 * weights:.0f} MB")
    show("its recording", f"{recording:.1f} MB", "under 5 MB")


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(sys.argv[1])
    else:
        for name in MODELS:  # A process for each, so that none inherits another's memory.
            subprocess.run([sys.executable, "-m", "benchmarks.real_size", name], check=True)
