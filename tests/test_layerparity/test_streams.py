"""A model that runs chunk by chunk, against a whole one."""

import exports
import keras
import numpy as np
import pytest
import tensorflow as tf
import torch
import torch.nn.functional as F
from torch import nn

from layerparity import Input, Lengths, Stream, assert_parity, check, compare, record

pytestmark = pytest.mark.filterwarnings("ignore")
FRAMES = Input(batch=(1, 3), time=(2, 24), features=5)
ROWS = Input(batch=(1, 3), time=(1, 40))


class Causal(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.conv = nn.Linear(5, 8), nn.Conv1d(8, 4, 3)

    def forward(self, x):
        return self.conv(F.pad(self.stem(x).transpose(1, 2), (2, 0))).transpose(1, 2)


class Steps(nn.Module):
    def __init__(self, whole, first=-2, last=None):
        super().__init__()
        self.whole, self.kept = whole, slice(first, last)

    def forward(self, chunk, held):
        frames = torch.cat([held, self.whole.stem(chunk)], 1)
        held = frames[:, self.kept]
        return self.whole.conv(frames.transpose(1, 2)).transpose(1, 2), held


def zeros(batch):
    return np.zeros((batch, 2, 8), "float32")


def summed(chunk, total):
    sums = total + chunk.cumsum(1)
    return sums, sums[:, -1:]


def cumsum(x):
    return x.cumsum(1)


def line_of(report):
    return dict(report.faults[0].port_code)[int(report.port_source.rpartition(":")[2])]


def test_a_sound_stream_is_equal_with_its_gradients():
    whole = Causal()
    report = assert_parity(whole, Stream(Steps(whole), zeros), FRAMES, gradients=True)
    assert "The port ran in up to 24 chunks, of size 1 to 16." in report.notes


def test_a_wrong_context_is_placed_with_the_line_that_carries_it():
    whole = Causal()
    report = check(whole, Stream(Steps(whole, 0, 2), zeros), FRAMES)
    assert (report.chunks, report.first_chunk, report.first_frame) == ([1, 1], 2, 1)
    assert (report.cause, report.layer, report.port_layer) == ("state", "conv", "whole.conv")
    assert "self.whole.conv(" in line_of(report)
    carried = Steps.forward.__code__.co_firstlineno + 2
    assert "a single chunk agrees" in report.evidence and f".py:{carried}" in report.evidence
    assert "1, 1; it first differs in chunk 2, at frame 1" in str(report)


def test_a_fault_that_one_chunk_has_too_is_not_blamed_on_the_state():
    whole, other = Causal(), Causal()
    other.load_state_dict(whole.state_dict())
    other.conv.bias.data += 1
    report = check(whole, Stream(Steps(other), zeros), FRAMES)
    assert (report.cause, report.layer, report.first_chunk) == ("weights", "conv", 1)
    assert "carried" not in str(report)


def test_a_keras_layer_streams_against_a_torch_module():
    class Port(keras.layers.Layer):
        def __init__(self, forgets):
            super().__init__()
            self.stem, self.conv = keras.layers.Dense(8), keras.layers.Conv1D(4, 3, name="c")
            self.forgets = forgets

        def call(self, chunk, held):
            frames = tf.concat([held, self.stem(chunk)], 1)
            return self.conv(frames), held if self.forgets else frames[:, -2:]

    whole, frames = Causal(), Input(batch=2, time=(2, 9), features=5)
    for forgets in (False, True):
        port = Port(forgets)
        port(np.ones((1, 1, 5), "float32"), zeros(1))
        port.set_weights([each.detach().numpy().T for each in whole.parameters()])
        report = check(whole, Stream(port, zeros, chunk=(1, 4)), frames, examples=0)
        assert (report.layer, report.port_layer) == (("conv", "c") if forgets else (None, None))
        assert report.ok != forgets


@pytest.mark.parametrize(
    "is_wrong",
    [
        lambda sizes: len(sizes) > 32,
        lambda sizes: sizes[0] == 16 and sizes[1:3] == [1, 1],
        lambda sizes: sizes[:2] == [1, 16],
        lambda sizes: sizes[:3] == [7, 7, 7],
        lambda sizes: len(set(sizes)) > 3,
        lambda sizes: sizes[:2] == [16, 16] and sizes[-1] < 16,
    ],
    ids=["many-steps", "prompt-then-tokens", "short-then-long", "one-size", "uneven", "short-last"],
)
def test_each_kind_of_chunking_is_tried(is_wrong):
    def step(chunk, state):
        sizes = [*state[1], chunk.shape[1]]
        sums, total = summed(chunk, state[0])
        return sums + is_wrong(sizes), (total, sizes)

    report = check(cumsum, Stream(step, (0.0, [])), ROWS)
    assert report.verdict == "different"
    assert is_wrong(report.chunks) and sum(report.chunks) == report.shape["time"]


@pytest.mark.parametrize(("chunk", "sizes"), [(4, {4}), (range(4, 13, 4), {4, 8, 12})])
def test_a_step_gets_only_the_sizes_that_it_takes(chunk, sizes):
    seen = set()

    def step(x, total):
        seen.add(x.shape[1])
        return summed(x, total)

    report = assert_parity(cumsum, Stream(step, 0.0, chunk, short_last=False), ROWS)
    assert seen == sizes and report.sizes["time"] == (4, 40)
    assert_parity(cumsum, Stream(step, 0.0, chunk), ROWS)
    assert seen > {1, 2, 3}


def test_inputs_that_fit_in_one_chunk_prove_nothing():
    report = check(cumsum, Stream(lambda x, s: (cumsum(x), s), chunk=40), ROWS)
    assert report.verdict == "could not run" and "longer than one chunk" in report.finding


def test_every_run_starts_from_a_fresh_state():
    class Cache:
        total = 0.0

    def step(chunk, state):
        cache, count = state
        count += 1  # In place.
        sums, cache.total = summed(chunk, cache.total)
        chunk[:] = 0
        return sums, state

    first = Cache(), np.zeros(1)
    assert_parity(cumsum, Stream(step, first), ROWS)
    assert (first[0].total, first[1]) == (0.0, 0)


def test_a_step_may_return_the_same_buffer_each_time():
    buffer = torch.zeros(2, 1)
    stream = Stream(lambda chunk, state: (buffer.copy_(chunk.tanh()), state), chunk=1)
    assert_parity(torch.tanh, stream, Input(batch=2, time=(1, 9)))


def ahead(x):
    return x[:, :-1] - 2 * x[:, 1:]


def padded_ahead(x):
    return ahead(np.pad(x, [(0, 0), (0, 1)]))


def late(chunk, last):
    frames = chunk if last is None else np.concatenate([last, chunk], 1)
    return ahead(frames), frames[:, -1:]


def start(batch):
    return np.zeros((batch, 1), "float32")


def alone(chunk):
    return ahead(chunk)


@pytest.mark.parametrize(
    ("whole", "step", "settings", "without"),
    [
        (ahead, alone, {"lookahead": 1}, {}),
        (padded_ahead, alone, {"lookahead": 1, "flush": 1}, {"lookahead": 1}),
        (padded_ahead, late, {"flush": lambda last: last}, {}),
        (ahead, late, {"state": start, "delay": 1}, {"state": start}),
        (lambda x: x[:, ::2], lambda x: x[:, ::2], {"chunk": range(2, 9, 2)}, {}),
    ],
    ids=["look-ahead", "silence", "flush", "delay", "subsampled"],
)
def test_outputs_that_are_late_or_fewer(whole, step, settings, without):
    rows = Input(batch=(1, 3), time=(2, 20))
    assert_parity(whole, Stream(step, **settings), rows)
    assert check(whole, Stream(step, **without), rows).verdict == "different"


def test_a_missing_flush_is_named():
    report = check(padded_ahead, Stream(late), Input(batch=2, time=(2, 20)))
    assert "flush" in report.fix and report.first_frame == 1


def test_other_axes_and_other_inputs():
    x, gains = Input(steps=(1, 20), batch=(1, 3)), Input(batch=(1, 3))

    def step(chunk, gains, total):
        return summed(chunk.T * gains[:, None], total)

    stream = Stream(step, lambda batch: np.zeros((batch, 1), "f"), axis="steps", output_axis=1)
    assert_parity(lambda x, gains: cumsum(x.T * gains[:, None]), stream, x, gains)
    samples = np.arange(12, dtype="float32").reshape(2, 6)
    assert compare(cumsum, Stream(summed, 0.0, axis=1), samples)
    assert compare(cumsum, Stream(cumsum, axis=1), samples).chunks == [1] * 6


def test_a_mask_is_cut_with_its_frames_and_keywords_reach_the_step():
    def whole(*, x, mask):
        return cumsum(x * mask).astype("float32")

    def named(x, mask, total):
        sums, total = summed(x * mask, total)
        return sums.astype("float32"), total

    inputs = ROWS.keyword("x"), Lengths(side="both").as_mask().keyword("mask")
    for step in (named, lambda chunk, real, total: named(chunk, real, total)):
        assert_parity(whole, Stream(step, 0.0), *inputs)


@pytest.mark.thorough
def test_a_stateful_keras_lstm():
    def model(*stateful):
        each = zip("ab", stateful, strict=True)
        lstms = [keras.layers.LSTM(3, return_sequences=True, stateful=s, name=n) for n, s in each]
        return keras.Sequential([keras.Input(batch_shape=(2, None, 5)), *lstms])

    whole, sound, forgetful = model(False, False), model(True, True), model(True, False)
    for port in (sound, forgetful):
        port.set_weights(whole.get_weights())
    frames = Input(batch=2, time=(1, 6), features=5)
    assert_parity(whole, Stream(sound, chunk=(1, 3)), frames, examples=0)
    assert not np.any(sound.layers[0].states[0].numpy())
    report = check(whole, Stream(forgetful, chunk=(1, 3)), frames, examples=0)
    assert (report.cause, report.layer, report.port_layer) == ("state", "b", "b")


def test_a_module_that_keeps_its_state_inside():
    class Running(nn.Module):
        total = 0.0

        def forward(self, chunk):
            sums, self.total = summed(chunk, self.total)
            return sums

    assert_parity(cumsum, Stream(Running()), ROWS)


def test_a_recurrent_module_is_a_step_as_it_is():
    lstm = nn.LSTM(5, 3, batch_first=True)
    assert_parity(lambda x: lstm(x)[0], Stream(lstm), FRAMES, examples=0)


def onnx_step(step, folder, free):
    axes = {"chunk": {0: "batch"} | ({1: "time"} if free else {}), "held": {0: "batch"}}
    example = torch.ones(2, 4, 5), torch.ones(2, 2, 8)
    path, names = folder / "step.onnx", ["chunk", "held"]
    torch.onnx.export(step, example, path, input_names=names, dynamic_axes=axes, dynamo=False)
    return path


@pytest.mark.parametrize("chunk", [(1, 16), 4])
def test_an_onnx_step_with_its_state_as_inputs(chunk, tmp_path):
    whole, is_free = Causal(), chunk != 4
    path = onnx_step(Steps(whole), tmp_path, is_free)
    assert_parity(whole, Stream(path, zeros, chunk), FRAMES)
    with pytest.raises(ValueError, match="give it in the Stream's state"):
        check(whole, Stream(path, chunk=chunk), FRAMES)
    path = onnx_step(Steps(whole, 0, 2), tmp_path, is_free)
    report = check(whole, Stream(path, zeros, chunk), FRAMES)
    assert (report.cause, report.layer, report.first_chunk) == ("state", "conv", 2)
    assert report.port_layer.endswith("conv/Conv")


class Positional(keras.Model):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def call(self, x, total):
        return self.inner([x, total])


@pytest.mark.thorough
@pytest.mark.parametrize("export", [exports.litert, exports.saved_model, exports.keras_file])
def test_a_keras_file_as_a_step(export, tmp_path):
    x, total = keras.Input((None, 5), name="x"), keras.Input((1, 5), name="total")
    sums = total + keras.ops.cumsum(x, 1)
    model = keras.Model([x, total], [sums, sums[:, -1:]])
    if export is not exports.keras_file:
        model = Positional(model)
    path = export(model, tmp_path, np.ones((2, 3, 5), "f"), np.ones((2, 1, 5), "f"))
    assert_parity(cumsum, Stream(path, lambda batch: np.zeros((batch, 1, 5))), FRAMES, examples=0)
    assert not check(cumsum, Stream(path, lambda batch: np.ones((batch, 1, 5))), FRAMES)


def test_both_sides_may_be_streams():
    whole = Causal()
    sound, faulty = Steps(whole), Steps(whole, 0, 2)
    assert_parity(Stream(sound, zeros, 4), Stream(sound, zeros), FRAMES, examples=0)
    report = check(Stream(faulty, zeros, 4), Stream(sound, zeros), FRAMES)
    assert "the reference first gives" in report.evidence
    assert "The reference's are 4, 1." in str(report.notes)
    report = check(Stream(sound, zeros), Stream(faulty, zeros), FRAMES)
    assert report.verdict == "different" and "A single chunk agrees" in str(report.notes)


def test_against_a_recording_and_as_one(tmp_path):
    whole, frames = Causal(), Input(batch=2, time=(2, 6), features=5)
    sound, faulty = Stream(Steps(whole), zeros), Stream(Steps(whole, 0, 2), zeros)
    path = record(whole, frames, to=tmp_path / "whole.safetensors", examples=0)
    assert_parity(path, sound)
    report = check(path, faulty)
    assert (report.cause, report.layer, report.port_layer) == ("state", "conv", "whole.conv")
    assert_parity(record(sound, frames, to=path, examples=0), whole)
    assert not check(record(faulty, frames, to=path, examples=0), whole)


def test_a_step_that_raises_late_is_told_with_its_chunk():
    def step(chunk, state):
        sums, total = summed(chunk, state[0])
        return sums * [1, 1, 1, 1][state[1]], (total, state[1] + 1)

    report = check(cumsum, Stream(step, (0.0, 0)), ROWS)
    assert report.verdict == "different" and "in chunk 5 of 5, IndexError" in report.finding


@pytest.mark.parametrize(
    ("step", "remedy"),
    [
        (lambda chunk, state: chunk, r"have it return (output, state)"),
        (lambda chunk, state: (chunk.sum(1), state), "or set output_axis"),
    ],
)
def test_a_step_that_returns_something_else_gets_the_remedy(step, remedy):
    report = check(cumsum, Stream(step, 0.0), ROWS)
    assert report.verdict == "could not run" and remedy in report.finding


@pytest.mark.parametrize(
    "settings",
    [{"chunk": 0}, {"chunk": (4, 2)}, {"chunk": 1.5}, {"lookahead": -1}, {"axis": "frames"}],
    ids=str,
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        check(cumsum, Stream(summed, 0.0, **settings), ROWS)
