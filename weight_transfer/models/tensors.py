"""The tensors of one side, with all that helps to pair them while their values cannot.

That is a tensor's name, when it is first used, and which others it belongs with. A layer has one
*main* tensor, such as a kernel, a table or a scale. The rest are *minor*: a bias or a statistic is
not paired by itself, but goes where its main tensor goes.
"""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from parity_core.graph.nodes import Graph
from parity_core.layers import Layer
from parity_core.layers.tensors import StoredTensor, stored_tensors
from parity_core.side import Side
from weight_transfer.models.names import Words, likeness, words_in

MAIN_ROLES = ("kernel", "table", "scale")
# By the other names that such a role or a raw weight may have.
MINOR_ROLES = {
    "bias": "bias",
    "beta": "bias",
    "offset": "bias",
    "mean": "mean",
    "var": "variance",
    "variance": "variance",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class NamedTensor(StoredTensor):
    # As the user sees it.
    name: str
    # Tensors with the same one, such as a kernel and its bias, change places together.
    group: object
    # Its place among the weights that the example uses. None if it uses none of it.
    first_use: int | None
    # Which of its layer's units it is in, such as "query", if there are several.
    part: str = ""

    @property
    def runs(self) -> bool:
        return self.first_use is not None

    @cached_property
    def minor_role(self) -> str | None:
        """None for a main tensor."""
        return _minor_role(self)

    @property
    def is_constant(self) -> bool:
        """A stored table or mask that nothing trains, and that the other side may compute."""
        is_parameter = any(weight.is_trainable or weight.is_parameter for weight in self.weights)
        return not (self.role or self.minor_role or is_parameter)

    @cached_property
    def spellings(self) -> list[Words]:
        """Its path in words, by the layers' names and by the attributes that hold them."""
        lineage = self.layer.lineage()[1:]
        by_name = [layer.own_name for layer in lineage if not _has_automatic_name(layer)]
        by_attribute = [attribute for layer in lineage for attribute in layer.attributes]
        own = [self.part, self.role or self.weight.own_name]
        return [words_in([*path, *own]) for path in (by_name, by_attribute)]


def tensors_of(side: Side, graph: Graph) -> list[NamedTensor]:
    """In the order in which the run uses them, and then those that it does not use."""
    used = dict.fromkeys(value.weight.key for value in graph.values() if value.weight)
    first_use = {key: position for position, key in enumerate(used)}
    stored = stored_tensors(side.layers())
    raw_mains = Counter(each.layer for each in stored if not (each.unit or _minor_role(each)))
    tensors = [
        NamedTensor(
            each.layer,
            each.unit,
            each.role,
            each.slots,
            name=_name_of(each),
            group=_group_of(each, raw_mains[each.layer]),
            first_use=first_use.get(each.weight.key),
            part=_part_of(each),
        )
        for each in stored
    ]
    return sorted(tensors, key=lambda tensor: first_use.get(tensor.weight.key, len(first_use)))


def name_likeness(a: NamedTensor, b: NamedTensor) -> float:
    """From 0 to 1, by whichever of their spellings are most alike."""
    return max(likeness(ours, theirs) for ours in a.spellings for theirs in b.spellings)


def _minor_role(tensor: StoredTensor) -> str | None:
    if tensor.role is None:
        name = tensor.weight.own_name.removeprefix("running_").removeprefix("moving_")
        return MINOR_ROLES.get(name)
    if tensor.role in MAIN_ROLES:
        return None
    return MINOR_ROLES.get(tensor.role, tensor.role)


def _group_of(tensor: StoredTensor, raw_mains_in_its_layer: int) -> object:
    if tensor.unit:
        return tensor.unit
    # Among several raw kernels, nothing says which one a bias belongs to.
    return tensor.layer if raw_mains_in_its_layer <= 1 else tensor.weight


def _part_of(tensor: StoredTensor) -> str:
    return tensor.unit.name.removeprefix(tensor.layer.path).lstrip(".") if tensor.unit else ""


def _name_of(tensor: StoredTensor) -> str:
    """Its weight's, and which piece of that it is if the weight holds several tensors."""
    slots = (slot for unit in tensor.layer.units for slot in unit.slots)
    pieces = [slot for slot in slots if slot.weight is tensor.weight]
    if len(pieces) > 1:
        return f"{tensor.weight.name}[{_part_of(tensor) or tensor.role}]"
    return tensor.weight.name


def _has_automatic_name(layer: Layer) -> bool:
    """As dense_7 is, which only counts the layers that the process has made."""
    letters = re.sub(r"_\d+$", "", layer.own_name).replace("_", "")
    return letters == layer.class_name.lower() and layer.attributes != (layer.own_name,)
