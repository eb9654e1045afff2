"""When the items of several paths are one item: they may differ in their operands alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from layerparity.translation.decisions.walks import Item, Path, site_of
from layerparity.translation.ir.program import Scope, Step, Stored, Value, is_tensor, mapped
from parity_core.vocabulary import Op, Type

# These say which operation is meant.
_STRUCTURAL = (Type.AXIS, Type.AXES, Type.NEW_AXES, Type.COUNT, Type.FLAG, Type.TEXT)
# A layer is built with these, so they cannot be chosen in a call.
_SETTINGS = ("rate", "momentum")


@dataclass(frozen=True)
class Pieces:
    """One value of each round of a loop, in a list of tensors."""

    uses: Sequence[tuple[Path, Value]]
    is_reversed: bool


def outline_of(item: Item | None, arguments: Mapping[str, Any]) -> Any:
    if item is None or isinstance(item, Scope):
        return item and (item.site, item.module, item.path)
    if item.op in (Op.GUARD, Op.ROUNDS):
        return site_of(item)
    parts = [
        repr(
            given
            if name in _SETTINGS or item.op.parameters[name] in _STRUCTURAL
            else structure_of(given)
        )
        for name, given in arguments.items()
    ]
    return site_of(item), item.layer, repr(structure_of(item.outputs)), *parts


def structure_of(given: Any) -> Any:
    def kind(leaf: Any) -> Any:
        if is_tensor(leaf):
            return f"{leaf.dtype}[{leaf.rank}]"
        if isinstance(leaf, Pieces | Stored):
            return "pieces" if isinstance(leaf, Pieces) else id(leaf)
        return "number" if isinstance(leaf, Value) or type(leaf) in (int, float) else leaf

    return mapped(kind, given)


def arguments_of(
    items: Sequence[Item | None], rounds: Mapping[Value, Path]
) -> list[dict[str, Any]]:
    """For each item. Where lists of tensors differ in length, a loop's pieces count as one."""
    every = [item.arguments if isinstance(item, Step) else {} for item in items]
    if len({len(each["tensors"]) for each in every if "tensors" in each}) < 2:
        return every
    return [
        each | {"tensors": _with_pieces(each["tensors"], rounds)} if "tensors" in each else each
        for each in every
    ]


def _with_pieces(tensors: list[Value], rounds: Mapping[Value, Path]) -> list[Any]:
    found: list[Any] = []
    while tensors:
        count = rounds[tensors[0]].count if tensors[0] in rounds else 0
        uses = [(rounds[x], x) for x in tensors[:count] if x in rounds]
        order, upward = [path.round for path, _ in uses], list(range(count))
        is_whole = bool(uses) and order in (upward, upward[::-1])
        found.append(Pieces(uses, order != upward) if is_whole else tensors[0])
        tensors = tensors[count if is_whole else 1 :]
    return found
