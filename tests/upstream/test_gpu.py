"""The torch twin and the checker on a CUDA device. Nothing here needs TensorFlow."""

import copy
import logging

import numpy as np
import pytest
import torch
from support import RECORDINGS, assert_close, drawn_twin, recorded, recording, small
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import layerparity
from conformer_spec import PRESETS, preset
from impl_torch.tuning import GPU_PIECE_FACTOR
from layerparity import Input, Lengths, assert_parity, check, record
from weight_transfer import transfer

FRAMES = Input(batch=(1, 3), time=(8, 70), features=64)


class Encoder(nn.Module):
    """It has each kind of layer that a GPU may run in TF32."""

    def __init__(self):
        super().__init__()
        self.conv, self.batch_norm = nn.Conv1d(64, 128, 3, padding=1), nn.BatchNorm1d(128)
        self.recurrent = nn.LSTM(128, 128, batch_first=True)
        self.attention = nn.MultiheadAttention(128, 4, batch_first=True)
        self.norm, self.dropout = nn.LayerNorm(128), nn.Dropout(0.1)

    def forward(self, x):
        x = self.batch_norm(self.conv(x.transpose(1, 2))).transpose(1, 2)
        x = self.recurrent(x)[0]
        return self.norm(x + self.dropout(self.attention(x, x, x)[0]))


class Packed(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.recurrent = kind(64, 32, 2, batch_first=True, dropout=0.2, bidirectional=True)

    def forward(self, x, lengths):
        self.recurrent.flatten_parameters()
        packed = pack_padded_sequence(x, lengths.cpu(), batch_first=True, enforce_sorted=False)
        return pad_packed_sequence(self.recurrent(packed)[0], True, total_length=x.shape[1])[0]


@pytest.fixture(autouse=True)
def seeded_and_with_no_hidden_bug(caplog):
    """In place of conftest.py, which imports TensorFlow."""
    torch.manual_seed(0)
    torch.set_num_threads(2)
    yield
    crashes = [each for each in caplog.get_records("call") if each.levelno >= logging.ERROR]
    assert not crashes, logging.Formatter().format(crashes[0])


@pytest.fixture
def pair():
    on_cpu = Encoder().eval()
    return on_cpu, copy.deepcopy(on_cpu).cuda()


# It takes TensorFlow to read one of its own checkpoints.
READABLE = [x.name for x in sorted(RECORDINGS.iterdir()) if x.is_dir() and not [*x.glob("*.index")]]


@pytest.mark.parametrize("name", READABLE)
def test_the_twin_matches_each_toolkit(name):
    path, toolkit, options = recording(name)
    twin = layerparity.load(path, "torch", preset=toolkit, **options).cuda()
    io, outputs = recorded(name)
    for time, expected in outputs.items():
        with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            assert_close(twin(torch.tensor(io["x"][:, :time]).cuda())[0].cpu().numpy(), expected)


@pytest.mark.parametrize("name", PRESETS)
def test_the_twin_is_equal_on_both_devices(name):
    spec = small(name)
    on_cpu = drawn_twin(spec, "torch").eval()
    frames = Input(batch=(1, 3), time=(40, 90), features=spec.features)
    assert_parity(on_cpu, copy.deepcopy(on_cpu).cuda(), frames, Lengths(), gradients=True)


@pytest.mark.parametrize("name", PRESETS)
def test_a_long_input_runs_in_pieces(name):
    spec = preset(name, features=80)
    twin = drawn_twin(spec, "torch").cuda()
    time = int(1.5 * GPU_PIECE_FACTOR * twin.pieces.time)
    x, lengths = torch.randn(2, time, 80, device="cuda"), [time, time // 3]
    assert twin.pieces.suit(twin, x)
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        pieces, counts = twin(x, lengths)
        twin.pieces.time = 2 * time
        whole, expected_counts = twin.double()(x.double(), lengths)
    assert torch.equal(counts, expected_counts)
    assert_close(pieces.cpu().numpy(), whole.cpu().numpy())


@pytest.mark.parametrize(
    "options", [{}, {"gradients": True}, {"gradients": True, "training": True}]
)
@pytest.mark.parametrize("order", [1, -1], ids=["port", "reference"])
def test_either_side_may_be_on_the_gpu(pair, order, options):
    assert_parity(*pair[::order], FRAMES, **options)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_cudnn_gives_gradients_in_either_mode(kind, training):
    on_cpu = Packed(kind).eval()
    on_gpu = copy.deepcopy(on_cpu).cuda()
    assert_parity(on_gpu, on_cpu, FRAMES, Lengths(), gradients=True, training=training)


def test_a_wrong_gradient_behind_cudnn_is_caught(pair):
    pair[1].conv.register_forward_hook(lambda layer, x, y: y + 0.01 * (y - y.detach()))
    assert_parity(*pair, FRAMES)
    assert check(*pair, FRAMES, gradients=True).verdict == "different"


def test_tf32_is_off_for_the_check_and_on_again_after_it(pair):
    torch.set_float32_matmul_precision("high")
    try:
        assert check(*pair, FRAMES).resolution < 1e-4  # TF32 rounds to 5e-4.
        assert torch.get_float32_matmul_precision() == "high"
        assert torch.backends.cudnn.allow_tf32
    finally:
        torch.set_float32_matmul_precision("highest")


def test_a_model_may_switch_cudnn_off(pair):
    pair[1].recurrent.forward = torch.backends.cudnn.flags(enabled=False)(pair[1].recurrent.forward)
    assert_parity(*pair, FRAMES)
    assert torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize("order", [1, -1], ids=["port", "reference"])
def test_a_fault_is_placed(pair, order):
    pair[1].norm.eps = 1e-3
    report = check(*pair[::order], FRAMES)
    assert (report.layer, report.cause) == ("norm", "norm-epsilon")


def test_another_dropout_rate_is_caught_and_the_generator_is_left_alone(pair):
    pair[1].dropout.p, before = 0.2, torch.cuda.get_rng_state()
    assert check(*pair, FRAMES, training=True).cause == "dropout"
    assert torch.equal(torch.cuda.get_rng_state(), before)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_passes_and_a_fault_in_it_does_not(pair, dtype):
    on_cpu, on_gpu = pair[0], pair[1].to(dtype)
    assert_parity(on_cpu, on_gpu, FRAMES)
    on_gpu.conv.padding_mode = "reflect"
    assert check(on_cpu, on_gpu, FRAMES).verdict == "different"


def test_a_recording_from_the_gpu_serves_on_the_cpu(pair, tmp_path):
    record(pair[1], FRAMES, to=tmp_path / "golden.safetensors")
    assert_parity(tmp_path / "golden.safetensors", pair[0])


def test_transfer_fills_a_module_on_the_gpu(pair):
    target = Encoder().cuda().eval()
    transfer(pair[0], target, example=FRAMES)
    for name, weight in target.state_dict().items():
        assert weight.is_cuda
        np.testing.assert_array_equal(weight.cpu(), pair[0].state_dict()[name])
