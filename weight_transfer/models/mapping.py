"""What `mapping=` says: which tensors may pair with which, and which are left out."""

from collections.abc import Mapping, Sequence
from typing import Any

from parity_core.pair import Pair
from parity_core.side import Side
from weight_transfer.errors import TransferError
from weight_transfer.models.tensors import Tensor
from weight_transfer.pairing import as_text


class Scopes:
    """Tensors are known by their weights' keys and their parts, which outlast splitting them."""

    def __init__(
        self, mapping: Mapping[Any, Any], pair: Pair, tensors: Sequence[list[Tensor]]
    ) -> None:
        self._left_out: set[Tensor] = set()
        self._rules: list[tuple[list[Tensor], list[Tensor]]] = []
        unknown = []
        for ours, theirs in mapping.items():
            sources = _named(ours, pair.reference, tensors[0])
            targets = _named(ours if theirs is None else theirs, pair.port, tensors[1])
            if theirs is None and (sources or targets):
                self._left_out |= set(sources or targets)
            elif sources and targets:
                self._rules.append((sources, targets))
            else:
                whose, name, side = ("target", theirs, 1) if sources else ("source", ours, 0)
                known = ", ".join(
                    dict.fromkeys(repr(t.layer.path or t.name) for t in tensors[side][:60])
                )
                unknown.append(
                    f"mapping names {as_text(repr(name))[:80]}, "
                    f"but the {whose} has no weights there. It has {known}"
                )
        if unknown:
            raise TransferError("\n".join(unknown))
        self._rules.sort(key=lambda rule: len(rule[0]))

    def kept(self, tensors: list[Tensor]) -> list[Tensor]:
        return [tensor for tensor in tensors if tensor not in self._left_out]

    def rank(self, source: Tensor) -> int:
        """Tensors under the narrowest rules choose first."""
        return next(
            (i for i, (own, _) in enumerate(self._rules) if _is_in(source, own)), len(self._rules)
        )

    def allows(self, source: Tensor, target: Tensor) -> bool:
        rank = self.rank(source)
        return rank == len(self._rules) or _is_in(target, self._rules[rank][1])

    def names(self, source: Tensor) -> bool:
        return self.rank(source) < len(self._rules)


def _is_in(tensor: Tensor, scope: list[Tensor]) -> bool:
    return any(
        each.weights[0] is tensor.weights[0] and (not each.part or each.part == tensor.part)
        for each in scope
    )


def _named(name: Any, side: Side, tensors: list[Tensor]) -> list[Tensor]:
    """Those of a layer, or one alone: given as itself, by its full name, or by an end of that."""
    if not isinstance(name, str):
        return [
            t
            for t in tensors
            if any(
                name is each
                for each in (
                    *(w.variable for w in t.weights),
                    *(up.native for up in t.layer.lineage()),
                )
            )
        ]

    def names_of(tensor: Tensor) -> list[str]:
        unit = f"{tensor.layer.path}.{tensor.part}".strip(".")
        whole = [
            tensor.name,
            *(w.name for w in tensor.weights),
            unit,
            f"{unit}.{tensor.role}".lstrip("."),
        ]
        return [*whole, *(up.path for up in tensor.layer.lineage())]

    if exact := [tensor for tensor in tensors if name in names_of(tensor)]:
        return exact
    endings = {own for tensor in tensors for own in names_of(tensor) if own.endswith(f"/{name}")}
    if len(endings) > 1:
        raise TransferError(
            f"mapping names {name!r}, which could be any of {sorted(endings)}; give its full path"
        )
    return [tensor for tensor in tensors if endings & set(names_of(tensor))]
