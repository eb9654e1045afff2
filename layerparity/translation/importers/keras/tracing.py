"""One run of a model in a graph whose free sizes are unknown, written down as steps.

Keras and TensorFlow make such a graph so that it holds at every size. Each node is also run on real
values as it is made. So every tensor has an `example`, and Python can still ask what is in one.
"""

import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from traceback import walk_stack
from typing import Any, Protocol

import numpy as np
import tensorflow as tf

from layerparity.translation.importers.keras.calls import Call, Meaning, NotDescribed, array_of
from layerparity.translation.importers.keras.deciding import Decisions
from layerparity.translation.importers.keras.numbers import MOST_NUMBERS, as_numbers
from layerparity.translation.importers.keras.operations import READERS
from layerparity.translation.importers.keras.steps import Steps
from layerparity.translation.importers.keras.tensors import Traced
from layerparity.translation.ir.program import Value
from parity_core.arrays import Array
from parity_core.backends.tensorflow_keras.graphs import (
    WatchedGraph,
    attributes_of,
    eagerly,
    run_node,
)
from parity_core.source_lines import is_users
from parity_core.undoing import attribute_set
from parity_core.vocabulary import Op

# A constant up to this size is kept, in case no operation describes how it is made.
LARGEST_TABLE = 1_000_000
# These make a constant whose step says more than its values do.
_WRITTEN_OUT = ("Range", "Fill")


class Weights(Protocol):
    @property
    def is_stock_code(self) -> bool: ...

    def read(self, variable: Any) -> Meaning: ...

    def written(self, handle: Any) -> None: ...

    def table(self, array: Array) -> Value: ...


class Tracer:
    """The user has rules for the kinds of node that are `ruled`."""

    def __init__(self, steps: Steps, weights: Weights, ruled: Collection[str]) -> None:
        self.steps, self._weights, self._ruled = steps, weights, ruled
        self.graph, self.decisions = WatchedGraph(self), Decisions(steps)
        self.table, self._is_busy = weights.table, False
        # Whether some node could not be run, so that later examples may not fit together.
        self.has_guessed = False

    @property
    def is_on(self) -> bool:
        return not self._is_busy and self.graph.is_current

    @contextmanager
    def busy(self) -> Iterator[None]:
        with attribute_set(self, "_is_busy", True):
            yield

    def new(self, meaning: Meaning, example: Any, free: Collection[int] = ()) -> Traced:
        """A tensor of the graph that no node of it explains."""
        with eagerly():
            example = tf.convert_to_tensor(example)
        shape = [None if axis in free else size for axis, size in enumerate(example.shape)]
        tensor = Traced.of(tf.compat.v1.placeholder(example.dtype, shape), example)
        tensor.meaning = meaning
        return tensor

    def whole(
        self, function: Callable[..., Any], reader: Callable[..., Any], args: Any, kwargs: Any
    ) -> Any:
        """Call a function, and let `reader` describe it in the place of its nodes. If that raises
        `NotDescribed`, so does this."""
        with self.busy():
            output = function(*args, **kwargs)
            # It may give what it was given, which must keep its own meaning.
            made = [tf.identity(x) if hasattr(x, "meaning") else x for x in tf.nest.flatten(output)]
        examples = tf.nest.flatten(self._on_examples(function, args, kwargs))
        results = [Traced.of(x, example) for x, example in zip(made, examples, strict=True)]
        self._bind(results, reader(self._call(results), *args, **kwargs))
        return tf.nest.pack_sequence_as(output, results)

    def layer(
        self, function: Callable[..., Any], read: Callable[[Call], Any], args: Any, kwargs: Any
    ) -> Any:
        """As `whole`, but the graph never sees it, which is much faster. The `results` that `read`
        gets have no free axes, and the steps that it adds must tell which are."""
        output = self._on_examples(function, args, kwargs)
        examples = tf.nest.flatten(output)
        likes = [Value(each.dtype.name, tuple(each.shape)) for each in examples]
        values = tf.nest.flatten(read(Call(self.steps, likes, self.table)))
        results = [self.new(x, y, x.free) for x, y in zip(values, examples, strict=True)]
        return tf.nest.pack_sequence_as(output, results)

    def _on_examples(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        self._name(tf.nest.flatten((args, kwargs)))
        given, named = tf.nest.map_structure(lambda x: getattr(x, "example", x), (args, kwargs))
        with self.busy(), eagerly():
            return function(*given, **named)

    def captured(self, given: Any, symbolic: Any) -> None:
        if not hasattr(symbolic, "meaning"):
            is_a_handle = given.dtype == tf.resource
            Traced.of(symbolic, given).meaning = given if is_a_handle else np.asarray(given)

    def node(self, node: Any) -> None:
        if node.type == "Const":  # Even within a stock layer, which may keep it for later.
            with eagerly():
                example = tf.constant(
                    array := tf.make_ndarray(node.get_attr("value")), node.outputs[0].dtype
                )
            Traced.of(node.outputs[0], example).meaning = array
        elif node.type != "Placeholder" and not self._is_busy:
            with attribute_set(self.steps, "spelling", node.type):
                self._follow(node)

    def _follow(self, node: Any) -> None:
        handles = [each.example for each in node.inputs if each.dtype == tf.resource]
        variable = self.graph.used_variables.get(id(handles[0])) if handles else None
        if handles and node.type not in ("ReadVariableOp", "ResourceGather", "VariableShape"):
            self._weights.written(handles[0])
        if not node.outputs:
            return
        attributes = attributes_of(node)
        examples = self._examples(node, attributes)
        results = [Traced.of(x, y) for x, y in zip(node.outputs, examples, strict=True)]
        self._name(node.inputs)
        if variable is not None:
            node.inputs[0].meaning = self._weights.read(variable)
        self._bind(results, self._meanings(node, attributes, results))

    def _examples(self, node: Any, attributes: dict[str, Any]) -> list[Any]:
        with suppress(tf.errors.UnimplementedError, tf.errors.NotFoundError, TypeError):
            return run_node(node, [each.example for each in node.inputs], attributes)
        self.has_guessed = True  # It has no rule either, so the model will be refused.
        with eagerly():
            shapes = ([size or 1 for size in x.shape] if x.shape.rank else [] for x in node.outputs)
            return [tf.zeros(s, x.dtype) for s, x in zip(shapes, node.outputs, strict=True)]

    def _meanings(self, node: Any, attributes: dict[str, Any], results: list[Traced]) -> Any:
        is_constant = not node.op_def.is_stateful and "Random" not in node.type
        is_constant = is_constant and all(_is_constant(each.meaning) for each in node.inputs)
        if is_constant and node.type not in _WRITTEN_OUT and all(map(_is_small, results)):
            return [np.asarray(each.example) for each in results]
        found = as_numbers(self.steps, node, attributes) or self._read(node, attributes, results)
        found = found if isinstance(found, list) else [found]
        for value, result in zip(found, results, strict=True):
            is_kept = is_constant and result.example.shape.num_elements() <= LARGEST_TABLE
            if is_kept and isinstance(value, Value) and result.dtype.is_numpy_compatible:
                value.array = np.asarray(result.example)
        return found

    def _read(self, node: Any, attributes: dict[str, Any], results: list[Traced]) -> Any:
        call, why = self._call(results), ""
        if node.type in READERS and node.type not in self._ruled:
            try:
                return READERS[node.type](call, *node.inputs, **attributes)
            except NotDescribed as error:
                why = str(error)
        if node.type not in self._ruled and (function := _function_being_called()):
            why = f"{why} (in {function})".strip()
        operands = (x for x in node.inputs if x.dtype not in (tf.resource, tf.string))
        return call.gives_all(
            Op.FOREIGN, args=tuple(map(call.operand, operands)), kwargs={}, why=why
        )

    def _call(self, results: list[Traced]) -> Call:
        return Call(self.steps, [each.like() for each in results], self._weights.table)

    def _bind(self, results: list[Traced], meanings: Any) -> None:
        meanings = meanings if isinstance(meanings, list) else [meanings]
        for result, meaning in zip(results, meanings, strict=True):
            result.meaning = meaning

    def _name(self, tensors: Any) -> None:
        named = [(x, x.value) for x in tensors if isinstance(x, Traced) and x.value is not None]
        self.steps.name(named, by_any_code=self._weights.is_stock_code)


def _is_constant(meaning: Any) -> bool:
    array = array_of(meaning) if isinstance(meaning, Value | np.ndarray) else None
    return array is not None and array.dtype != object


def _is_small(result: Traced) -> bool:
    """One number, or a few whole ones such as axes."""
    count = result.example.shape.num_elements()
    if result.dtype in (tf.variant, tf.resource):
        return False
    return bool(count == 1 or (count <= MOST_NUMBERS and not result.dtype.is_floating))


def _function_being_called() -> str:
    """The outermost of a framework's that the model's code has called, wrappers aside."""
    found = ""
    for frame, _ in walk_stack(sys._getframe()):
        name = frame.f_code.co_name
        if is_users(frame.f_code) or name == "call":
            break
        is_a_wrapper = name.startswith(("_", "<")) or any(
            w in name for w in ("wrap", "handler", "new_func")
        )
        if not is_a_wrapper and "layerparity" not in frame.f_globals.get("__name__", ""):
            found = name
    return found
