"""One layer of a model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from parity_core.layers.kinds import Kind
from parity_core.layers.weights import Unit, Weight

# By Keras's names and conventions, which mean the same on both sides: momentum is the share of
# the old statistics that a step keeps.
Settings = Mapping[str, Any]


@dataclass(eq=False)
class Layer:
    """`attributes` are the attribute names that lead to it from its parent.

    `written` has the settings as its own framework spells them. `units` hold the weights that
    have a neutral layout, and `weights` all that are the layer's own.
    """

    native: Any
    path: str
    parent: "Layer | None" = None
    attributes: tuple[str, ...] = ()
    kind: Kind = Kind.OTHER
    is_stock: bool = False
    settings: Settings = field(default_factory=dict)
    written: Settings = field(default_factory=dict)
    stores_unbiased_variance: bool = False
    units: list[Unit] = field(default_factory=list)
    weights: list[Weight] = field(default_factory=list)

    @property
    def class_name(self) -> str:
        return type(self.native).__name__

    @property
    def own_name(self) -> str:
        """The last part of its path."""
        return self.path.removeprefix(self.parent.path if self.parent else "").lstrip("./")

    def lineage(self) -> list["Layer"]:
        """From the outermost layer to this one."""
        return [*(self.parent.lineage() if self.parent else ()), self]
