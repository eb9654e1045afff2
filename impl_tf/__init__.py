"""The TensorFlow twin."""

import keras

from impl_tf.subsampling import ConvSubsampling

if keras.backend.backend() != "tensorflow":
    raise ImportError(
        f"Keras is running on its {keras.backend.backend()} backend, so this would not be "
        "TensorFlow. Set KERAS_BACKEND=tensorflow before Keras is imported."
    )

__all__ = ["ConvSubsampling"]
