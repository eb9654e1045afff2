"""What the passes must know of the framework that is being written."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from layerparity.translation.ir.program import Step


@dataclass(frozen=True)
class Target:
    # Whether it has a stock layer that does just what this step's layer does.
    has_layer: Callable[[Step], bool]
    # Where its convolutions want their channels.
    channels_last: bool
    # The names that its written code refers to, and that nothing of the user's may hide.
    reserved: Collection[str]
    # As code: the settings of its stock layers that its writer leaves out.
    defaults: Mapping[str, str]
    # The foreign calls that the user has a rule for.
    ruled: Collection[str] = ()
