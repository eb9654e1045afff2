"""What the passes are told of Keras."""

from layerparity.translation.passes.target import Target
from layerparity.translation.writers.keras.rules import has_layer

# What a translation's own code refers to.
RESERVED = frozenset(
    """keras layers ops np math Path self kwargs training load example l O I min max int float zip
    range super group require flatten tile triangle assigned windows attention_weights resized
    root weight_norm flat_places put scattered nearest binned_mean PaddedEmbedding
    ValueError""".split()
)
KERAS = Target(
    has_layer,
    channels_last=True,
    reserved=RESERVED,
    defaults={
        **dict.fromkeys(("use_bias", "scale", "center", "trainable"), "True"),
        **dict.fromkeys(("strides", "dilation_rate", "depth_multiplier"), "1"),
        "padding": "'valid'",
    },
)
