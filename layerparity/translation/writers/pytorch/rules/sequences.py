"""Attention and recurrence."""

from typing import Any

from layerparity.translation.writers.operands import one_or_several
from layerparity.translation.writers.pytorch.initializers import USUAL
from layerparity.translation.writers.pytorch.operands import Tensor
from layerparity.translation.writers.pytorch.rules.table import Context, writes, writes_layer
from layerparity.translation.writers.pytorch.steps import RECURRENT_WEIGHTS
from layerparity.translation.writers.table import call
from parity_core.vocabulary import Op

_KINDS = {"lstm": "nn.LSTM", "gru": "nn.GRU", "tanh": "nn.RNN", "relu": "nn.RNN"}


@writes(Op.ATTENTION)
def _attention(
    op: Context, query: Tensor, key: Tensor, value: Tensor, is_causal: bool, scale: Any, **_: Any
) -> str:
    """The importer gives it only with no mask, no dropout and a key for each query."""
    function = "F.scaled_dot_product_attention"
    return call(function, query, key, value, is_causal=is_causal or None, scale=scale)


@writes_layer(Op.RECURRENT, Op.MASKED_RECURRENT)
def _recurrent(
    op: Context, x: Tensor, states: list[Tensor], cell: str, **settings: Any
) -> list[str]:
    layer, first = _layer(op, x, cell, **settings), one_or_several(states) if states else None
    if op.op is Op.RECURRENT:
        code = f"{layer}({x}, {first})" if first else f"{layer}({x})"
    else:
        repeats = settings["repeats_output"] or None
        code = call("masked_rnn", layer, x, settings["mask"], state=first, repeats=repeats)
    output, last = op.variables(code, "x", "state")
    return [output, f"{last}[0]", f"{last}[1]"] if cell == "lstm" else [output, last]


def _layer(
    op: Context,
    x: Tensor,
    cell: str,
    hidden_size: int,
    is_bidirectional: bool,
    has_bias: bool,
    **_: Any,
) -> str:
    code = call(
        _KINDS[cell],
        op.size("in_features", x.shape[-1]),
        op.size("units", hidden_size),
        nonlinearity="'relu'" if cell == "relu" else None,
        bias=None if has_bias else False,
        batch_first=True,
        bidirectional=is_bidirectional or None,
    )
    unusual = {
        f"{RECURRENT_WEIGHTS[role]}_initializer": each
        for role, each in op.shared.initializers.of_a_layer(op.module).items()
        if each != USUAL[role]
    }
    forget = op.module.starts.get("forget_bias")
    code = call("recurrent", code, forget_bias=forget and forget.mean, **unusual)
    return op.stock(code, RECURRENT_WEIGHTS)
