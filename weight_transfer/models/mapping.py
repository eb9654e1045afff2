"""What `mapping=` says: which tensors may pair with which, and which are left out.

An entry may name a whole block, so it does not pair tensors. It is a *rule* that confines the
sources under one name to the targets under the other, and the search pairs them within that. Where
rules overlap, the narrowest holds.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from weight_transfer.errors import TransferError
from weight_transfer.models.tensors import NamedTensor
from weight_transfer.pairing import as_text

# An error lists the layers of this many tensors, and quotes this many characters of a wrong name.
MOST_LISTED, LONGEST_QUOTE = 60, 80


class _Rule(NamedTuple):
    sources: list[NamedTensor]
    targets: list[NamedTensor]


class Scopes:
    def __init__(self, mapping: Mapping[Any, Any], tensors: Sequence[list[NamedTensor]]) -> None:
        all_sources, all_targets = tensors
        self._left_out: set[NamedTensor] = set()
        # The narrowest first.
        self._rules: list[_Rule] = []
        problems = []
        for key, value in mapping.items():
            sources = _named(key, all_sources)
            # What is left out may be on either side.
            targets = _named(key if value is None else value, all_targets)
            if value is None and (sources or targets):
                self._left_out.update(sources or targets)
            elif not sources:
                problems.append(_not_found(key, "source", all_sources))
            elif not targets:
                problems.append(_not_found(value, "target", all_targets))
            else:
                self._rules.append(_Rule(sources, targets))
        if problems:
            raise TransferError("\n".join(problems))
        self._rules.sort(key=lambda rule: len(rule.sources))

    def kept(self, tensors: list[NamedTensor]) -> list[NamedTensor]:
        return [tensor for tensor in tensors if tensor not in self._left_out]

    def rank(self, source: NamedTensor) -> int:
        """The position of the rule that holds for it. If none does, it comes after them all."""
        for position, rule in enumerate(self._rules):
            if _is_in(source, rule.sources):
                return position
        return len(self._rules)

    def names(self, source: NamedTensor) -> bool:
        return self.rank(source) < len(self._rules)

    def allows(self, source: NamedTensor, target: NamedTensor) -> bool:
        return not self.names(source) or _is_in(target, self._rules[self.rank(source)].targets)


def _is_in(tensor: NamedTensor, scope: list[NamedTensor]) -> bool:
    """By its weight and its part, since a fused kernel is split after the rules are made."""
    return any(each.weight is tensor.weight and each.part in ("", tensor.part) for each in scope)


def _not_found(name: Any, whose: str, tensors: list[NamedTensor]) -> str:
    known = dict.fromkeys(repr(t.layer.path or t.name) for t in tensors[:MOST_LISTED])
    return (
        f"mapping names {as_text(repr(name))[:LONGEST_QUOTE]}, "
        f"but the {whose} has no weights there. It has {', '.join(known)}"
    )


def _named(name: Any, tensors: list[NamedTensor]) -> list[NamedTensor]:
    """Those of a layer, or one alone: given as itself, by its full name, or by an end of that."""
    if not isinstance(name, str):
        return [tensor for tensor in tensors if _is_held_by(tensor, name)]
    if exact := [tensor for tensor in tensors if name in _names_of(tensor)]:
        return exact
    longer = {full for tensor in tensors for full in _names_of(tensor) if full.endswith(f"/{name}")}
    if len(longer) > 1:
        raise TransferError(
            f"mapping names {name!r}, which could be any of {sorted(longer)}; give its full path"
        )
    return [tensor for tensor in tensors if longer & _names_of(tensor)]


def _is_held_by(tensor: NamedTensor, holder: Any) -> bool:
    """Whether that is one of its variables, or a layer that it lies in."""
    variables = [weight.variable for weight in tensor.weights]
    layers = [layer.native for layer in tensor.layer.lineage()]
    return any(each is holder for each in (*variables, *layers))


def _names_of(tensor: NamedTensor) -> set[str]:
    """Its own, and those of all that it lies in."""
    unit = f"{tensor.layer.path}.{tensor.part}".strip(".")
    return {
        tensor.name,
        f"{unit}.{tensor.role}".lstrip("."),
        unit,
        *(weight.name for weight in tensor.weights),
        *(layer.path for layer in tensor.layer.lineage()),
    }
