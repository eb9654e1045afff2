"""Speed, and nothing that changes a result.

Keras runs a recurrent layer step by step in Python, a millisecond or more each. Such layers are
therefore traced once. Only Keras's own qualify: a user's code may do otherwise in a graph.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import tensorflow as tf

from parity_core.backends.tensorflow_keras.libraries import classes, is_libraries_own


def is_stock_recurrent(layer: Any) -> bool:
    if type(layer) not in classes("LSTM", "GRU", "SimpleRNN"):
        return False
    names = ("call", "activation", "recurrent_activation")
    is_stock = all(is_libraries_own(getattr(layer, name)) for name in names if hasattr(layer, name))
    return is_stock and not (layer.stateful or layer.unroll)


def traced(call: Callable[..., Any]) -> Callable[..., Any]:
    function = tf.function(lambda given: call(*given[0], **given[1]), autograph=False)

    def of_any_size(value: Any) -> Any:
        if not tf.is_tensor(value):
            return value
        return tf.TensorSpec([None, None, *value.shape[2:]], value.dtype)

    def run(*args: Any, **kwargs: Any) -> Any:
        if tf.executing_eagerly() and not kwargs.get("training"):
            # Only what the layer itself raises is a finding.
            with suppress(TypeError, ValueError, tf.errors.OpError):
                specs = tf.nest.map_structure(of_any_size, (args, kwargs))
                return function.get_concrete_function(specs)((args, kwargs))
        return call(*args, **kwargs)

    return run
