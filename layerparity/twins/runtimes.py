"""The ways in which a twin is compiled or exported, each as a function on arrays."""

import errno
import io
import os
import tempfile
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, cast

import numpy as np

from layerparity.twins.building import Framework
from parity_core.arrays import Array
from parity_core.backends import side_for
from parity_core.backends.loaded import to_numpy

# (x,) or (x, lengths) -> (outputs, lengths)
Deployed = Callable[..., tuple[Array, Array]]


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
    import tensorflow as tf

    # Only variables and a graph, so that loading needs neither Keras nor this package.
    module = tf.Module()
    module.weights = [variable.value for variable in twin.variables]
    module.serve = tf_function(twin, with_lengths)
    try:
        tf.saved_model.save(module, str(path), signatures=module.serve)
    except (tf.errors.ResourceExhaustedError, tf.errors.OutOfRangeError) as error:
        # Its names for a full disk and for a file over the size limit.
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from error


def open_saved_model(path: Path) -> Deployed:
    import tensorflow as tf

    loaded = tf.saved_model.load(str(path))
    return _on_arrays(lambda *inputs: loaded.serve(*inputs))


def write_litert(twin: Any, path: Path, with_lengths: bool = True) -> None:
    import tensorflow as tf

    if twin.compute_dtype != "float32":
        raise ValueError(f"LiteRT has no {twin.compute_dtype} convolution; choose another format")
    # Beside the file, so that it goes with a dropped draft.
    with tempfile.TemporaryDirectory(dir=path.parent) as folder, redirect_stdout(io.StringIO()):
        write_saved_model(twin, Path(folder), with_lengths)
        path.write_bytes(tf.lite.TFLiteConverter.from_saved_model(folder).convert())


def open_litert(path: Path) -> Deployed:
    import tensorflow as tf

    # It warns that a separate package is to replace it.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        runner = tf.lite.Interpreter(model_content=path.read_bytes()).get_signature_runner()
    return _on_arrays(lambda *inputs: runner(**dict(zip(("x", "lengths"), inputs, strict=False))))


def write_exported(twin: Any, path: Path, with_lengths: bool = True) -> None:
    import torch

    spec, dtype = twin.spec, next(twin.parameters()).dtype
    time = spec.min_length + 8 * spec.factor
    example = (torch.zeros((2, time, spec.features), dtype=dtype), torch.full((2,), time))
    free = torch.export.Dim.DYNAMIC
    shapes = ({0: free, 1: free}, {0: free})
    count = 1 + with_lengths
    with torch.no_grad():
        program = torch.export.export(twin, example[:count], dynamic_shapes=shapes[:count])
    # Export assumes that no size is 1 wherever it works out strides, and would refuse an input
    # that gives one frame. The graph is right there too, so only the true conditions are kept.
    for size, allowed in program.range_constraints.items():
        program.range_constraints[size] = type(allowed)(1, allowed.upper)
    program._guards_code = [
        f"L['x'].size()[1] >= {spec.min_length}",
        "L['lengths'].size()[0] == L['x'].size()[0]",
    ][:count]
    torch.export.save(program, written := io.BytesIO())  # It aborts if a write to disk fails.
    path.write_bytes(written.getbuffer())


def open_exported(path: Path) -> Deployed:
    import torch

    return _in_torch(torch.export.load(path).module())


def _on_arrays(function: Callable[..., Any]) -> Deployed:
    def run(x: Array, *lengths: Array) -> tuple[Array, Array]:
        result = function(x, *(array.astype(np.int32) for array in lengths))
        return to_numpy(result["outputs"]), to_numpy(result["out_lengths"])

    return run


def eagerly(twin: Any) -> Deployed:
    return lambda *arrays: cast(
        tuple[Array, Array], tuple(side_for(twin).run([*map(to_numpy, arrays)]).values())
    )


def _in_torch(module: Callable[..., Any]) -> Deployed:
    import torch

    def run(*arrays: Array) -> tuple[Array, Array]:
        with torch.no_grad():
            outputs, lengths = module(*map(torch.tensor, arrays))
        return to_numpy(outputs), to_numpy(lengths)

    return run


def require_compiler() -> None:
    from torch._inductor.cpp_builder import get_cpp_compiler
    from torch._inductor.exc import InvalidCxxCompiler

    try:
        get_cpp_compiler()
    except InvalidCxxCompiler:
        raise ValueError("torch.compile needs a C++ compiler; install g++, or set CXX") from None


def _compiled(twin: Any, with_lengths: bool) -> Deployed:
    import torch

    # All twins share one forward, and torch refuses to compile a function more than a few times.
    torch.compiler.reset()
    compiled = _in_torch(torch.compile(twin, fullgraph=True, dynamic=True))
    # Each mix of sizes that are 1 is a compilation of its own.
    return torch._dynamo.config.patch(recompile_limit=64)(compiled)


def _through_file(
    write: Callable[[Any, Path, bool], None], read: Callable[[Path], Deployed], name: str
) -> Callable[[Any, bool], Deployed]:
    def deploy(twin: Any, with_lengths: bool) -> Deployed:
        with tempfile.TemporaryDirectory() as folder:
            write(twin, Path(folder, name), with_lengths)
            return read(Path(folder, name))

    return deploy


# Name -> (whose twin it takes, how to deploy that twin with or without lengths).
RUNTIMES: dict[str, tuple[Framework, Callable[[Any, bool], Deployed]]] = {
    "tf.function": ("tf", lambda twin, lengths: _on_arrays(tf_function(twin, lengths))),
    "xla": ("tf", lambda twin, lengths: _on_arrays(tf_function(twin, lengths, xla=True))),
    "savedmodel": ("tf", _through_file(write_saved_model, open_saved_model, "model")),
    "litert": ("tf", _through_file(write_litert, open_litert, "model.tflite")),
    "torch.compile": ("torch", _compiled),
    "torch.export": ("torch", _through_file(write_exported, open_exported, "model.pt2")),
}
HALF_PRECISIONS = ("float16", "bfloat16")
RUNTIME_NAMES = ("eager", *RUNTIMES, *HALF_PRECISIONS)
