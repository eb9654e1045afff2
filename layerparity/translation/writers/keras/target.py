"""What the passes and the shared writer are told of Keras."""

from pathlib import Path

import keras

from layerparity.translation.passes.target import Target
from layerparity.translation.writers.calls import Dialect
from layerparity.translation.writers.keras.initializers import Initializers
from layerparity.translation.writers.keras.operands import Tensor
from layerparity.translation.writers.keras.rules import TABLE
from layerparity.translation.writers.keras.steps import KerasStep
from layerparity.translation.writers.text import Helpers

HELPERS = Helpers(Path(__file__).with_name("helpers.py"))
# What a translation's own code refers to.
RESERVED = frozenset(HELPERS.trees).union(
    """keras initializers layers ops np math Path self kwargs training load INPUTS l O I abs min max
    int float round zip range super group ValueError""".split()
)
TARGET = Target(
    TABLE.has_layer,
    channels_last=True,
    reserved=RESERVED,
    defaults={
        **dict.fromkeys(("use_bias", "scale", "center", "trainable"), "True"),
        **dict.fromkeys(("strides", "dilation_rate", "depth_multiplier"), "1"),
        "padding": "'valid'",
        "kernel_initializer": "'glorot_uniform'",
        **dict.fromkeys(("bias_initializer", "beta_initializer"), "'zeros'"),
        "gamma_initializer": "'ones'",
    },
)
KERAS = Dialect(
    TARGET,
    Tensor,
    KerasStep,
    Initializers,
    of_a_model=frozenset(dir(keras.Model(name="bare"))),
    of_a_layer=frozenset(dir(keras.layers.Layer(name="bare"))),
    # Keras may pass any input as a float.
    conversions={"bool": "ops.cast({}, 'bool')", "int": "as_int32({})"},
    cond="ops.cond",
)
