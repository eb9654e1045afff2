"""One corpus entry, and the expansion of a builder into its correct and faulty pairs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import keras
import tf_keras
import torch


@dataclass(frozen=True)
class Entry:
    name: str
    build: Callable[[], tuple]  # returns (reference, port, *inputs)
    cause: str | None  # None for a correct pair
    layers: tuple[str, ...]  # acceptable names in the reference; empty if no layer is to blame


def family(builder, **faults):
    """The correct pair, then one entry for each `fault=(cause, *layers)`."""
    name = builder.__name__
    entries = [Entry(name, partial(_build_seeded, builder, None), None, ())]
    for fault, (cause, *layers) in faults.items():
        build = partial(_build_seeded, builder, fault)
        entries.append(Entry(f"{name}-{fault}", build, cause, tuple(layers)))
    return entries


def _build_seeded(builder, fault):
    torch.manual_seed(0)
    # Layers that a fault leaves unloaded keep what their Keras initializer drew.
    keras.utils.set_random_seed(0)
    tf_keras.utils.set_random_seed(0)
    return builder(fault)
