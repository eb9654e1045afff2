"""Building a nested Keras model in time that does not grow with its depth."""

from contextlib import AbstractContextManager

import tensorflow as tf
from keras.src.layers import layer

from parity_core.undoing import replaced


def built_in_one_trace() -> AbstractContextManager[None]:
    """Keras builds a layer that has no `build` by tracing it, and each layer within does the same
    inside that trace. The outermost trace reaches them all, so the others are left out."""
    return replaced(
        layer,
        "might_have_unbuilt_state",
        lambda original: lambda given: tf.executing_eagerly() and original(given),
    )
