"""What a cause gets to look at, and what it answers."""

from dataclasses import dataclass
from typing import Any

from layerparity.diagnosis.alignment import Track
from layerparity.diagnosis.trace import Call
from layerparity.report import Cause
from weight_transfer.running.noise_rule import Gap


@dataclass(frozen=True)
class Scene:
    reference: Track
    port: Track
    gap: Gap

    @property
    def tracks(self) -> tuple[Track, Track]:
        """torch first: its experiments are the quicker."""
        pair = (self.reference, self.port)
        return pair if self.reference.side.is_torch or not self.port.side.is_torch else pair[::-1]


@dataclass(frozen=True)
class Finding:
    """`calls` overrides, for the side of each, the call that is blamed. By default: its site."""

    cause: Cause
    evidence: str
    fix: str
    calls: tuple[Call, ...] = ()


def setting(layer: Any, *names: str) -> Any:
    """The first of several names for one setting, as the frameworks spell it differently."""
    return next((getattr(layer, name) for name in names if hasattr(layer, name)), None)
