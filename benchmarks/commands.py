"""Whole commands, from the start of the process to its end."""

import json
import math
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measuring import medians, python, seconds, show
from conformer_spec import preset
from weight_transfer.toolkits import upstream_keys

layerparity = partial(python, "-m", "layerparity")


def write_like_parakeet(path, unrelated):
    """Its front end beside `unrelated` tensors of 3.4 MB. The data is a hole in the file."""
    spec = preset("parakeet")
    naming, keys = upstream_keys(spec)
    axes = naming.stored_axes(spec)
    shapes = {
        f"encoder.subsampling.{keys[name]}": [shape[axis] for axis in axes[name]]
        for name, shape in spec.weight_shapes().items()
    }
    shapes |= {f"encoder.layers.{index}.weight": [850, 1000] for index in range(unrelated)}
    header, end = {}, 0
    for key, shape in shapes.items():
        start, end = end, end + 4 * math.prod(shape)
        header[key] = {"dtype": "F32", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(file.tell() + end)


def main():
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, "weights.safetensors"), Path(folder, "out.safetensors")
        for unrelated in (700, 7000):
            write_like_parakeet(source, unrelated)
            options = ("--preset=parakeet", "--features=80", "--no-verify", "--force")
            convert = ("convert", source, out, *options)
            for arguments in (("inspect", source), convert):
                (taken,) = medians(partial(layerparity, *arguments), repeats=5, warm_ups=1)
                measure = f"{arguments[0]}, {source.stat().st_size / 1e9:.1f} GB of safetensors"
                figure = f"{taken:.2f} s, {layerparity(*arguments):.0f} MB"
                show(measure, figure, "under 1.5 s and 200 MB")

    bare = partial(python, "-c", "import torch, tensorflow")
    imported, checked = medians(
        bare, partial(layerparity, "check", "sooftware"), repeats=3, warm_ups=1
    )
    figure = f"{checked / imported:.2f}x a bare import ({checked:.1f} s against {imported:.1f})"
    show("check sooftware", figure, "at most 2x")
    show("check, every preset", f"{seconds(partial(layerparity, 'check')):.0f} s", "under 60 s")


if __name__ == "__main__":
    main()
