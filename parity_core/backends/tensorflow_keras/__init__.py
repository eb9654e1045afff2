"""TensorFlow, with the layers of Keras 3 and of Keras 2."""

from parity_core.backends.tensorflow_keras.framework import TensorFlow

FRAMEWORK = TensorFlow()
