"""The few functions that are read as a whole, since their nodes say too little or too much."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import tensorflow as tf

from layerparity.translation.importers.keras import looping
from layerparity.translation.importers.keras.calls import Call, NotDescribed, traced
from layerparity.translation.importers.keras.operations.indexing import gather
from layerparity.translation.importers.keras.tracing import Tracer
from layerparity.translation.ir.program import Value, mapped
from layerparity.translation.passes.layout.placement import rearranged
from parity_core.backends.tensorflow_keras import graphs
from parity_core.undoing import attribute_set
from parity_core.vocabulary import Op


@contextmanager
def functions_read(tracer: Tracer, ruled: Mapping[Any, Any]) -> Iterator[None]:
    """The functions among the keys of `ruled` have rules of the user's."""
    readers: dict[Any, Callable[..., Any]] = {
        graphs.dropout_function(): _dropout,
        tf.concat: partial(_concat, tracer),
        graphs.function_of_keras_3("numpy", "take"): _take,
        graphs.function_of_keras_3("numpy", "take_along_axis"): _take_along_axis,
        graphs.function_of_keras_3("numpy", "einsum"): _einsum,
        graphs.function_of_keras_3("nn", "dot_product_attention"): _attention,
        **{each: _foreign for each in ruled if callable(each)},
    }
    loops = {
        **dict.fromkeys(graphs.recurrent_loops(), looping.stepped_through_time),
        **dict.fromkeys((tf.map_fn, tf.vectorized_map), looping.mapped_over_rows),
        tf.scan: looping.scanned_over_rows,
    }
    with ExitStack() as undo:
        for function, reader in readers.items():
            undo.enter_context(
                graphs.in_a_graph_replaced(function, partial(_read_by, tracer, reader))
            )
        for loop, stand_in in loops.items():
            undo.enter_context(graphs.in_a_graph_replaced(loop, partial(stand_in, tracer)))
        yield


def _read_by(tracer: Tracer, reader: Callable[..., Any], function: Any) -> Callable[..., Any]:
    def called(*args: Any, **kwargs: Any) -> Any:
        is_of_a_loop = function.__name__ != "concat" or tracer.decisions.counts
        if is_of_a_loop:
            try:
                with attribute_set(tracer.steps, "spelling", function.__name__):
                    return tracer.whole(
                        _undropped if reader is _dropout else function, reader, args, kwargs
                    )
            except NotDescribed:
                pass
        return function(*args, **kwargs)

    return called


def _foreign(call: Call, *args: Any, **kwargs: Any) -> list[Value]:
    def described(leaf: Any) -> Any:
        return call.operand(leaf) if tf.is_tensor(leaf) else leaf

    args, kwargs = mapped(described, (args, kwargs))
    return call.gives_all(Op.FOREIGN, args=args, kwargs=kwargs, why="")


def _undropped(x: Any, *args: Any, **kwargs: Any) -> Any:
    """Dropout's own arguments hold a seed, which cannot leave the graph."""
    return tf.convert_to_tensor(x)


def _dropout(call: Call, x: Any, rate: Any, noise_shape: Any, *args: Any, **kwargs: Any) -> Value:
    given, rank = call.tensor(x), call.result.rank
    rate = call.constant(rate) if tf.is_tensor(rate) else float(rate)
    if noise_shape is None:
        return call.gives(Op.DROPOUT, x=given, rate=rate)
    sizes = call.numbers(noise_shape) if tf.is_tensor(noise_shape) else list(noise_shape)
    axes = [
        rank - len(sizes) + axis for axis, n in enumerate(sizes) if not (type(n) is int and n == 1)
    ]
    if len(axes) == rank:
        return call.gives(Op.DROPOUT, x=given, rate=rate)
    return call.gives(Op.SHARED_DROPOUT, x=given, axes=axes, rate=rate)


def _concat(tracer: Tracer, call: Call, values: Any, axis: Any, name: str = "") -> Value:
    """After a loop. A list of one would make no node, and its run would differ from the others."""
    if not isinstance(values, list | tuple) or not all(
        isinstance(traced(x).meaning, Value) for x in values
    ):
        raise NotDescribed
    tensors, (along,) = list(map(call.tensor, values)), call.axes(axis, call.result.rank)
    count = tracer.decisions.counts.get(call.steps.line())
    if (
        count is None
        or count.number != len(tensors)
        or len(set(tensors)) > 1
        or _is_of_a_round(tensors[0], count)
    ):
        return call.gives(Op.CONCAT, tensors=tensors, axis=along)
    counts = [count if each == along else 1 for each in range(call.result.rank)]
    return call.gives(Op.TILE, x=tensors[0], counts=counts)


def _is_of_a_round(x: Value, count: Value) -> bool:
    """Whether it was made after the loop began, which a loop of one round does not show."""
    items = x.step.scope.items if x.step else []
    before = items[: items.index(x.step)] if x.step else []
    return any(getattr(each, "op", None) is Op.ROUNDS and count in each.operands for each in before)  # type: ignore[union-attr]


def _take(call: Call, x: Any, indices: Any, axis: int | None = None) -> Value:
    """Keras spells out negative indices, which torch takes as they are."""
    if axis is None or not isinstance(traced(x).meaning, Value):
        raise NotDescribed
    return gather(call, x, traced(indices), axis)


def _take_along_axis(call: Call, x: Any, indices: Any, axis: int | None = None) -> Value:
    if axis is None:
        raise NotDescribed
    steps, given, ids = call.steps, call.tensor(x), call.tensor(indices)
    axis %= given.rank
    ids = steps.add(Op.MOD, ids, x=ids, y=steps.size(given, axis))
    return call.gives(Op.GATHER, x=given, axis=axis, indices=ids, broadcasts=True)


def _einsum(call: Call, equation: str, *operands: Any, **settings: Any) -> Value:
    """Keras turns some equations into reshapes and products."""
    tensors = list(map(call.tensor, operands))
    if {each.dtype for each in tensors} != {call.result.dtype}:
        raise NotDescribed
    return call.gives(Op.EINSUM, equation=equation.replace(" ", ""), operands=tensors)


def _attention(
    call: Call,
    query: Any,
    key: Any,
    value: Any,
    bias: Any = None,
    mask: Any = None,
    scale: Any = None,
    is_causal: bool = False,
    **others: Any,
) -> Value:
    """With a mask it is left to its nodes. torch gives another result where all keys are hidden."""
    steps, given = call.steps, list(map(call.tensor, (query, key, value)))
    has_shared_keys = len({(each.shape or ())[2] for each in given}) > 1
    if bias is not None or mask is not None or has_shared_keys or any(others.values()):
        raise NotDescribed
    heads_first = [0, 2, 1, 3]
    named = dict(
        zip(("query", "key", "value"), (steps.permuted(x, heads_first) for x in given), strict=True)
    )
    scale = call.constant(scale) if tf.is_tensor(scale) else scale
    is_usual = scale is None or abs(scale * (given[0].shape or ())[-1] ** 0.5 - 1) < 1e-7
    settings = {"mask": None, "is_causal": bool(is_causal), "rate": 0.0, "queries_per_key": 1}
    like = rearranged(call.result, heads_first)
    attended = steps.add(
        Op.ATTENTION, like, **named, **settings, scale=None if is_usual else float(scale)
    )
    return steps.permuted(attended, heads_first)
