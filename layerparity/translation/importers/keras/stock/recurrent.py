"""LSTM, GRU and SimpleRNN, as far as torch's layers compute the same."""

from typing import Any

import tensorflow as tf

from layerparity.translation.importers.keras.calls import NotDescribed
from layerparity.translation.importers.keras.steps import resized
from layerparity.translation.importers.keras.stock.table import Stock, reads
from layerparity.translation.ir.program import Value
from layerparity.translation.passes.layout.placement import rearranged
from parity_core.backends.tensorflow_keras.libraries import classes, is_libraries_own
from parity_core.vocabulary import Op


def _cell_of(stock: Stock, layer: Any) -> str:
    """It raises for one that must be written as a loop."""
    cell = layer.cell
    functions: Any = (getattr(cell, name, None) for name in ("activation", "recurrent_activation"))
    names = tuple(each.__name__ if is_libraries_own(each) else each for each in functions)
    is_plain = is_libraries_own(type(cell)) and not (
        layer.stateful or getattr(layer, "time_major", False)
    )
    if is_plain and not (cell.recurrent_dropout and stock.catalog.with_training):
        if isinstance(layer, classes("SimpleRNN")) and names[0] in ("tanh", "relu"):
            return str(names[0])
        if names == ("tanh", "sigmoid") and getattr(cell, "reset_after", True):
            return "lstm" if isinstance(layer, classes("LSTM")) else "gru"
    raise NotDescribed


def _given(
    stock: Stock, inputs: Any, initial_state: Any, mask: Any
) -> tuple[Value, list[Value], Any]:
    """Keras 2 may pass the first states among the inputs, each with a mask."""
    x, *states = tf.nest.flatten(inputs)
    states = states or [each for each in tf.nest.flatten(initial_state) if each is not None]
    mask = tf.nest.flatten(mask)[0]
    if mask is not None:
        mask = stock.call.tensor(tf.cast(mask, tf.bool))
        if mask.rank != 2:
            raise NotDescribed
    return stock.call.tensor(x), list(map(stock.call.tensor, states)), mask


def _through(
    stock: Stock, layer: Any, x: Value, states: list[Value], mask: Value | None, ways: int
) -> list[Value]:
    """All outputs, and the last states. Each state has one row for each way."""
    cell, hidden = _cell_of(stock, layer), layer.cell.units
    last = resized(resized(rearranged(x, [None, 0, 2]), 0, ways, False), 2, hidden, False)
    likes = [resized(x, 2, ways * hidden, False), *[last] * (2 if cell == "lstm" else 1)]
    settings = {
        "cell": cell,
        "hidden_size": hidden,
        "is_bidirectional": ways == 2,
        "has_bias": bool(layer.cell.use_bias),
    }
    if mask is None:
        op, settings = (
            Op.RECURRENT,
            settings | {"lengths": None, "depth": 1, "rate": 0.0, "batch_first": True},
        )
    else:
        repeats = ways == 1 and not layer.zero_output_for_mask
        op, settings = Op.MASKED_RECURRENT, settings | {"mask": mask, "repeats_output": repeats}
    part = stock.part()
    stock.weights(part)
    step = stock.call.steps.step(op, likes, x=x, states=states, **settings)
    step.layer = part
    return step.outputs


def _row(stock: Stock, states: Value, way: int) -> Value:
    return stock.call.steps.indexed(states, rearranged(states, [1, 2]), 0, way)


@reads("LSTM", "GRU", "SimpleRNN")
def _one_way(
    stock: Stock, inputs: Any, initial_state: Any = None, mask: Any = None, **_: Any
) -> list[Value]:
    layer, steps = stock.layer, stock.call.steps
    _cell_of(stock, layer)
    x, states, mask = _given(stock, inputs, initial_state, mask)
    if layer.go_backwards:  # Its outputs stay in that order.
        x, mask = (
            each and steps.indexed(each, each, 1, slice(None, None, -1)) for each in (x, mask)
        )
    if layer.cell.dropout and stock.trains:  # All frames share one mask.
        frame = rearranged(x, [0, 2])
        ones = steps.add(Op.FULL, frame, shape=[steps.size(x, 0), steps.size(x, 2)], value=1)
        kept = steps.add(Op.DROPOUT, frame, x=ones, rate=float(layer.cell.dropout))
        x = steps.add(Op.MUL, x, x=x, y=steps.unsqueezed(kept, [1]))
    y, *lasts = _through(stock, layer, x, [steps.unsqueezed(each, [0]) for each in states], mask, 1)
    y = y if layer.return_sequences else steps.indexed(y, rearranged(y, [0, 2]), 1, -1)
    return [y, *(_row(stock, each, 0) for each in lasts if layer.return_state)]


@reads("Bidirectional")
def _both_ways(
    stock: Stock, inputs: Any, initial_state: Any = None, mask: Any = None, **_: Any
) -> list[Value]:
    """Any that this declines becomes two layers of one way each."""
    layer = stock.layer
    forward, backward = layer.forward_layer, layer.backward_layer
    if not all(
        isinstance(each, classes("LSTM", "GRU", "SimpleRNN")) and is_libraries_own(type(each))
        for each in (forward, backward)
    ):
        raise NotDescribed
    x, states, mask = _given(stock, inputs, initial_state, mask)
    kinds = {
        (_cell_of(stock, each), each.cell.units, each.cell.use_bias) for each in (forward, backward)
    }
    has_dropout = forward.cell.dropout or backward.cell.dropout
    if (
        len(kinds) > 1
        or has_dropout
        or states
        or forward.go_backwards
        or layer.merge_mode != "concat"
    ):
        raise NotDescribed
    y, *lasts = _through(stock, forward, x, [], mask, 2)
    if not layer.return_sequences:
        halves = [_row(stock, lasts[0], way) for way in (0, 1)]
        y = stock.call.steps.add(Op.CONCAT, rearranged(y, [0, 2]), tensors=halves, axis=1)
    return [y, *(_row(stock, each, way) for way in (0, 1) for each in lasts if layer.return_state)]
