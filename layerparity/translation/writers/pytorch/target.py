"""What the passes and the shared writer are told of PyTorch."""

from pathlib import Path

from torch import nn

from layerparity.translation.passes.target import Target
from layerparity.translation.writers.calls import Dialect
from layerparity.translation.writers.pytorch.initializers import Initializers
from layerparity.translation.writers.pytorch.operands import Tensor
from layerparity.translation.writers.pytorch.rules import TABLE
from layerparity.translation.writers.pytorch.steps import TorchStep
from layerparity.translation.writers.text import Helpers

HELPERS = Helpers(Path(__file__).with_name("helpers.py"))
# What a translation's own code refers to.
RESERVED = frozenset(HELPERS.trees).union(
    """torch nn F np math Path partial self load load_file l O I abs min max int float round zip
    range super ValueError""".split()
)
TARGET = Target(
    TABLE.has_layer,
    channels_last=False,
    reserved=RESERVED,
    defaults={
        **dict.fromkeys(("stride", "dilation", "groups"), "1"),
        "padding": "0",
        "bias": "True",
    },
)
_ATTRIBUTES = frozenset([*dir(nn.Module()), "losses", "added_loss", "penalties", "is_initialized"])
PYTORCH = Dialect(
    TARGET,
    Tensor,
    TorchStep,
    Initializers,
    of_a_model=_ATTRIBUTES,
    of_a_layer=_ATTRIBUTES,
    # Keras takes integers of any width.
    conversions={"bool": "{}.bool()", "int": "{}.long()"},
    cond=None,
)
