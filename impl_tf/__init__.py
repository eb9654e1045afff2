"""The TensorFlow twin."""

_REMEDY = "Set KERAS_BACKEND=tensorflow before Keras is imported."

try:
    import keras
except ImportError as error:
    raise ImportError(f"Keras cannot start its backend ({error}). {_REMEDY}") from error
else:
    from impl_tf.subsampling import ConvSubsampling

if keras.backend.backend() != "tensorflow":
    raise ImportError(
        f"Keras is running on its {keras.backend.backend()} backend, so this would not be "
        f"TensorFlow. {_REMEDY}"
    )

__all__ = ["ConvSubsampling"]
