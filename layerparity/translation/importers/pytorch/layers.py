"""torch's stock modules as single operations, with their settings and weights as arguments.

Each goes through the reader of the function that it calls, so that the two cannot disagree. A
module that is not described here is traced like one of the user's own.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from torch import Tensor, nn

from layerparity.translation.importers.pytorch.calls import networks, windows
from layerparity.translation.importers.pytorch.calls.table import (
    Call,
    NotDescribed,
    require_a_batch,
)
from parity_core.backends.pytorch.layers import kept_share
from parity_core.vocabulary import Op

_ACTIVATIONS = {
    nn.ReLU: Op.RELU,
    nn.ReLU6: Op.RELU6,
    nn.SELU: Op.SELU,
    nn.SiLU: Op.SILU,
    nn.Mish: Op.MISH,
    nn.Tanh: Op.TANH,
    nn.Sigmoid: Op.SIGMOID,
    nn.Hardsigmoid: Op.HARD_SIGMOID,
    nn.Hardswish: Op.HARD_SWISH,
    nn.Softsign: Op.SOFTSIGN,
}
_CELLS = {"LSTM": "lstm", "GRU": "gru", "RNN_TANH": "tanh", "RNN_RELU": "relu"}


def call_of(module: nn.Module, arguments: Mapping[str, Any]) -> Call | None:
    """It holds real tensors. `arguments` are those of the module's call, by name."""
    describe = next((LAYERS[each] for each in type(module).__mro__ if each in LAYERS), None)
    try:
        return describe(module, **arguments) if describe else None
    except NotDescribed:
        return None


def _activation(op: Op, module: Any, input: Tensor) -> Call:
    return Call(op, x=input)


def _embedding(m: Any, input: Tensor) -> Call:
    settings = m.padding_idx, m.max_norm, m.norm_type, m.scale_grad_by_freq
    return networks.embedding(None, input, m.weight, *settings)


def _conv(m: Any, input: Tensor) -> Call:
    settings = m.stride, m.padding, m.dilation, m.groups, m.padding_mode
    return windows.conv(None, input, m.weight, m.bias, *settings)


def _conv_transpose(m: Any, input: Tensor, output_size: Any = None) -> Call:
    if output_size:
        raise NotDescribed
    settings = m.stride, m.padding, m.output_padding, m.groups, m.dilation
    return windows.conv_transpose(None, input, m.weight, m.bias, *settings)


def _max_pool(rank: int, m: Any, input: Tensor) -> Call:
    if m.return_indices:
        raise NotDescribed
    window = rank, input, m.kernel_size, m.stride, m.padding
    return windows.pool(Op.MAX_POOL, *window, dilation=m.dilation, ceil_mode=m.ceil_mode)


def _avg_pool(rank: int, m: Any, input: Tensor) -> Call:
    if rank > 1 and m.divisor_override:
        raise NotDescribed
    window = rank, input, m.kernel_size, m.stride, m.padding
    return windows.pool(
        Op.AVG_POOL, *window, ceil_mode=m.ceil_mode, counts_padding=m.count_include_pad
    )


def _batch_norm(m: Any, input: Tensor) -> Call:
    if not m.track_running_stats or m.momentum is None:
        raise NotDescribed
    weights = m.running_mean, m.running_var, m.weight, m.bias
    call = networks.batch_norm(None, input, *weights, eps=m.eps)
    call.arguments["momentum"] = kept_share(m.momentum)
    return call


def _instance_norm(rank: int, m: Any, input: Tensor) -> Call:
    require_a_batch(input, rank + 2)
    if m.track_running_stats:
        raise NotDescribed
    return networks.group_norm(None, input, input.shape[1], m.weight, m.bias, m.eps)


def _recurrent(m: Any, input: Any, hx: Any = None, lengths: Any = None) -> Call:
    """With `lengths`, the input is a packed sequence, whose batch comes first."""
    if not isinstance(input, Tensor) or input.ndim != 3 or m.proj_size:
        raise NotDescribed
    states = [hx] if isinstance(hx, Tensor) else list(hx or ())
    return Call(
        Op.RECURRENT,
        x=input,
        states=states,
        lengths=lengths,
        cell=_CELLS[m.mode],
        hidden_size=m.hidden_size,
        depth=m.num_layers,
        is_bidirectional=bool(m.bidirectional),
        has_bias=bool(m.bias),
        rate=m.dropout,
        batch_first=bool(m.batch_first or lengths is not None),
    )


def _only_hides(mask: Tensor | None) -> bool:
    """A mask of floats may add anything to a score."""
    if mask is None or not mask.is_floating_point():
        return True
    return bool(((mask == 0) | mask.isneginf()).all())


def _attention(
    m: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    key_padding_mask: Tensor | None = None,
    attn_mask: Tensor | None = None,
    average_attn_weights: bool = True,
    **_: Any,
) -> Call:
    is_usual = query.ndim == 3 and m.bias_k is None and not m.add_zero_attn
    is_for_all_heads = attn_mask is None or attn_mask.ndim == 2
    if not (is_usual and is_for_all_heads and all(map(_only_hides, (key_padding_mask, attn_mask)))):
        raise NotDescribed
    return Call(
        Op.MULTI_HEAD_ATTENTION,
        query=query,
        key=key,
        value=value,
        padding_mask=key_padding_mask,
        mask=attn_mask,
        heads=m.num_heads,
        head_size=m.head_dim,
        rate=m.dropout,
        has_bias=m.in_proj_bias is not None,
        averages_scores=bool(average_attn_weights),
        batch_first=bool(m.batch_first),
    )


def _of_each_rank(name: str, describe: Callable[..., Call]) -> dict[type, Callable[..., Call]]:
    return {getattr(nn, f"{name}{rank}d"): partial(describe, rank) for rank in (1, 2, 3)}


# Class -> (module, the arguments of its call by name) -> that call
LAYERS: dict[type, Callable[..., Call]] = {
    **{kind: partial(_activation, op) for kind, op in _ACTIVATIONS.items()},
    nn.GELU: lambda m, input: networks.gelu(None, input, m.approximate),
    nn.LeakyReLU: lambda m, input: networks.leaky_relu(None, input, m.negative_slope),
    nn.ELU: lambda m, input: networks.elu(None, input, m.alpha),
    nn.Dropout: lambda m, input: Call(Op.DROPOUT, x=input, rate=m.p),
    **_of_each_rank("Dropout", lambda rank, m, input: networks.channel_dropout(input, m.p)),
    nn.Linear: lambda m, input: networks.linear(None, input, m.weight, m.bias),
    nn.Embedding: _embedding,
    **dict.fromkeys((nn.Conv1d, nn.Conv2d, nn.Conv3d), _conv),
    **dict.fromkeys((nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d), _conv_transpose),
    **_of_each_rank("MaxPool", _max_pool),
    **_of_each_rank("AvgPool", _avg_pool),
    **dict.fromkeys((nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d), _batch_norm),
    nn.SyncBatchNorm: _batch_norm,
    **_of_each_rank("InstanceNorm", _instance_norm),
    nn.GroupNorm: lambda m, input: networks.group_norm(
        None, input, m.num_groups, m.weight, m.bias, m.eps
    ),
    nn.LayerNorm: lambda m, input: networks.layer_norm(
        None, input, m.normalized_shape, m.weight, m.bias, m.eps
    ),
    nn.RMSNorm: lambda m, x: networks.rms_norm(None, x, m.normalized_shape, m.weight, m.eps),
    **dict.fromkeys((nn.LSTM, nn.GRU, nn.RNN), _recurrent),
    nn.MultiheadAttention: _attention,
}
