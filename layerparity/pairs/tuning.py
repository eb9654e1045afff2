"""Speed, and nothing that changes a verdict.

Keras runs a recurrent layer step by step in Python, a millisecond or more each. A search therefore
traces such layers once. Only Keras's own qualify: a user's code may do otherwise in a graph.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from weight_transfer.running.frameworks import attribute_set, framework_of


class TracedRecurrence:
    def __init__(self, layers: Iterable[Any]) -> None:
        self._calls = [(layer, _traced(layer.call)) for layer in layers if _is_stock_rnn(layer)]

    @contextmanager
    def in_use(self) -> Iterator[None]:
        with ExitStack() as undo:
            for layer, call in self._calls:
                undo.enter_context(attribute_set(layer, "call", call))
            yield


def _is_stock_rnn(layer: Any) -> bool:
    library = framework_of(layer)
    if library == "torch" or type(layer).__name__ not in ("LSTM", "GRU", "SimpleRNN"):
        return False
    names = ("__class__", "call", "activation", "recurrent_activation")
    code = [getattr(layer, name) for name in names if hasattr(layer, name)]
    is_stock = all(str(getattr(part, "__module__", "")).startswith(f"{library}.") for part in code)
    return is_stock and not (layer.stateful or layer.unroll)


def _traced(call: Callable[..., Any]) -> Callable[..., Any]:
    tf = sys.modules["tensorflow"]
    function = tf.function(lambda given: call(*given[0], **given[1]), autograph=False)

    def of_any_size(value: Any) -> Any:
        if not tf.is_tensor(value):
            return value
        return tf.TensorSpec([None, None, *value.shape[2:]], value.dtype)

    def run(*args: Any, **kwargs: Any) -> Any:
        if kwargs.get("training") or not tf.executing_eagerly():
            return call(*args, **kwargs)
        specs = tf.nest.map_structure(of_any_size, (args, kwargs))
        try:
            return function.get_concrete_function(specs)((args, kwargs))
        except Exception:  # Only what the layer itself raises is a finding.
            return call(*args, **kwargs)

    return run
