"""What the passes are told of Keras."""

import ast
from pathlib import Path

from layerparity.translation.passes.target import Target
from layerparity.translation.writers.keras.rules import has_layer

HELPERS_SOURCE = Path(__file__).with_name("helpers.py").read_text()
# By name, in their order.
HELPERS = {
    each.name: each
    for each in ast.parse(HELPERS_SOURCE).body
    if isinstance(each, ast.FunctionDef | ast.ClassDef)
}
# What a translation's own code refers to.
RESERVED = frozenset(HELPERS).union(
    """keras initializers layers ops np math Path self kwargs training load INPUTS l O I abs min max
    int float round zip range super group ValueError""".split()
)
KERAS = Target(
    has_layer,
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
