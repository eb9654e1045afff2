"""For each rule, torch code that uses it. `x` is (batch, 4, time), and `w` holds weights."""

import math

import torch
from torch import nn
from torch.nn import functional as F


def image(x):
    return x[..., None] * torch.arange(1, 6)


def volume(x):
    return image(x)[:, :, None] + torch.arange(3)[:, None, None]


def whole(x):
    return (x * 3).long()


def methods(x, names, *args):
    return [getattr(x, name)(*args) for name in names.split()]


def functions(module, names, *args):
    return [getattr(module, name)(*args) for name in names.split()]


def written_into(x, w):
    a, b, c = x.clone(), x.clone(), x.clone()
    a[:, 1:, ::2] = 5.0
    b[b > 0] = 0.5
    c[:, 0] += x[:, 1]
    return a, b, c, x.clone().copy_(x[:1]), x.clone().fill_(2) * x, x.clone().zero_() + x


def of_sizes(x, w):
    time = x.size(-1)
    longest = int((whole(x).abs() * 0 + time).max().item())
    halves = x[..., : math.ceil(time / 2)], x[..., : max(time - 2, 1)], x[..., -(time // 2) :]
    return x / math.sqrt(time), x * time, torch.arange(longest) + x, x / x.numel(), *halves


# fmt: off
OPERATIONS = {
    "smooth": lambda x, w: methods(
        x, "abs cos cosh erf exp expm1 sigmoid sin sinh square tanh atan neg detach"),
    "positive": lambda x, w: methods(
        x.sigmoid(), "log log10 log1p log2 reciprocal rsqrt sqrt tan"),
    "steps": lambda x, w: methods(x * 3, "ceil floor round trunc sign isnan isinf isfinite"),
    "binary": lambda x, w: methods(
        x, "maximum minimum logaddexp atan2 true_divide add sub mul div max min", x.flip(1)),
    "operators": lambda x, w: (1 - x, 2 / x, x**2, 2**x, x.add(x, alpha=3), x + w.vector[:, None],
        x.mT + x.mT.flip(1), x * whole(x), (x > 0) * (x < 1), (x > 0) + (x < -1)),
    "integers": lambda x, w: (whole(x) // 2, whole(x) % 3, whole(x) >> 1, whole(x) << 2,
        whole(x).floor_divide(3), whole(x) / 2, whole(x).div(2, rounding_mode="trunc"),
        whole(x).div(2, rounding_mode="floor")),
    "masks": lambda x, w: [*methods(x, "eq ne lt le gt ge", x.flip(2)), whole(x) > 0.5, *methods(
        x > 0, "logical_and bitwise_and logical_or bitwise_or logical_xor", x < 1),
        (x > 0) & (x < 1), (x > 0) | (x < -1), (x > 0) ^ (x > 1), ~(x > 0), (x > 0).logical_not()],
    "bounds": lambda x, w: (x.clamp(-1, 1), x.clip(min=0), x.clamp(max=0), x.clamp_min(0.2),
        x.clamp_max(0.2), torch.where(x > 0, x, 2.0), x.where(x > 0, x * 2),
        torch.where(x > 0, 1, 2), x.mT.masked_fill(x.mT[:, :, :1] > 0, -math.inf).exp()),
    "reductions": lambda x, w: [
        *methods(x.mT, "sum mean prod amax amin argmax argmin logsumexp", 1),
        *methods(x > 0, "all any sum", 1), x.sum(), x.mean((0, 2), keepdim=True), x.max(),
        *x.max(1), *x.min(-1, keepdim=True)],
    "spreads": lambda x, w: (x.var(-1), x.std(1, unbiased=False, keepdim=True), x.norm(dim=1),
        torch.linalg.norm(x, 1, -1), torch.linalg.vector_norm(x, dim=2), F.normalize(x),
        F.normalize(x, 1, -1)),
    "along": lambda x, w: [*methods(x.mT, "softmax log_softmax cumsum cumprod", 1),
        *x.topk(2, 1), *x.topk(2, largest=False)],
    "products": lambda x, w: (x.mT @ w.matrix, x.mT @ w.vector, x.bmm(x.mT), x[0].mT.mm(w.matrix),
        torch.addmm(w.vector, x[0].T, w.matrix), torch.baddbmm(x[..., :1], x, x.mT, alpha=2),
        torch.outer(x[0, 0], w.vector), torch.einsum("btc,cd->bdt", x.mT, w.matrix)),
    "making": lambda x, w: [each + x for each in (*functions(torch, "zeros ones", x.shape),
        *functions(torch, "zeros_like ones_like", x), *methods(x, "new_zeros new_ones", 4, 1),
        torch.empty(4, 1).fill_(1), torch.empty_like(x).zero_(), x.new_empty(1).fill_(3),
        torch.full((4, 1), 2.5), torch.full_like(x, 3), x.new_full((1,), x.size(2)),
        torch.tensor([[1], [2], [3], [4]]), x.new_tensor(2.0), torch.as_tensor(x.size(0)),
        torch.scalar_tensor(2), torch.arange(0, x.size(2) / 2, 0.5),
        torch.linspace(0, 1, x.size(2)),
        torch.eye(4, x.size(2)), torch.hann_window(4)[:, None],
        *torch.meshgrid(torch.arange(4), torch.arange(x.size(2)), indexing="ij"))],
    "casts": lambda x, w: (x.to(torch.int32), x.type(torch.long), whole(x).type_as(x), x.int(),
        whole(x).float(), x.double().float(), whole(x).bool(), x.mT.contiguous(),
        F.one_hot(whole(x).abs() % 3, 3)),
    "axes": lambda x, w: (x.permute(2, 0, 1), x.transpose(0, 1), x.swapaxes(0, 2), x[0].t(),
        x.movedim(0, -1), x.unsqueeze(1).squeeze(1), x[:, :1].squeeze(1), x.unsqueeze(-1).mT),
    "reshapes": lambda x, w: (x.view(x.size(0), 2, -1), x.mT.reshape(-1, 2), x.mT.flatten(1),
        image(x).permute(0, 3, 1, 2).flatten(2), x.flatten(0, 1), x.unflatten(1, (2, -1)),
        x.flatten().view_as(x), x.reshape_as(x.mT)),
    "repeats": lambda x, w: (x[:, :1].expand(-1, 3, -1),
        w.vector.broadcast_to(x.size(0), 4) + x[..., 0],
        x.mT[:, :1].expand_as(x.mT), x.repeat(2, 1, 1, 2), x.tile(2), x.repeat_interleave(2, 2)),
    "joins": lambda x, w: [*functions(torch, "cat concat concatenate stack", [x.mT, x.mT * 2], 1),
        torch.cat([x[:, :1, None], x[:, :, None]], 1), *x.chunk(2, 1), *x.chunk(2, 2),
        *x.split([1, 3], 1), *x.split(3, 1), *x.unbind(1)],
    "picks": lambda x, w: (x[:, 1], x[None, ..., 1:-1, None], x.mT[:, ::2, [0, 3]],
        x.narrow(2, 1, 2),
        x.select(1, -1), x.index_select(1, torch.tensor([3, 0])), w.matrix[whole(x).abs() % 4],
        x[torch.arange(x.size(0)), whole(x)[:, 0, 0] % 4], x.gather(1, whole(x) % 4),
        torch.ops.aten.index(x, [None, torch.tensor([1, 0])])),
    "moves": lambda x, w: (x.flip([0, 2]), x.roll((1, -2), (1, 2)), x.tril(), x.triu(1),
        (x > 0).triu(), x.unfold(2, 3, 2), x.unfold(1, 2, 1)),
    "pads": lambda x, w: [F.pad(x.mT, (1, 0, 0, 2), value=3), F.pad(x, (-1, 2)), *(
        F.pad(x, (2, 1), mode) for mode in ("reflect", "replicate", "circular"))],
    "writes": written_into,
    "sizes": of_sizes,
    "activations": lambda x, w: [*functions(F, """relu relu6 silu selu softsign mish hardswish
        hardsigmoid logsigmoid gelu leaky_relu elu softplus hardtanh""", x * 3), F.softplus(x, 2),
        F.gelu(x, approximate="tanh"), F.prelu(x, w.vector), F.glu(x, 1)],
    "dropouts": lambda x, w: (F.dropout(x, 0.2, w.training), F.dropout1d(x, 0.2, w.training),
        F.dropout2d(image(x), 0.2, w.training), F.dropout3d(volume(x), 0.2, w.training)),
    "layers": lambda x, w: (F.linear(x.mT, w.matrix, w.vector),
        F.embedding(whole(x) % 4, w.matrix, 1),
        F.layer_norm(x.mT, (4,), w.vector), F.rms_norm(x.mT, (4,)), F.group_norm(x, 2, w.vector),
        F.batch_norm(x, w.vector.detach(), w.vector.detach().exp()),
        F.batch_norm(x, None, None, training=True),
        torch._weight_norm(w.matrix, w.vector[:, None], 0) @ x),
    "convolutions": lambda x, w: (F.conv1d(x, w.kernel, w.vector, 2, 1),
        F.conv1d(x, w.kernel[:, :2], groups=2),
        F.conv1d(x, w.kernel[:, :1], padding="same", dilation=2, groups=4),
        F.conv2d(image(x), w.kernel[..., None], padding=(1, 0)),
        F.conv3d(volume(x), w.kernel[..., None, None])),
    "pools": lambda x, w: (F.max_pool1d(x, 3, 2, 1), F.max_pool2d(image(x), 2, ceil_mode=True),
        F.max_pool3d(volume(x), 2), F.avg_pool1d(x, 3, 1, 1), F.avg_pool3d(volume(x), 2),
        F.avg_pool2d(image(x), 3, 2, 1, count_include_pad=False), F.adaptive_avg_pool1d(x, 3),
        F.adaptive_avg_pool2d(image(x), 1), F.adaptive_max_pool1d(x, 1),
        F.adaptive_max_pool2d(image(x), 1)),
    "resizing": lambda x, w: (F.interpolate(x, scale_factor=2), F.interpolate(x, 8, mode="linear"),
        F.interpolate(image(x), (5, 9), mode="bilinear", align_corners=True),
        F.pixel_shuffle(image(x), 2)),
    "attention": lambda x, w: [F.scaled_dot_product_attention(x.mT, x.mT * 2, x.mT + 1, **options)
        for options in ({}, {"is_causal": True}, {"attn_mask": x[:, :1] > 0, "scale": 0.2},
        {"attn_mask": x[:, :1]})],
}


def on(prepare, *layers):
    return lambda x, w: [layer(prepare(x)) for layer in w.layers], layers


def recurrent(x, w):
    first, second, third = w.layers
    return first(x.mT), second(x.permute(2, 0, 1), x[None, :, :3, 0]), third(x.mT)[0]


def packed(x, w):
    lengths = whole(x)[:, 0, 0] % x.size(2) + 1
    sequence = nn.utils.rnn.pack_padded_sequence(x.mT, lengths, True, enforce_sorted=False)
    results = [layer(sequence) for layer in w.layers]
    return [(nn.utils.rnn.pad_packed_sequence(y, padding_value=2.0), last) for y, last in results]


def attending(x, w):
    frames, hidden = x.permute(2, 0, 1), torch.arange(x.size(2)) > 1 + whole(x)[:, 0, :1].abs()
    later = torch.ones(x.size(2), x.size(2)).triu(1).bool()
    first, second = w.layers
    return first(frames, frames * 2, frames + 1, hidden, attn_mask=later), second(
        frames, frames, frames, attn_mask=x[0, :1] * x[0, :1].T)


LAYERS = {
    "activation layers": lambda: on(torch.clone, *(getattr(nn, name)() for name in """SiLU Tanh
        Sigmoid SELU Mish Softsign ReLU6 Hardswish Hardsigmoid GELU ReLU LeakyReLU ELU Dropout
        Dropout1d PReLU Flatten""".split())),
    "on frames": lambda: on(lambda x: x.mT, nn.Linear(4, 3), nn.LayerNorm(4), nn.RMSNorm(4)),
    "on ids": lambda: on(lambda x: whole(x) % 5, nn.Embedding(5, 3), nn.Embedding(5, 2, 0)),
    "on signals": lambda: on(torch.clone, nn.Conv1d(4, 3, 3, 2, 1), nn.Conv1d(4, 8, 3, groups=4),
        nn.Conv1d(4, 3, 2, padding="same"), nn.Conv1d(4, 4, 3, padding=2, padding_mode="reflect"),
        nn.Conv1d(4, 2, 2, groups=2), nn.ConvTranspose1d(4, 3, 3, 2, 1, 1), nn.MaxPool1d(2),
        nn.AvgPool1d(3, 1), nn.BatchNorm1d(4), nn.GroupNorm(2, 4), nn.InstanceNorm1d(4),
        nn.utils.parametrizations.weight_norm(nn.Conv1d(4, 2, 2))),
    "on images": lambda: on(image, nn.Conv2d(4, 3, (3, 1), padding=(1, 0), bias=False),
        nn.ConvTranspose2d(4, 3, 4, 2, 1), nn.MaxPool2d(2), nn.AvgPool2d(2), nn.BatchNorm2d(4),
        nn.InstanceNorm2d(4, affine=True), nn.Dropout2d()),
    "on volumes": lambda: on(volume, nn.Conv3d(4, 2, 2), nn.BatchNorm3d(4), nn.Dropout3d()),
    "recurrent": lambda: (recurrent, (nn.LSTM(4, 3, 2, batch_first=True, bidirectional=True),
        nn.GRU(4, 3), nn.RNN(4, 2, nonlinearity="relu", batch_first=True))),
    "packed": lambda: (packed, (nn.LSTM(4, 3, 2, bidirectional=True), nn.GRU(4, 2))),
    "cells": lambda: (lambda x, w: [cell(x[..., 1], cell(x[..., 0])) for cell in w.layers],
        (nn.LSTMCell(4, 3), nn.GRUCell(4, 3))),
    "attending": lambda: (attending, (nn.MultiheadAttention(4, 2), nn.MultiheadAttention(4, 2))),
}
# fmt: on
