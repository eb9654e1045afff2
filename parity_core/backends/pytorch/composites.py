"""torch functions that are run as several steps, so that hooks see inside them."""

import math
from collections.abc import Callable
from functools import cache, partial
from types import FunctionType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from parity_core.backends.interception import Interception
from parity_core.backends.pytorch.signatures import Call

Steps = Callable[[], Any]
# How many trailing axes share one draw.
_DROPOUTS = {"dropout": 0, "dropout1d": 1, "dropout2d": 2, "dropout3d": 3}
RECURRENT = ("lstm", "gru", "rnn_tanh", "rnn_relu")
# What SELU tends to, far below zero.
_SELU_LIMIT = -1.7580993408473766


def steps_of(name: str, call: Call, interception: Interception) -> Steps | None:
    if name in _DROPOUTS or name == "alpha_dropout":
        return _dropout(name, call, interception)
    if name in _HELD:
        return _held_draw(name, call, interception)
    if name == "multi_head_attention_forward":
        return partial(undispatched(call.function), *call.args, **call.kwargs)
    if name == "scaled_dot_product_attention":
        named = call.named()
        if interception.is_detailed or named["dropout_p"]:
            return partial(_attention, **named)
    if name in RECURRENT and not call.kwargs and call.args[4 + is_packed(call.args)] > 1:
        return partial(_layer_by_layer, call.function, call.args, is_packed(call.args))
    return None


def is_packed(args: Any) -> bool:
    """Whether a recurrent function is given batch sizes, which move its other arguments on."""
    return isinstance(args[1], Tensor) and not args[1].is_floating_point()


def _dropout(name: str, call: Call, interception: Interception) -> Steps | None:
    named, x = call.named(), call.tensors[0]
    rate = named["p"]
    if not (rate and named.get("training", named.get("train"))):
        return lambda: x
    if name == "alpha_dropout":
        numbers = interception.held_draw(tuple(x.shape))
        return None if numbers is None else partial(_alpha_dropout, x, rate, numbers)
    # Only dropout2d takes a tensor of rank 3 for a batch.
    shared = min(_DROPOUTS[name], x.ndim - 2) if name == "dropout2d" else _DROPOUTS[name]
    shape = (*x.shape[: x.ndim - shared], *(1,) * shared)
    held = interception.dropout(rate, x.numel(), shape, lambda: x.float().numpy(force=True))
    if held is None:
        return None

    def steps() -> Tensor:
        y = x * held.negative + x.relu() * (held.positive - held.negative)
        if held.mask is not None:
            y = y * y.new_tensor(held.mask)
        return x.copy_(y) if named.get("inplace") else y

    return steps


def _alpha_dropout(x: Tensor, rate: float, numbers: Any) -> Tensor:
    gain = ((1 - rate) * (1 + rate * _SELU_LIMIT**2)) ** -0.5
    if np.ndim(numbers):
        x = x.masked_fill(torch.as_tensor(numbers < rate, device=x.device), _SELU_LIMIT)
    return gain * (x - _SELU_LIMIT * rate)


def _uniform(named: dict[str, Any], numbers: Tensor) -> Tensor:
    low, high = named.get("from", 0), named.get("to", 1)
    return low + (high - low) * numbers


def _bernoulli(named: dict[str, Any], numbers: Tensor) -> Tensor:
    return numbers <= (named["p"] if "p" in named else next(iter(named.values())))


# Each kind of draw, from its arguments and numbers between 0 and 1. For a normal one they count
# deviations above the mean, so that its scale shows.
_HELD: dict[str, Callable[[dict[str, Any], Tensor], Tensor]] = {
    **dict.fromkeys(("rand", "rand_like", "randn", "randn_like"), lambda named, numbers: numbers),
    "uniform": _uniform,
    "normal": lambda named, numbers: named.get("mean", 0) + named.get("std", 1) * numbers,
    "bernoulli": _bernoulli,
}


def _held_draw(name: str, call: Call, interception: Interception) -> Steps | None:
    if not interception.watches_randomness:
        return None
    # A draw in place would overwrite the chances that it is given.
    named = {key: _copied(value) for key, value in call.named().items()}
    drawn = call.function(*call.args, **call.kwargs)
    if (numbers := interception.held_draw(tuple(drawn.shape))) is None:
        return lambda: drawn
    values = _HELD[name](named, torch.as_tensor(numbers, device=drawn.device))
    return lambda: drawn.copy_(values)


def _copied(value: Any) -> Any:
    return value.clone() if isinstance(value, Tensor) else value


@cache
def undispatched(function: Any) -> Callable[..., Any]:
    """A copy that runs its own body, where the original would hand itself to the mode again."""
    tests = (f"has_torch_function{kind}" for kind in ("", "_unary", "_variadic"))
    names = function.__globals__ | dict.fromkeys(tests, lambda *operands: False)
    return FunctionType(function.__code__, names, argdefs=function.__defaults__)


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> Tensor:
    if enable_gqa:
        key, value = (t.repeat_interleave(query.shape[-3] // t.shape[-3], -3) for t in (key, value))
    scores = query @ key.transpose(-2, -1) * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        attn_mask = torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).tril()
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        scores = scores.masked_fill(~attn_mask, -math.inf)
    elif attn_mask is not None:
        scores = scores + attn_mask
    weights = scores.softmax(-1)
    if attn_mask is not None and (is_blind := (scores == -math.inf).all(-1, keepdim=True)).any():
        weights = weights.masked_fill(is_blind, 0)
    return functional.dropout(weights, dropout_p) @ value


def _layer_by_layer(function: Any, args: Any, is_packed: bool) -> tuple[Tensor, ...]:
    x, *sizes = args[: 1 + is_packed]
    states, weights, has_biases, depth, rate, training, both_ways, *rest = args[1 + is_packed :]
    each, ways = len(weights) // depth, 1 + both_ways
    finals = []
    for index in range(depth):
        rows = slice(index * ways, (index + 1) * ways)
        state = states[rows] if isinstance(states, Tensor) else [part[rows] for part in states]
        own = weights[index * each : (index + 1) * each]
        x = functional.dropout(x, rate, training) if index else x
        x, *final = function(x, *sizes, state, own, has_biases, 1, 0.0, training, both_ways, *rest)
        finals.append(final)
    return (x, *(torch.cat(parts) for parts in zip(*finals, strict=True)))
