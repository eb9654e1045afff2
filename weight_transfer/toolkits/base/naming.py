"""What a toolkit calls the front end's tensors, and how it lays them out."""

import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from conformer_spec import Spec

ROLES = ("kernel", "bias", "scale", "offset", "mean", "variance")
TORCH = (".weight", ".bias", ".weight", ".bias", ".running_mean", ".running_var")
TF = ("/kernel", "/bias", "/gamma", "/beta", "/moving_mean", "/moving_variance")
KERAS_3 = ("/vars/0", "/vars/1", "/vars/0", "/vars/1", "/vars/2", "/vars/3")
# Stored beside the weights, but no part of what the front end computes.
_IGNORED = re.compile(r"\.num_batches_tracked$|/seed_generator/|^save_counter$|^_CHECKPOINTABLE")


def parent_of(prefix: str) -> str:
    return re.sub(r"[^./]*[./]?$", "", prefix, count=1)


@dataclass(frozen=True)
class Naming:
    """Layer names are templates. {i} counts stages from 0 and {n} from 1; {slot} also counts
    activations, as nn.Sequential does; {_i} is Keras's "", "_1", "_2".

    `scope` matches every key of the front end, so that one we do not expect is noticed.
    `home` matches the prefixes that the toolkit's whole models put before it.
    `beside` matches the keys of its siblings that show something about it.
    `axes` gives, for each axis of a stored 2-D kernel, the neutral axis that it holds.
    """

    conv: str
    norms: tuple[str, ...] = ()
    projections: tuple[str, ...] = ()
    roles: tuple[str, ...] = TORCH
    scope: str = ""
    home: str = "(?!)"
    beside: str = "(?!)"
    axes: tuple[int, ...] = (3, 2, 0, 1)
    # Names such as conv1 could be any model's, so away from home they identify nothing.
    commonplace: bool = False
    # Whether activations are layers beside the convolutions, so that a pickled module shows them.
    chained: bool = False

    @property
    def is_torch(self) -> bool:
        return self.roles is TORCH

    def key(self, template: str, role: str, index: int = 0, slot: int = 0) -> str:
        layer = template.format(i=index, n=index + 1, slot=slot, _i=f"_{index}" if index else "")
        return layer + self.roles[ROLES.index(role)]

    @cached_property
    def kernel_pattern(self) -> re.Pattern[str]:
        """Matches the key of any stage's kernel, and captures its number."""
        literal = re.escape(self.conv + self.roles[0]).replace(r"\{_i\}", r"(?:_(\d+))?")
        return re.compile(re.sub(r"\\\{\w+\\\}", r"(\\d+)", literal))

    def prefixes(self, keys: Iterable[str]) -> Iterator[str]:
        first = self.key(self.conv, "kernel")
        for key in keys:
            if key.endswith(first) and re.search(r"(^|[./_])$", prefix := key[: -len(first)]):
                yield prefix

    def is_home(self, prefix: str) -> bool:
        return re.search(self.home, prefix) is not None

    def keys_under(self, prefix: str, keys: Iterable[str]) -> list[str]:
        inside = [key for key in keys if key.startswith(prefix)]
        copies = tuple(other for other in self.prefixes(inside) if other != prefix)
        return [
            key
            for key in inside
            if not key.startswith(copies)
            if re.match(self.scope, key[len(prefix) :]) and not _IGNORED.search(key[len(prefix) :])
        ]

    def keys_beside(self, prefix: str, keys: Iterable[str]) -> list[str]:
        parent = parent_of(prefix)
        inside = (key for key in keys if key.startswith(parent) and not key.startswith(prefix))
        return [key for key in inside if re.match(self.beside, key[len(parent) :])]

    def keys_for(self, spec: Spec, present: Container[str] = ()) -> dict[str, str]:
        """Neutral name -> key. Of a layer's several names, the first that is `present` is used."""
        slots = np.cumsum([0] + [1 if s.depthwise else 2 for s in spec.stages])
        keys = {}
        for name in spec.weight_shapes():
            *_, part, role = name.split(".")
            index = 0 if part == "projection" else int(name.split(".")[1])
            templates = {"conv": (self.conv,), "norm": self.norms}.get(part, self.projections)
            options = [self.key(template, role, index, slots[index]) for template in templates]
            options = options or [name]
            keys[name] = next((key for key in options if key in present), options[0])
        return keys

    def kernel_axes(self, rank: int, depthwise: bool = False) -> tuple[int, ...]:
        if self.is_torch:
            return self.axes if rank == 4 else tuple(reversed(range(rank)))
        if depthwise and self.roles is KERAS_3:  # It keeps (..., channels, 1).
            return (*range(rank - 2), rank - 1, rank - 2)
        return tuple(range(rank))

    def stored_axes(self, spec: Spec) -> dict[str, tuple[int, ...]]:
        """For each tensor, the transposition from the neutral layout to the stored one."""
        depthwise = [f"stages.{i}.conv.kernel" for i, s in enumerate(spec.stages) if s.depthwise]
        return {
            name: self.kernel_axes(len(shape), name in depthwise)
            if name.endswith("kernel")
            else tuple(range(len(shape)))
            for name, shape in spec.weight_shapes().items()
        }
