"""All that the rest of the diagnosis must know of a cause. Every cause has a row."""

from dataclasses import dataclass
from enum import Enum, auto

from layerparity.results import Cause


class Lies(Enum):
    """Where a user mends it, if it is found in a stock layer."""

    # In how the layer was built, so its line is the constructor's.
    IN_SETTINGS = auto()
    # In what the layer stores, so two layers that share a line still have two faults.
    IN_STORED_VALUES = auto()
    # In how the layer is called.
    IN_THE_CALL = auto()


@dataclass(frozen=True)
class Traits:
    lies: Lies
    # Whether it is what very small or large inputs are tried for. Values there are too alike to be
    # sure of anything else, so other causes count there only if no fault was found before.
    shows_at_other_scales: bool = False
    # The argument of a stock layer that it lies in, if that is always the same.
    setting: str | None = None


TRAITS: dict[Cause, Traits] = {
    "padding": Traits(Lies.IN_SETTINGS, setting="padding"),
    "kernel-layout": Traits(Lies.IN_STORED_VALUES),
    "flatten-order": Traits(Lies.IN_THE_CALL),
    "norm-epsilon": Traits(Lies.IN_SETTINGS, shows_at_other_scales=True, setting="epsilon"),
    "norm-statistics": Traits(Lies.IN_STORED_VALUES),
    "activation": Traits(Lies.IN_SETTINGS, shows_at_other_scales=True, setting="activation"),
    "weights": Traits(Lies.IN_STORED_VALUES),
    "dropout": Traits(Lies.IN_THE_CALL),
    "length": Traits(Lies.IN_THE_CALL),
    "shape": Traits(Lies.IN_SETTINGS),
    "setting": Traits(Lies.IN_SETTINGS),
    "scale": Traits(Lies.IN_SETTINGS),
    "wiring": Traits(Lies.IN_THE_CALL),
    "constant": Traits(Lies.IN_SETTINGS),
    "frozen-size": Traits(Lies.IN_THE_CALL),
    "frozen-branch": Traits(Lies.IN_THE_CALL),
    "operation": Traits(Lies.IN_SETTINGS),
    "precision": Traits(Lies.IN_THE_CALL),
    "state": Traits(Lies.IN_THE_CALL),
    "compilation": Traits(Lies.IN_THE_CALL),
    "unknown": Traits(Lies.IN_SETTINGS),
}
