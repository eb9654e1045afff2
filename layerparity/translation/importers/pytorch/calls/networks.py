"""What layers do. `layers.py` describes each stock module through the reader of its function."""

from itertools import zip_longest
from typing import Any

from layerparity.translation.importers.pytorch.calls.table import (
    Call,
    NoSite,
    NotDescribed,
    Site,
    axis_of,
    listed,
    rank_of,
    reads,
    require_a_batch,
)
from layerparity.translation.ir.program import Value, number_in
from parity_core.rounding import EPSILON
from parity_core.vocabulary import Op

# From here on, float32 cannot tell softplus from a straight line, so a threshold changes nothing.
_SOFTPLUS_IS_LINEAR_FROM = 15


@reads(Op.GELU)
def gelu(site: NoSite, x: Any, approximate: str = "none") -> Call:
    return Call(Op.GELU, x=x, approximate=approximate == "tanh")


@reads(Op.LEAKY_RELU)
def leaky_relu(site: NoSite, x: Any, negative_slope: Any = 0.01, inplace: bool = False) -> Call:
    return Call(Op.LEAKY_RELU, x=x, slope=negative_slope)


@reads(Op.ELU)
def elu(site: NoSite, x: Any, alpha: Any = 1.0, inplace: bool = False) -> Call:
    return Call(Op.ELU, x=x, alpha=alpha)


@reads(Op.SOFTPLUS)
def _softplus(site: Site, x: Value, beta: Any = 1, threshold: Any = 20) -> Call:
    if number_in(threshold) < _SOFTPLUS_IS_LINEAR_FROM:
        raise NotDescribed("with so low a threshold")
    return Call(Op.SOFTPLUS, x=x, beta=beta)


@reads("hardtanh")
def _hardtanh(
    site: Site, x: Value, min_val: Any = -1.0, max_val: Any = 1.0, inplace: bool = False
) -> Call:
    if (number_in(min_val), number_in(max_val)) == (0, 6):
        return Call(Op.RELU6, x=x)
    return Call(Op.CLIP, x=x, low=min_val, high=max_val)


@reads(Op.PRELU)
def _prelu(site: Site, x: Value, weight: Value) -> Call:
    require_a_batch(x, 2)
    return Call(Op.PRELU, x=x, slope=weight, channels_last=False)


@reads(Op.GLU)
def _glu(site: Site, x: Value, dim: Any = -1) -> Call:
    return Call(Op.GLU, x=x, axis=axis_of(x, dim))


@reads(Op.DROPOUT, Op.CHANNEL_DROPOUT)
def _dropout(
    site: Site,
    x: Value,
    p: Any = 0.5,
    training: bool = True,
    inplace: bool = False,
    train: bool = True,
) -> Call:
    rate = p if training and train else 0.0
    return Call(Op.DROPOUT, x=x, rate=rate) if site.op is Op.DROPOUT else channel_dropout(x, rate)


def channel_dropout(x: Any, p: Any) -> Call:
    require_a_batch(x, 3)
    return Call(Op.CHANNEL_DROPOUT, x=x, rate=p, channels_last=False)


@reads(Op.LINEAR)
def linear(site: NoSite, x: Any, weight: Any, bias: Any = None) -> Call:
    if rank_of(weight) != 2:
        raise NotDescribed("with a vector of weights")
    return Call(Op.LINEAR, x=x, kernel=weight, bias=bias)


@reads(Op.EMBEDDING)
def embedding(
    site: NoSite,
    x: Any,
    weight: Any,
    padding_idx: Any = None,
    max_norm: Any = None,
    norm_type: Any = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Call:
    if max_norm is not None or scale_grad_by_freq:
        raise NotDescribed("with max_norm or scale_grad_by_freq")
    if padding_idx is not None and number_in(padding_idx) < 0:
        padding_idx = number_in(padding_idx) + weight.shape[0]
    return Call(Op.EMBEDDING, x=x, table=weight, padding_id=padding_idx)


@reads(Op.LAYER_NORM)
def layer_norm(
    site: NoSite,
    x: Any,
    normalized_shape: Any,
    weight: Any = None,
    bias: Any = None,
    eps: Any = 1e-5,
) -> Call:
    rank = len(listed([normalized_shape]))
    return Call(Op.LAYER_NORM, x=x, rank=rank, scale=weight, offset=bias, epsilon=eps)


@reads(Op.RMS_NORM)
def rms_norm(
    site: NoSite, x: Any, normalized_shape: Any, weight: Any = None, eps: Any = None
) -> Call:
    rank, epsilon = len(listed([normalized_shape])), EPSILON if eps is None else eps
    return Call(Op.RMS_NORM, x=x, rank=rank, scale=weight, offset=None, epsilon=epsilon)


@reads(Op.GROUP_NORM)
def group_norm(
    site: NoSite, x: Any, num_groups: Any, weight: Any = None, bias: Any = None, eps: Any = 1e-5
) -> Call:
    affine = {"scale": weight, "offset": bias, "epsilon": eps}
    return Call(Op.GROUP_NORM, x=x, groups=num_groups, **affine, channels_last=False)


@reads(Op.BATCH_NORM)
def batch_norm(
    site: NoSite,
    x: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: Any = 0.1,
    eps: Any = 1e-5,
) -> Call:
    require_a_batch(x, 2)
    if training and running_mean is not None:
        raise NotDescribed(
            "that updates its own statistics; use a stock batch norm with a momentum"
        )
    statistics = {"mean": running_mean, "variance": running_var, "momentum": None}
    affine = {"scale": weight, "offset": bias, "epsilon": eps}
    return Call(Op.BATCH_NORM, x=x, **statistics, **affine, channels_last=False)


@reads(Op.WEIGHT_NORM)
def _weight_norm(site: Site, v: Value, g: Value, dim: Any = 0) -> Call:
    axes = [axis for axis in range(v.rank) if axis != number_in(dim)]
    return Call(Op.WEIGHT_NORM, direction=v, length=g, axes=axes)


@reads(Op.ATTENTION)
def _attention(
    site: Site,
    query: Any,
    key: Any,
    value: Value,
    attn_mask: Any = None,
    dropout_p: Any = 0.0,
    is_causal: bool = False,
    scale: Any = None,
    enable_gqa: bool = False,
) -> Call:
    return Call(
        Op.ATTENTION,
        query=query,
        key=key,
        value=value,
        mask=attn_mask,
        is_causal=bool(is_causal),
        scale=scale,
        rate=dropout_p,
        queries_per_key=query.shape[-3] // key.shape[-3] if enable_gqa else 1,
    )


@reads(Op.LSTM_CELL, Op.GRU_CELL)
def _cell(site: Site, x: Value, state: Any, *weights: Any) -> Call:
    given = x, *listed([state]), *weights
    return Call(site.op, **dict(zip_longest(site.op.parameters, given)))
