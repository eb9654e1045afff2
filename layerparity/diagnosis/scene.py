"""What a cause gets to look at, and what it answers."""

from dataclasses import dataclass
from typing import Any

from layerparity.diagnosis.alignment import Track
from layerparity.diagnosis.trace import Call
from layerparity.report import Cause
from weight_transfer.running.frameworks import library_classes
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


def is_kind(call: Call | None, *words: str) -> bool:
    """Whether the layer's class, or a framework class above it, has one of these in its name."""
    if call is None or call.is_fused_activation or not call.is_leaf:
        return False
    names = [type(call.layer).__name__, *library_classes(call.layer)]
    return any(word in name for name in names for word in words)


def setting(layer: Any, *names: str) -> Any:
    """The first of several names for one setting, as the frameworks spell it differently."""
    return next((getattr(layer, name) for name in names if hasattr(layer, name)), None)
