"""Make tests/recordings again from the toolkits on PyPI: `nox -s recordings -- [NAME...]`.

sooftware, thanhtvt, WeNet and the TensorFlow 1 graph have no package to install, so their
recordings stay as they are. Each one's case.json names its source.
"""

import json
import shutil
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from support import RECORDINGS, normal
from upstream import originals

DISTRIBUTIONS = {"nemo": "nemo-toolkit"} | dict.fromkeys(
    ["parakeet", "speech2text", "whisper"], "transformers"
)
SEPARABLE = {"kind": "dw_striding", "factor": 8}
SWISH = {"strides": 2, "activations": "swish"}
# Name -> (preset, features, channels, the least length, the toolkit's settings, ours for `load`).
RECIPES = {
    "espnet-4": ("espnet", 20, 8, 7, {}, {"factor": 4}),
    "espnet-6": ("espnet", 23, 8, 11, {"factor": 6}, {"factor": 6}),
    "espnet-8": ("espnet", 40, 6, 15, {"factor": 8}, {"factor": 8}),
    "nemo-causal-8": ("nemo", 24, 4, 1, SEPARABLE | {"causal": True}, {}),
    "nemo-dw-striding-8": ("nemo", 32, 6, 1, SEPARABLE, {}),
    "nemo-striding-4": ("nemo", 20, 6, 1, {}, {}),
    "parakeet": ("parakeet", 32, 4, 1, {}, {}),
    "parakeet-silu": ("parakeet", 16, 4, 1, {"subsampler_hidden_act": "silu"}, {}),
    "speech2text": ("speech2text", 20, 6, 1, {}, {}),
    "speechbrain": ("speechbrain", 20, 8, 3, {}, {}),
    "speechbrain-causal": ("speechbrain", 20, 4, 7, {"padding": "causal"}, {"padding": "causal"}),
    "tensorflowasr-batch-norm": ("tensorflowasr", 20, 6, 1, SWISH | {"norms": "batch"}, {}),
    "tensorflowasr-layer-norm": ("tensorflowasr", 21, 4, 1, SWISH | {"norms": "layer"}, {}),
    "tensorflowasr-defaults": ("tensorflowasr", 10, 3, 1, {}, {"stride": 2, "feature_stride": 1}),
    "whisper": ("whisper", 20, 4, 1, {}, {}),
}


@torch.no_grad()
def make(name, folder):
    preset, features, channels, least, settings, options = RECIPES[name]
    folder.mkdir()
    torch.manual_seed(0)
    original = getattr(originals, preset)(folder, features, channels, **settings)
    x = normal(2, least + 30, features)
    given = torch.from_numpy(x) if isinstance(original.model, torch.nn.Module) else x
    times = [*range(least, least + 8), x.shape[1]]
    outputs = {f"y_{time}": original.run(given[:, :time]).numpy() for time in times}
    np.savez_compressed(folder / "io.npz", x=x, **outputs)
    distribution = DISTRIBUTIONS.get(preset, preset)
    case = {
        "preset": preset,
        "checkpoint": original.checkpoint.name,
        "options": {"features": features, **options},
        "source": f"{distribution} {version(distribution)}, with {settings or 'its defaults'}",
    }
    (folder / "case.json").write_text(json.dumps(case, indent=2) + "\n")


if __name__ == "__main__":
    for name in sys.argv[1:] or RECIPES:
        with tempfile.TemporaryDirectory() as draft:
            make(name, Path(draft, name))
            shutil.rmtree(RECORDINGS / name, ignore_errors=True)
            shutil.move(Path(draft, name), RECORDINGS)
