"""The tensors of one side, whoever owns them, with all that is known of each."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from parity_core.arrays import Array
from parity_core.graph.nodes import Graph
from parity_core.layers import Layer, Slot, Weight
from parity_core.side import Side

ValueOf = Callable[[Weight], Array]
# Roles that follow the first tensor of their layer, by the names that a raw weight may have.
_FOLLOWERS = {
    "bias": "bias",
    "beta": "bias",
    "offset": "bias",
    "mean": "mean",
    "var": "variance",
    "variance": "variance",
}
_SYNONYMS = {
    **dict.fromkeys(("weight", "kernel", "gamma", "scale", "embeddings", "embedding", "table"), ""),
    **dict.fromkeys(
        ("proj", "layer", "layers", "running", "moving", "parametrizations", "model"), ""
    ),
    **{"q": "query", "k": "key", "v": "value", "o": "out", "output": "out", "attn": "attention"},
    **{
        "ln": "norm",
        "layernorm": "norm",
        "normalization": "norm",
        "beta": "bias",
        "var": "variance",
    },
    **{"original0": "g", "original1": "value", "blocks": "block", "offset": "bias"},
}


@dataclass(frozen=True, eq=False)
class Tensor:
    """One tensor in the neutral layout, which is the sum of its slots.

    A raw one, of no known kind of layer, has no `role`, and its layout is its own. Tensors of one
    `group`, such as a kernel and its bias, change places together. `order` is that of first use.
    """

    name: str
    layer: Layer
    group: object
    role: str | None
    slots: tuple[Slot, ...]
    order: int | None
    part: str = ""

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self.slots[0].shape

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    @property
    def weights(self) -> list[Weight]:
        return [slot.weight for slot in self.slots]

    @cached_property
    def follows(self) -> str | None:
        """Its role, if that is a minor one."""
        if self.role:
            return (
                None
                if self.role in ("kernel", "table", "scale")
                else _FOLLOWERS.get(self.role, self.role)
            )
        return _FOLLOWERS.get(
            self.weights[0].own_name.removeprefix("running_").removeprefix("moving_")
        )

    @property
    def is_constant(self) -> bool:
        """A stored table or mask that nothing trains, and that the other side may compute."""
        is_parameter = any(weight.is_trainable or weight.is_parameter for weight in self.weights)
        return not (self.role or self.follows or is_parameter)

    @cached_property
    def spellings(self) -> list[tuple[str, ...]]:
        """Its path in words, by the layers' names and by the attributes that hold them."""
        lineage = self.layer.lineage()[1:]
        by_name = [layer.own_name for layer in lineage if not _is_automatic(layer)]
        by_attribute = [word for each in lineage for word in each.attributes]
        own = [self.part, self.role or self.weights[0].own_name]
        return [_words([*path, *own]) for path in (by_name, by_attribute)]

    def read(self, value_of: ValueOf) -> Array:
        first, *rest = (slot.arrange(value_of(slot.weight)) for slot in self.slots)
        return sum(rest, first)

    def fills(self, values: Array) -> list[tuple[Slot, Array]]:
        """A sum goes whole into the first of its slots."""
        return [
            (slot, np.zeros_like(values) if index else values)
            for index, slot in enumerate(self.slots)
        ]


def tensors_of(side: Side, graph: Graph) -> list[Tensor]:
    """A tied weight is listed once."""
    used = dict.fromkeys(value.weight.key for value in graph.values() if value.weight)
    order = {key: index for index, key in enumerate(used)}
    found, seen = [], set[int]()
    for layer in side.layers():
        for unit in layer.units:
            part = unit.name.removeprefix(layer.path).lstrip(".")
            for role in unit.roles:
                slots, weight = tuple(unit.slots_for(role)), unit.slots_for(role)[0].weight
                is_shared = sum(s.weight is weight for u in layer.units for s in u.slots) > 1
                name = weight.name + f"[{part or role}]" * is_shared
                if weight.key not in seen:
                    found.append(
                        Tensor(name, layer, unit, role, slots, order.get(weight.key), part)
                    )
        seen |= {slot.weight.key for unit in layer.units for slot in unit.slots}
        raw = [
            Tensor(w.name, layer, w, None, (Slot("", w),), order.get(w.key))
            for w in layer.weights
            if w.key not in seen
        ]
        is_one_layer = sum(not each.follows for each in raw) <= 1
        found += [
            Tensor(t.name, layer, layer, None, t.slots, t.order) if is_one_layer else t for t in raw
        ]
        seen |= {weight.key for weight in layer.weights}
    return sorted(found, key=lambda tensor: len(order) if tensor.order is None else tensor.order)


def name_likeness(a: Tensor, b: Tensor) -> float:
    """From 0 to 1. Words count as a set, and numbers must be the same in order."""

    def likeness(ours: Sequence[str], theirs: Sequence[str]) -> float:
        words = [
            {w for w in each if not w.isdigit()} - {"bias", "mean", "variance"}
            for each in (ours, theirs)
        ]
        numbers = [[w for w in each if w.isdigit()] for each in (ours, theirs)]
        shared = len(words[0] & words[1]) / max(len(words[0] | words[1]), 1)
        last = [
            [w for w in each if w in own][-1:]
            for each, own in zip((ours, theirs), words, strict=True)
        ]
        return (
            (shared + bool(last[0] and last[0] == last[1]))
            / 2
            * (1 if numbers[0] == numbers[1] else 0.45)
        )

    return max(likeness(ours, theirs) for ours in a.spellings for theirs in b.spellings)


def _words(parts: Sequence[str]) -> tuple[str, ...]:
    found = (w for part in parts for w in re.findall(r"original[01]|[a-z]+|\d+", part.lower()))
    return tuple(filter(None, (_SYNONYMS.get(word, word) for word in found)))


def _is_automatic(layer: Layer) -> bool:
    """As dense_7 is, which only counts the layers that the process has made."""
    letters = re.sub(r"_\d+$", "", layer.own_name).replace("_", "")
    return letters == layer.class_name.lower() and layer.attributes != (layer.own_name,)
