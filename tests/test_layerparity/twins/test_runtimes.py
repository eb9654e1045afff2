"""Compiled and exported twins. `nox -s runtimes` crosses every runtime with every preset."""

import numpy as np
import pytest
import tensorflow as tf
import torch
from support import assert_close, drawn_twin, normal, run, small, thorough_if

from conformer_spec import PRESETS
from layerparity.twins import runtimes
from layerparity.twins.search import properties_for, search
from parity_core.backends.opaque import OpaqueSide

# Between them: SAME and reflect padding, all three layouts, both norms, GLU, GELU and depthwise.
COVERED = {
    "tf.function": ["tf1-batchnorm", "speechbrain", "parakeet", "whisper"],
    "xla": ["tf1-batchnorm"],
    "savedmodel": ["speech2text"],
    "litert": ["sooftware", "thanhtvt", "speechbrain", "parakeet", "whisper"],
    "torch.export": ["sooftware", "tf1-batchnorm", "speechbrain", "parakeet", "speech2text"],
}


@pytest.mark.parametrize(
    ("runtime", "name"),
    [thorough_if(n in COVERED[r][1:-1], r, n) for r in COVERED for n in COVERED[r]],
)
def test_a_runtime_equals_the_reference(runtime, name):
    result = search(properties_for([runtime])[-1], name, examples=10, seed=0)
    assert result.ok and result.cases >= 4, result.failure


def test_a_wrong_runtime_is_caught(monkeypatch):
    def ignoring_lengths(twin, with_lengths):
        return OpaqueSide(lambda x, *lengths: run(twin, np.nan_to_num(x, posinf=0)))

    monkeypatch.setitem(runtimes.RUNTIMES, "xla", ("tf", ignoring_lengths))
    assert not search(properties_for(["xla"])[-1], "whisper", examples=10, seed=0).ok


def test_tf_function_traces_once():
    twin, traces = drawn_twin(small("thanhtvt"), "tf"), []

    @tf.function(input_signature=[tf.TensorSpec((None, None, twin.spec.features))])
    def graph(x):
        traces.append(x)
        return twin(x)[0]

    for shape in [(1, 1), (3, 10), (2, 37)]:
        x = normal(*shape, twin.spec.features)
        assert_close(graph(x).numpy(), run(twin, x)[0])
    assert len(traces) == 1


@pytest.mark.parametrize("name", PRESETS)
def test_torch_compile_has_no_graph_break(name):
    """Without code generation, which needs a C++ compiler. `nox -s runtimes` includes it."""
    torch.compiler.reset()
    twin = drawn_twin(small(name), "torch")
    compiled = torch.compile(twin, fullgraph=True, dynamic=True, backend="eager")
    for time in (40, 53):
        x, lengths = normal(2, time, twin.spec.features), np.array([time, 21])
        for arrays in ([x], [x, lengths]):
            assert_close(run(compiled, *arrays)[0], run(twin, *arrays)[0])


@pytest.mark.parametrize("name", ["tf1-batchnorm", "speech2text", "espnet"])
def test_users_can_export_with_named_dimensions(name):
    twin = drawn_twin(small(name), "torch")
    batch, time = torch.export.Dim("batch"), torch.export.Dim("time", min=16, max=5000)
    example = torch.zeros(2, 60, twin.spec.features), torch.tensor([60, 50])
    program = torch.export.export(twin, example, dynamic_shapes=({0: batch, 1: time}, {0: batch}))
    arrays = normal(3, 35, twin.spec.features), np.array([35, 20, 9])
    assert_close(run(program.module(), *arrays)[0], run(twin, *arrays)[0])


@pytest.mark.parametrize(("xla", "time"), [(False, None), (True, None), (True, 70)])
def test_gradients_flow_through_a_graph_in_inference_mode(xla, time):
    """As when a norm is frozen for fine-tuning. The graph then holds the loop over pieces."""
    twin = drawn_twin(small("tensorflowasr"), "tf")
    twin.pieces.frames = 3

    def gradients(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.reduce_sum(twin(x)[0] ** 2)
        return [tf.convert_to_tensor(g) for g in tape.gradient(loss, [x, twin.weights[0]])]

    signature = [tf.TensorSpec((None, time, twin.spec.features))]
    graph = tf.function(gradients, input_signature=signature, jit_compile=xla)
    for frames in {time or 20, 70}:
        x = tf.constant(normal(2, frames, twin.spec.features))
        for actual, expected in zip(graph(x), gradients(x), strict=True):
            assert_close(actual.numpy(), expected.numpy())
