"""Loops that TensorFlow runs by itself: a cell through time, `map_fn` and `scan`.

The body is traced once. Traces hold no blocks, so it is first a scope of the same layer, and the
loop's step lists what it takes and gives. It becomes a block in the merged program.
"""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from layerparity.translation.importers.keras.calls import Call
from layerparity.translation.importers.keras.steps import resized
from layerparity.translation.importers.keras.tensors import python_number
from layerparity.translation.importers.keras.tracing import Tracer
from layerparity.translation.ir.building import move, new_number
from layerparity.translation.ir.program import Program, Scope, number_in
from parity_core.backends.tensorflow_keras.libraries import classes, has_a_stock_call
from parity_core.undoing import attribute_set
from parity_core.vocabulary import Op

# What these do in training depends on which frames come in one call.
_BY_CALL = ("BatchNormalization", "Dropout", "Lambda")


def stepped_through_time(tracer: Tracer, original: Callable[..., Any]) -> Callable[..., Any]:
    """What stands for Keras's own loop. It gives the last output, all of them, and the states."""

    def rnn(
        cell: Any,
        x: Any,
        states: Any,
        go_backwards: bool = False,
        mask: Any = None,
        **settings: Any,
    ) -> Any:
        is_plain = tf.is_tensor(x) and not (settings.get("time_major") or settings.get("constants"))
        if not is_plain:
            return original(cell, x, states, go_backwards=go_backwards, mask=mask, **settings)
        if mask is not None:
            mask = tf.cast(mask, tf.bool)
            mask = mask[:, ::-1] if go_backwards else mask
        x = x[:, ::-1] if go_backwards else x
        # As Keras does. A cell may draw its dropout masks in its first call, and keep them.
        first = cell(x[:, 0], states)[0]
        nothing = tf.zeros([x.size_along(0), *map(first.size_along, range(1, len(first.shape)))])

        def step(index: Any, before: Any, *old: Any) -> Any:
            output, new = cell(x[:, index], tf.nest.pack_sequence_as(states, old))
            if mask is None:
                return [output, *tf.nest.flatten(new)], [output]
            is_real, skipped = (
                mask[:, index],
                nothing if settings.get("zero_output_for_mask") else before,
            )
            pairs = zip([output, *tf.nest.flatten(new)], [skipped, *old], strict=True)
            kept = [tf.where(is_real[(..., *[None] * (len(a.shape) - 1))], a, b) for a, b in pairs]
            return kept, kept[:1]

        firsts = [nothing, *tf.nest.flatten(states)]
        last, *finals, outputs = _loop(tracer, x.size_along(1), step, firsts, axis=1)
        return last, outputs, tf.nest.pack_sequence_as(states, finals)

    return rnn


def mapped_over_rows(tracer: Tracer, original: Any) -> Callable[..., Any]:
    """What stands for `tf.map_fn` and `tf.vectorized_map`."""

    def map_fn(fn: Any, elems: Any, *args: Any, **kwargs: Any) -> Any:
        rows, results = tf.nest.map_structure(tf.convert_to_tensor, elems), []

        def step(index: Any) -> Any:
            results.append(fn(tf.nest.map_structure(lambda x: x[index], rows)))
            return [], tf.nest.flatten(results[0])

        stacked = _loop(tracer, tf.nest.flatten(rows)[0].size_along(0), step, [], axis=0)
        return tf.nest.pack_sequence_as(results[0], stacked)

    return map_fn


def scanned_over_rows(tracer: Tracer, original: Any) -> Callable[..., Any]:
    """What stands for `tf.scan`."""

    def scan(fn: Any, elems: Any, initializer: Any = None, **settings: Any) -> Any:
        if initializer is None or settings.get("reverse"):
            return original(fn, elems, initializer, **settings)
        rows = tf.nest.map_structure(tf.convert_to_tensor, elems)
        firsts = list(map(tf.convert_to_tensor, tf.nest.flatten(initializer)))

        def step(index: Any, *old: Any) -> Any:
            row = tf.nest.map_structure(lambda x: x[index], rows)
            new = tf.nest.flatten(fn(tf.nest.pack_sequence_as(initializer, old), row))
            return new, new

        results = _loop(tracer, tf.nest.flatten(rows)[0].size_along(0), step, firsts, axis=0)
        return tf.nest.pack_sequence_as(initializer, results[len(firsts) :])

    return scan


def distributed_over_time(
    tracer: Tracer, layer: Any, inputs: Any, training: Any = None, mask: Any = None
) -> Any:
    """What stands for the call of Keras 3's `TimeDistributed`, which runs its layer frame by frame.
    For most layers that is the same as one call on all frames."""
    inner = layer.layer
    takes = inspect.signature(inner.call).parameters
    given = {"training": training} if "training" in takes else {}
    parts = inner._flatten_layers()
    if mask is None and all(
        has_a_stock_call(x) and not isinstance(x, classes(*_BY_CALL)) for x in parts
    ):
        batch, time, *rest = map(inputs.size_along, range(len(inputs.shape)))
        y = inner(tf.reshape(inputs, [-1, *rest]), **given)
        return tf.reshape(y, [batch, time, *map(y.size_along, range(1, len(y.shape)))])

    def step(index: Any) -> Any:
        masks = {"mask": mask[:, index]} if mask is not None and "mask" in takes else {}
        return [], [inner(inputs[:, index], **given, **masks)]

    return _loop(tracer, inputs.size_along(1), step, [], axis=1)[0]


def _loop(
    tracer: Tracer, size: Any, step: Callable[..., Any], firsts: list[Any], axis: int
) -> list[Any]:
    """`step` takes the round's number and the states, and gives the new states and some pieces.
    The loop gives the last states, and then the pieces of all rounds stacked along `axis`."""
    steps, call = tracer.steps, Call(tracer.steps, [], tracer.table)
    count, given = getattr(size, "number", size), list(map(call.tensor, firsts))
    scope = Scope(steps.scope.module, steps.scope, site=steps.site("loop"))
    with attribute_set(steps, "scope", scope):
        index, *states = steps.step(Op.PARAMETERS, [new_number(0, is_free=True), *given]).outputs
        for state in states:
            state.follows_inputs = state.has_gradient = True
        within = [tracer.new(x, y.example, x.free) for x, y in zip(states, firsts, strict=True)]
        new, parts = step(python_number(tracer, index), *within)
        results = list(map(call.tensor, new))
        pieces = [steps.unsqueezed(call.tensor(each), [axis]) for each in parts]
    steps.scope.items.append(scope)
    wholes = [resized(each, axis, number_in(count), is_free=count is not size) for each in pieces]
    body = [index, *states, *results, *pieces]
    loop = steps.step(
        Op.LOOP,
        [*results, *wholes],
        count=count,
        states=given,
        axes=[axis] * len(pieces),
        body=body,
    )
    # Only the sizes of an example matter, so the first round stands for all.
    examples = [
        *(x.example for x in new),
        *(np.stack([x.example] * number_in(count), axis) for x in parts),
    ]
    return [
        tracer.new(x, example, x.free) for x, example in zip(loop.outputs, examples, strict=True)
    ]


def close_loops(program: Program) -> None:
    """In place, in a merged program."""
    for loop in [step for step in program.root.steps() if step.op is Op.LOOP]:
        if isinstance(listed := loop.arguments["body"], list):
            parameters, body = listed[0].step, loop.scope.new_block()
            traced, items = parameters.scope, parameters.scope.items
            if traced is loop.scope:  # Its layer has been inlined, and so has the body.
                move(items[items.index(parameters) : items.index(loop)], body)
            else:
                move([parameters, *(each for each in items if each is not parameters)], body)
                loop.scope.items.remove(traced)
            for value in (x for step in body.steps() for x in step.outputs if traced in x.names):
                value.names[loop.scope.home] = value.names[traced]
            loop.arguments["body"], body.results = body, listed[len(parameters.outputs) :]
