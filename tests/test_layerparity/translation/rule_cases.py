"""For each rule, torch code that uses it. `x` is (batch, 4, time), and `w` holds weights."""

import math

import einops
import torch
from torch import nn
from torch.nn import functional as F

grouped_mm = getattr(F, "grouped_mm", torch._grouped_mm)  # torch 2.9 has only the private one.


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


def spectra(x, w):
    wave, window = x.flatten(1), torch.hann_window(4)
    frames = torch.stft(wave, 6, 2, 4, window, normalized=True, return_complex=True)
    bins, turns = torch.fft.rfft(x, dim=1), torch.polar(torch.ones(2), torch.arange(2.0))
    pairs = torch.view_as_complex(x.mT.reshape(x.size(0), -1, 2, 2).contiguous())
    moved = bins.transpose(1, 2).permute(1, 0, 2).contiguous().clone().flatten().unsqueeze(0)
    moved = moved.squeeze(0).reshape(-1, 3).view(3, -1).narrow(0, 1, 1).expand(2, -1).neg()
    moved = moved.flip(0).roll(1, 1).repeat(1, 2).tile(2, 1).unflatten(0, (2, 2)).movedim(0, 1)
    moved = moved.swapaxes(0, 1).unfold(2, 2, 1).select(0, 1).cumsum(1).detach()
    moved = moved.index_select(2, torch.tensor([1, 0])).mT
    return (
        frames.abs(),
        torch.stft(wave, 4, window=window, center=False, return_complex=False),
        torch.istft(frames * frames.abs(), 6, 2, 4, window, normalized=True, length=wave.size(1)),
        torch.view_as_real(pairs * turns.conj() + 1),
        torch.complex(x, x + 1)[:, 1:].angle(),
        torch.fft.irfft(bins * 2j + bins, dim=1, norm="ortho"),
        torch.fft.fft2(x).real + torch.fft.fftn(x, dim=(1, 2)).imag + torch.fft.fft(x).real,
        moved.sum(0).real + moved.mean(0).imag,
        torch.view_as_real(F.pad(bins, (1, 2), value=1.0) - torch.cat([bins, x[:, :3, :3]], 2)),
        torch.view_as_real(torch.stack([bins / (bins.abs() + 1), bins / (bins * 0.1).exp()])),
        torch.view_as_real(torch.where(x[:, :3] > 0, bins, 1.0) @ bins.mT),
        torch.einsum("bct,bdt->bcd", bins, bins.conj()).imag + torch.fft.ifft(bins).real.sum(),
        torch.fft.irfft2(torch.fft.rfft2(x, norm="ortho") * 2, x.shape[1:], norm="ortho"),
    )


# fmt: off
OPERATIONS = {
    "smooth": lambda x, w: methods(
        x, "abs cos cosh erf exp expm1 sigmoid sin sinh square tanh atan asinh neg detach"),
    "positive": lambda x, w: methods(
        x.sigmoid(), "log log10 log1p log2 reciprocal rsqrt sqrt tan acos asin atanh logit"),
    "formulas": lambda x, w: (*methods(x, "exp2 sinc"), (x.exp() + 1).acosh(), x.data, x.fmod(0.7),
        x.lerp(x.flip(1), 0.3), x.addcmul(x, x, value=2), x.clone().addcdiv_(x, x.exp()),
        (x.log() / x[:, :1].relu()).nan_to_num(1, 2, 3), torch.bucketize(x, torch.arange(2.0))),
    "distances": lambda x, w: (F.cosine_similarity(x, x[0].flip(1)), F.pairwise_distance(x, x * 2),
        torch.cdist(x, x[:1]), F.mse_loss(x, x.flip(1)), F.l1_loss(x, x * 2, reduction="none"),
        x.norm(math.inf, 1), *torch.var_mean(x, 1, unbiased=False), x.diff(2, 1), x.diff(append=x)),
    "scatters": lambda x, w: (x.scatter(1, x.argmax(1, keepdim=True), 1.0), *x.sort(1),
        x.clone().scatter_(2, x.argsort(descending=True), x * 2), x.take_along_dim(x.argsort(1), 1),
        x.scatter_add(1, whole(x)[:, :2] % 4, x), x.index_add(1, torch.tensor([0, 0, 1, 2]), x),
        x.gather(1, whole(x)[:, :2, :2] % 4), x.index_copy(1, torch.tensor([2, 0]), x[:, :2]),
        torch.histc(whole(x).float(), 4, 0, 3)),
    "groups": lambda x, w: grouped_mm(x.mT.flatten(0, 1).contiguous(),
        (w.matrix * w.kernel.T).contiguous(),
        offs=(torch.tensor([1, 1, 3]) * x.size(0) * x.size(2) // 3).int()),
    "grids": lambda x, w: [F.grid_sample(image(x), image(x)[..., :2].sin() * 1.2, *settings)
        for settings in (("bilinear", "zeros", True), ("bilinear", "border"), ("nearest",))],
    "draws": lambda x, w: x + (torch.rand_like(x) + torch.randn_like(x) + x.sigmoid().bernoulli()
        + x.clone().bernoulli_(0.2) + x.clone().uniform_(1, 2) + x.clone().normal_(1, 2)
        + torch.normal(x, 2.0)) * 0,
    "matrices": lambda x, w: (x.diagonal(dim1=2, dim2=1), w.vector.diag() @ x, x.diag_embed(),
        torch.tensordot(x, w.kernel, ([1], [0])), x[0].T.mv(w.vector), x[0, :, 0].dot(w.vector),
        F.bilinear(x.mT, x.mT * 2, w.kernel.permute(2, 0, 1)), x.T, torch.hstack([x, x]),
        torch.vstack([x, x]), *torch.broadcast_tensors(x[:1], x[..., :1]),
        x.new(x.size(0), 1, 1).fill_(2) * x),
    "einops": lambda x, w: (einops.rearrange(x, "b (h d) t -> (b t) h d", h=2),
        einops.reduce(x, "b c t -> b c", "mean"),
        einops.repeat(w.vector, "c -> b c t", b=x.size(0), t=x.size(2)) + x),
    "spectra": spectra,
    "patches": lambda x, w: (F.unfold(image(x), (2, 3), (2, 1), 1, 2),
        F.fold(F.unfold(image(x), 2, 1, 1, 2) ** 2, (x.size(2), 5), 2, 1, 1, 2),
        F.pixel_unshuffle(image(x)[:, :, :2, :4], 2), F.channel_shuffle(image(x), 2)),
    "steps": lambda x, w: methods(x * 3, "ceil floor round trunc sign isnan isinf isfinite"),
    "binary": lambda x, w: methods(
        x, "maximum minimum logaddexp atan2 true_divide add sub mul div max min", x.flip(1)),
    "operators": lambda x, w: (1 - x, 2 / x, x**2, 2**x, x.add(x, alpha=3), x + w.vector[:, None],
        x.mT + x.mT.flip(1), x * whole(x), (x > 0) * (x < 1), (x > 0) + (x < -1)),
    "integers": lambda x, w: (whole(x) // 2, whole(x) % 3, whole(x) >> 1, whole(x) << 2,
        whole(x).floor_divide(3), whole(x) / 2, whole(x).div(2, rounding_mode="trunc"),
        whole(x).divide(2, rounding_mode="floor")),
    "masks": lambda x, w: [*methods(x, "eq ne lt le gt ge", x.flip(2)), whole(x) > 0.5, *methods(
        x > 0, "logical_and bitwise_and logical_or bitwise_or logical_xor", x < 1),
        (x > 0) & (x < 1), (x > 0) | (x < -1), (x > 0) ^ (x > 1), ~(x > 0), (x > 0).logical_not()],
    "bounds": lambda x, w: (x.clamp(-1, 1), x.clip(min=0), x.clamp(max=0), x.clamp_min(0.2),
        x.clamp(x.flip(1), x.flip(2)), torch.fill(x, value=2), *torch.var_mean(x, 1, False),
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
        x.moveaxis(1, 0), x.swapdims(1, 2),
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
        x.narrow(2, 1, 2), x[[slice(None), slice(1, 3)]],
        x.select(1, -1), x.index_select(1, torch.tensor([3, 0])), w.matrix[whole(x).abs() % 4],
        x[torch.arange(x.size(0)), whole(x)[:, 0, 0] % 4], x.gather(1, whole(x) % 4),
        torch.ops.aten.index(x, [None, torch.tensor([1, 0])])),
    "moves": lambda x, w: (x.flip([0, 2]), x.roll((1, -2), (1, 2)), x.tril(), x.triu(1),
        (x > 0).triu(), x.unfold(2, 3, 2), x.unfold(1, 2, 1)),
    "pads": lambda x, w: [F.pad(x.mT, (1, 0, 0, 2), value=3), F.pad(x, (-1, 2)),
        F.pad(x, (2 - x.size(2), 1)), *(
        F.pad(x, (2, 1), mode) for mode in ("reflect", "replicate", "circular"))],
    "writes": written_into,
    "sizes": of_sizes,
    "activations": lambda x, w: [*functions(F, """relu relu6 silu selu softsign mish hardswish
        hardsigmoid logsigmoid gelu leaky_relu elu softplus hardtanh celu hardshrink softshrink
        tanhshrink""", x * 3), F.softplus(x, 2), F.threshold(x, 0.1, 2), F.softmin(x, 1),
        F.gelu(x, approximate="tanh"), F.prelu(x, w.vector), F.glu(x, 1)],
    "dropouts": lambda x, w: (F.dropout(x, 0.2, w.training), F.dropout1d(x, 0.2, w.training),
        F.dropout2d(image(x), 0.2, w.training), F.dropout3d(volume(x), 0.2, w.training)),
    "layers": lambda x, w: (F.linear(x.mT, w.matrix, w.vector),
        F.embedding(whole(x) % 4, w.matrix, 1),
        F.layer_norm(x.mT, (4,), w.vector), F.rms_norm(x.mT, (4,)), F.group_norm(x, 2, w.vector),
        F.batch_norm(x, w.vector.detach(), w.vector.detach().exp()),
        F.batch_norm(x, None, None, training=True), F.instance_norm(x), F.local_response_norm(x, 2),
        torch._weight_norm(w.matrix, w.vector[:, None], 0) @ x),
    "convolutions": lambda x, w: (F.conv1d(x, w.kernel, w.vector, 2, 1),
        F.conv1d(x, w.kernel[:, :2], groups=2),
        F.conv1d(x, w.kernel[:, :1], padding="same", dilation=2, groups=4),
        F.conv2d(image(x), w.kernel[..., None], padding=(1, 0)),
        F.conv3d(volume(x), w.kernel[..., None, None]),
        F.conv_transpose1d(x, w.kernel, w.vector, 4, 1, 2),
        F.conv_transpose2d(image(x), w.kernel[..., None], None, 2, (1, 0), groups=2),
        F.conv_transpose3d(volume(x), w.kernel[..., None, None])),
    "pools": lambda x, w: (F.max_pool1d(x, 3, 2, 1), F.max_pool2d(image(x), 2, ceil_mode=True),
        F.max_pool3d(volume(x), 2), F.avg_pool1d(x, 3, 1, 1), F.avg_pool3d(volume(x), 2),
        F.avg_pool2d(image(x), 3, 2, 1, count_include_pad=False), F.adaptive_avg_pool1d(x, 3),
        F.adaptive_avg_pool2d(image(x), 1), F.adaptive_max_pool1d(x, 1),
        F.adaptive_max_pool2d(image(x), 1), F.adaptive_avg_pool3d(volume(x), 2),
        F.adaptive_max_pool3d(volume(x), 1), F.max_pool1d(x, x.size(2)), F.lp_pool1d(x, 2, 2),
        F.avg_pool2d(image(x), image(x).shape[2:]), F.avg_pool1d(x, 3, 2, 1, ceil_mode=True),
        F.avg_pool2d(image(x), 2, ceil_mode=True, count_include_pad=False)),
    "resizing": lambda x, w: (F.interpolate(x, scale_factor=2), F.interpolate(x, 8, mode="linear"),
        F.interpolate(image(x), (5, 9), mode="bilinear", align_corners=True),
        F.pixel_shuffle(image(x), 2), F.interpolate(x, 2, mode="area"), *(
        F.interpolate(image(x), scale_factor=(0.5, 1.5), mode=mode)
        for mode in ("nearest", "nearest-exact", "bilinear", "bicubic"))),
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
        nn.AvgPool1d(3, 1), nn.BatchNorm1d(4), nn.SyncBatchNorm(4), nn.Conv1d(4, 2, 2, 2, 0, 2),
        nn.GroupNorm(2, 4), nn.InstanceNorm1d(4),
        nn.utils.parametrizations.weight_norm(nn.Conv1d(4, 2, 2))),
    "on images": lambda: on(image, nn.Conv2d(4, 3, (3, 1), padding=(1, 0), bias=False),
        nn.ConvTranspose2d(4, 3, 4, 2, 1), nn.MaxPool2d(2), nn.AvgPool2d(2), nn.BatchNorm2d(4),
        nn.InstanceNorm2d(4, affine=True), nn.Dropout2d(), nn.Conv2d(4, 4, 3, (2, 1), 1, groups=4)),
    "on volumes": lambda: on(volume, nn.Conv3d(4, 2, 2), nn.BatchNorm3d(4), nn.Dropout3d(),
        nn.InstanceNorm3d(4), nn.ConvTranspose3d(4, 2, 2), nn.MaxPool3d(2), nn.AvgPool3d(2)),
    "recurrent": lambda: (recurrent, (nn.LSTM(4, 3, 2, batch_first=True, bidirectional=True),
        nn.GRU(4, 3), nn.RNN(4, 2, nonlinearity="relu", batch_first=True))),
    "packed": lambda: (packed, (nn.LSTM(4, 3, 2, bidirectional=True), nn.GRU(4, 2))),
    "cells": lambda: (lambda x, w: [cell(x[..., 1], cell(x[..., 0])) for cell in w.layers],
        (nn.LSTMCell(4, 3), nn.GRUCell(4, 3), nn.RNNCell(4, 3), nn.RNNCell(4, 3, False, "relu"))),
    "attending": lambda: (attending, (nn.MultiheadAttention(4, 2), nn.MultiheadAttention(4, 2))),
}
# fmt: on
