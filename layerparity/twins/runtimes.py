"""The ways in which a twin is compiled or exported, each as a side."""

import io
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

from layerparity.twins.building import Framework
from parity_core.backends import side_for
from parity_core.backends.opaque import OpaqueSide
from parity_core.side import Side

# (twin, whether it takes lengths) -> the deployed twin
Deploy = Callable[[Any, bool], Side]


def tf_function(twin: Any, with_lengths: bool = True, xla: bool = False) -> Any:
    """One trace for any batch and time."""
    import tensorflow as tf

    def outputs(x: tf.Tensor, lengths: tf.Tensor | None = None) -> dict[str, tf.Tensor]:
        return dict(zip(("outputs", "out_lengths"), twin(x, lengths=lengths), strict=True))

    signature = [
        tf.TensorSpec((None, None, twin.spec.features), twin.compute_dtype, "x"),
        tf.TensorSpec((None,), tf.int32, "lengths"),
    ]
    return tf.function(
        outputs, input_signature=signature[: 1 + with_lengths], jit_compile=xla, autograph=False
    )


def write_saved_model(twin: Any, path: Path, with_lengths: bool = True) -> None:
    from parity_core.backends.exported.saved_model import save

    save(tf_function(twin, with_lengths), [variable.value for variable in twin.variables], path)


def write_litert(twin: Any, path: Path, with_lengths: bool = True) -> None:
    import tensorflow as tf

    if twin.compute_dtype != "float32":
        raise ValueError(f"LiteRT has no {twin.compute_dtype} convolution; choose another format")
    # Beside the file, so that it goes with a dropped draft.
    with tempfile.TemporaryDirectory(dir=path.parent) as folder, redirect_stdout(io.StringIO()):
        write_saved_model(twin, Path(folder), with_lengths)
        path.write_bytes(tf.lite.TFLiteConverter.from_saved_model(folder).convert())


def write_exported(twin: Any, path: Path, with_lengths: bool = True) -> None:
    import torch

    from parity_core.backends.exported.exported_program import save_for_all_sizes

    spec, dtype = twin.spec, next(twin.parameters()).dtype
    time = spec.min_length + 8 * spec.factor
    example = (torch.zeros((2, time, spec.features), dtype=dtype), torch.full((2,), time))
    free = torch.export.Dim.DYNAMIC
    shapes = ({0: free, 1: free}, {0: free})
    count = 1 + with_lengths
    with torch.no_grad():
        program = torch.export.export(twin, example[:count], dynamic_shapes=shapes[:count])
    conditions = [
        f"L['x'].size()[1] >= {spec.min_length}",
        "L['lengths'].size()[0] == L['x'].size()[0]",
    ]
    save_for_all_sizes(program, conditions[:count], path)


def _in_graph(twin: Any, with_lengths: bool, xla: bool = False) -> Side:
    return side_for(tf_function(twin, with_lengths, xla).get_concrete_function())


def _compiled(twin: Any, with_lengths: bool) -> Side:
    from parity_core.backends.pytorch.compiling import compiled

    return OpaqueSide(compiled(twin))


def _through_file(write: Callable[[Any, Path, bool], None], name: str) -> Deploy:
    def deploy(twin: Any, with_lengths: bool) -> Side:
        with tempfile.TemporaryDirectory() as folder:
            write(twin, Path(folder, name), with_lengths)
            return side_for(Path(folder, name))

    return deploy


# Name -> (whose twin it takes, how to deploy that twin with or without lengths).
RUNTIMES: dict[str, tuple[Framework, Deploy]] = {
    "tf.function": ("tf", _in_graph),
    "xla": ("tf", partial(_in_graph, xla=True)),
    "savedmodel": ("tf", _through_file(write_saved_model, "model")),
    "litert": ("tf", _through_file(write_litert, "model.tflite")),
    "torch.compile": ("torch", _compiled),
    "torch.export": ("torch", _through_file(write_exported, "model.pt2")),
}
HALF_PRECISIONS = ("float16", "bfloat16")
RUNTIME_NAMES = ("eager", *RUNTIMES, *HALF_PRECISIONS)
