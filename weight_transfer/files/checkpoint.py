"""What every file format is read into: named tensors that load only when asked for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from parity_core.arrays import Array
from weight_transfer.errors import CheckpointError

# Each is far above real use. docs/checkpoints.md states them.
HEADER_LIMIT = 100_000_000
ARCHIVE_LIMIT = 32 * 10**9
FRONT_END_LIMIT = 2 * 10**9
SETTINGS_LIMIT = 10_000_000


@dataclass(frozen=True, slots=True)
class Tensor:
    shape: tuple[int, ...]
    read: Callable[[], Array]


@dataclass(frozen=True, slots=True)
class Module:
    """A pickled torch module: the name of its class, and its attributes."""

    origin: str
    attributes: dict[str, Any]


@dataclass
class Checkpoint:
    """`config` is the toolkit's own settings file. `stamp` is set in files that we wrote."""

    form: str
    tensors: dict[str, Tensor]
    config: Any = None
    stamp: str | None = None
    # Keras 3 stores tensors by position, and each layer's name beside them.
    layer_names: dict[str, str] = field(default_factory=dict)
    modules: dict[str, Module] = field(default_factory=dict)
    # YAML files beside the weights, by name. A tagged mapping has its tag under "!tag", as in
    # {"!tag": "!new:a.B", "size": 3}. Any other tagged value is {"!tag": "!ref", "!value": "<x>"}.
    sidecars: dict[str, Any] = field(default_factory=dict)


def require_within(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise CheckpointError(
            f"{what} is {size / 1e6:,.0f} MB, over the limit of {limit / 1e6:,.0f} MB; "
            "save the front end's weights alone"
        )


def truncated(detail: object) -> CheckpointError:
    return CheckpointError(
        f"the file is truncated or damaged ({detail}); copy or download it again"
    )


def brief(error: Exception) -> str:
    return " ".join(str(error).split())[:160] or type(error).__name__
