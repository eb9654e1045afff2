"""All that we know of one toolkit."""

from collections.abc import Callable
from dataclasses import dataclass

from conformer_spec import Spec
from weight_transfer.files.checkpoint import Checkpoint
from weight_transfer.toolkits.base.evidence import Evidence
from weight_transfer.toolkits.base.naming import Naming


@dataclass(frozen=True)
class Toolkit:
    """`name` is its preset. `read` notes what a file shows, and what it leaves open."""

    name: str
    namings: tuple[Naming, ...]
    read: Callable[[Evidence], None]
    # Other presets that a user may well name for its files.
    aliases: tuple[str, ...] = ()
    # Whether a front end is this toolkit's, where another toolkit has the same keys.
    recognizes: Callable[[Checkpoint, str], bool] = lambda checkpoint, prefix: False
    # Refuses by name a variant that has no convolution to find.
    refuse_unseen: Callable[[Checkpoint], object] = lambda checkpoint: None
    # What its class calls the projection, if not by the first of the naming's names.
    projection_name: Callable[[Spec], str | None] = lambda spec: None
