"""Attention and recurrence. The layout has put the batch first for the stock layers."""

from typing import Any

from layerparity.translation.writers.keras.operands import Tensor
from layerparity.translation.writers.keras.rules.networks import dropped, linear
from layerparity.translation.writers.keras.rules.table import Context, writes, writes_layer
from layerparity.translation.writers.table import call
from parity_core.vocabulary import Op

_RECURRENT_LAYERS = {"lstm": "LSTM", "gru": "GRU", "tanh": "SimpleRNN", "relu": "SimpleRNN"}


@writes(Op.ATTENTION)
def _attention(
    op: Context,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    is_causal: bool,
    scale: Any,
    rate: Any,
    queries_per_key: int,
) -> str:
    keys, values = key.code, value.code
    if queries_per_key > 1:
        keys, values = (f"ops.repeat({x}, {queries_per_key}, axis=-3)" for x in (key, value))
    code = call("attention_weights", query, keys, mask=mask, scale=scale, causal=is_causal or None)
    (weights,) = op.variables(code, "weights")
    return f"{dropped(op, weights, rate) if rate else weights} @ {values}"


@writes_layer(Op.MULTI_HEAD_ATTENTION)
def _multi_head_attention(
    op: Context,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    padding_mask: Tensor | None,
    mask: Tensor | None,
    heads: int,
    head_size: int,
    rate: float,
    has_bias: bool,
    averages_scores: bool,
    batch_first: bool,
) -> list[str]:
    layer = call(
        "layers.MultiHeadAttention",
        op.size("heads", heads),
        op.size("head_size", head_size),
        dropout=op.size("rate", float(rate)) if rate else None,
        use_bias=None if has_bias else False,
    )
    seen = [_seen(each, axis) for each, axis in ((padding_mask, 1), (mask, 0)) if each is not None]
    has_scores = any(map(op.is_used, op.results[1:]))
    code = call(
        op.layer(layer, is_filled=True),
        *((query, value) if key.code == value.code else (query, value, key)),
        attention_mask=" & ".join(seen) or None,
        return_attention_scores=has_scores or None,
    )
    if not has_scores:
        return [code, "None"][: len(op.results)]
    output, scores = op.variables(code, "attended", "scores")
    return [output, f"ops.mean({scores}, axis=1)" if averages_scores else scores]


def _seen(hidden: Tensor, new_axis: int) -> str:
    seen = f"~{hidden}" if hidden.dtype == "bool" else f"{hidden} == 0"
    return f"ops.expand_dims({seen}, {new_axis})"


@writes_layer(Op.RECURRENT)
def _recurrent(
    op: Context,
    x: Tensor,
    states: list[Tensor],
    lengths: Tensor | None,
    cell: str,
    hidden_size: int,
    depth: int,
    is_bidirectional: bool,
    has_bias: bool,
    rate: float,
    batch_first: bool,
) -> list[str]:
    ways = 2 if is_bidirectional else 1
    kinds = ["state", "cell"] if cell == "lstm" else ["state"]
    keeps_states = any(map(op.is_used, op.results[1:]))
    mask = _real_frames(op, x, lengths)
    layer = _recurrent_layer(op, cell, hidden_size, has_bias, mask is not None, keeps_states)
    if is_bidirectional:
        layer = f"layers.Bidirectional({layer})"
    code, finals = x.code, list[str]()
    for index in range(depth):
        if index and rate:
            code = f"{op.layer(f'layers.Dropout({float(rate)})', is_listed=True)}({code})"
        made = op.layer(layer, is_filled=True, is_listed=depth > 1)
        rows = range(index * ways, (index + 1) * ways)
        starts = ", ".join(f"({state})[{row}]" for row in rows for state in states)
        code = call(made, code, mask=mask, initial_state=f"[{starts}]" if starts else None)
        if keeps_states:
            code, *last = op.variables(code, "x", *kinds * ways)
            finals += last
    stacked = (", ".join(finals[kind :: len(kinds)]) for kind in range(len(kinds)))
    return [code, *(f"ops.stack([{each}])" for each in stacked)]


def _real_frames(op: Context, x: Tensor, lengths: Tensor | None) -> str | None:
    if lengths is None:
        return None
    return op.variables(f"ops.arange({x.size(1)}) < ops.expand_dims({lengths}, 1)", "real")[0]


def _recurrent_layer(
    op: Context, cell: str, hidden_size: int, has_bias: bool, is_masked: bool, keeps_states: bool
) -> str:
    return call(
        f"layers.{_RECURRENT_LAYERS[cell]}",
        op.size("hidden_size", hidden_size),
        activation="'relu'" if cell == "relu" else None,
        use_bias=None if has_bias else False,
        return_sequences=True,
        zero_output_for_mask=is_masked or None,
        return_state=keeps_states or None,
        unit_forget_bias=False if cell == "lstm" else None,
        **op.initializers(),
    )


@writes(Op.LSTM_CELL)
def _lstm_cell(op: Context, x: Tensor, state: Tensor, cell: Tensor, **weights: Any) -> list[str]:
    of_x, of_state = _both_products(op, x, state, **weights)
    names = ("admit", "keep", "new", "show")
    admit, keep, new, show = op.variables(f"ops.split({of_x} + {of_state}, 4, -1)", *names)
    update = f"ops.sigmoid({keep}) * {cell} + ops.sigmoid({admit}) * ops.tanh({new})"
    (updated,) = op.variables(update, "cell")
    return [f"ops.sigmoid({show}) * ops.tanh({updated})", updated]


@writes(Op.GRU_CELL)
def _gru_cell(op: Context, x: Tensor, state: Tensor, **weights: Any) -> str:
    products = _both_products(op, x, state, **weights)
    of_x = op.variables(f"ops.split({products[0]}, 3, -1)", "reset_x", "update_x", "new_x")
    of_h = op.variables(f"ops.split({products[1]}, 3, -1)", "reset_h", "update_h", "new_h")
    (update,) = op.variables(f"ops.sigmoid({of_x[1]} + {of_h[1]})", "update")
    new = f"ops.tanh({of_x[2]} + ops.sigmoid({of_x[0]} + {of_h[0]}) * {of_h[2]})"
    return f"{update} * {state} + (1 - {update}) * {new}"


def _both_products(
    op: Context,
    x: Tensor,
    state: Tensor,
    kernel: Tensor,
    recurrent_kernel: Tensor,
    bias: Tensor | None,
    recurrent_bias: Tensor | None,
) -> tuple[str, str]:
    return linear(op, x, kernel, bias), linear(op, state, recurrent_kernel, recurrent_bias)
