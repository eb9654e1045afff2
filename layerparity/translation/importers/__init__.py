"""From a live model to a `Program`, and nothing else. Each framework has a package here."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any

from layerparity.translation.ir.program import Module, Program
from parity_core.arrays import Arrays


class Importer(ABC):
    """Making one runs the model."""

    model: Any
    # Whether its port has any training that can be checked.
    trains: bool

    @abstractmethod
    def program(self, inlined: Collection[Module] = ()) -> Program:
        """The `inlined` modules become part of their callers, from now on."""

    @property
    @abstractmethod
    def outside(self) -> list[Arrays]:
        """What the planned cases of a check may miss: each way, and the sizes beyond the ranges."""

    @property
    def held(self) -> dict[Any, str]:
        """The modules that stay in inference mode, each with what it does in training."""
        return {}

    @abstractmethod
    def can_be_rebuilt(self) -> bool:
        """Whether the arguments that the model was built with are known."""

    @abstractmethod
    def for_another(self, model: Any) -> "Importer":
        """It makes only a few runs, enough to tell how such a model would be written."""
