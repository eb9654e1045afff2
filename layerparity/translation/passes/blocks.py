"""Giving a flat model its blocks back, so that they can become classes and a loop.

A functional model is one long list of layers, and the functions that built it are gone. Its layers'
names may still tell the blocks, as "conv2_block1_1_conv" does. Otherwise the list is cut wherever
only one tensor is in use: a residual block is one such piece, and a plain one is a repeat.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, takewhile
from typing import Any

from layerparity.translation.ir.building import move
from layerparity.translation.ir.program import (
    Module,
    Program,
    Scope,
    Step,
    Stored,
    leaves_in,
)
from layerparity.translation.passes.names import unused
from parity_core.vocabulary import Family, Op

Item = Step | Scope
# The start of a layer's name that tells its block. The first pattern that finds blocks is used.
_PREFIXES = (r".*(?:block|layer|unit|cell)_?\d+[a-z]?(?=_)", r"\D+_\d+(?=_)")
# A shorter model reads well as it is.
FEWEST_LAYERS = 10
# The most pieces that a repeated block is looked for with.
LONGEST_PERIOD = 12
# These belong to the layer after them, and all other steps to the layer before.
_LEADING = (Op.PAD, Op.SAME_PAD, Op.PERMUTE, Op.STORED, Op.SIZE, Op.ARITHMETIC)


@dataclass
class _Block:
    items: list[Item]
    prefix: str = ""


class Blocks:
    """A model that is called twice gets the same blocks each time."""

    def __init__(self) -> None:
        self._modules: dict[tuple[Module, int], Module] = {}

    def gather(self, program: Program, flat: Sequence[Scope], inlined: Collection[Module]) -> None:
        """In place. The `inlined` blocks have turned out not to make classes."""
        live = set(program.live_steps())
        for scope in flat:
            scope.items = [x for x in scope.items if not live.isdisjoint(_steps_of(x))]
            for index, block in enumerate(_blocks_in(scope)):
                module = self._modules.setdefault((scope.module, index), Module("Block", "block"))
                if module not in inlined:
                    _enclose(block, module, scope, program)
            _put_in_lists(scope)
            _name_results(scope, "x")


def _blocks_in(scope: Scope) -> list[_Block]:
    layers = _with_their_steps(scope.items)
    if len(layers) < FEWEST_LAYERS:
        return []
    by_names = (list(_by_names(layers, pattern)) for pattern in _PREFIXES)
    telling = (
        found
        for found in by_names
        if 2 * sum(len(x.items) for x in found) > len(scope.items) and found[1:]
    )
    uses = Counter(module for item in scope.items for module in _modules_in(item))
    blocks = next(telling, None) or _by_structure(scope.items)
    # A layer that is used in several places cannot belong to one block.
    return [
        x
        for x in blocks
        if all(uses[m] == n for m, n in Counter(m for i in x.items for m in _modules_in(i)).items())
    ]


def _with_their_steps(items: Sequence[Item]) -> list[list[Item]]:
    """One list for each layer."""
    found: list[list[Item]] = [[]]
    for item in items:
        if _name_of(item) and any(map(_name_of, found[-1])):
            leading: list[Item] = []
            while getattr(found[-1][-1], "op", None) in _LEADING:
                leading.insert(0, found[-1].pop())
            found.append(leading)
        found[-1].append(item)
    return found


def _by_names(layers: list[list[Item]], pattern: str) -> Iterator[_Block]:
    def prefix_of(layer: list[Item]) -> str:
        match = re.match(pattern, next(filter(None, map(_name_of, layer)), ""))
        return match[0] if match else ""

    prefixes = list(map(prefix_of, layers))
    for index in range(1, len(layers)):  # A layer with another name may lie amid a block.
        following = next(filter(None, prefixes[index:]), "")
        prefixes[index] = prefixes[index] or (following if following == prefixes[index - 1] else "")
    for prefix, group in groupby(zip(prefixes, layers, strict=True), key=lambda pair: pair[0]):
        if prefix and len(own := [layer for _, layer in group]) > 1:
            yield _Block([item for layer in own for item in layer], prefix)


def _by_structure(items: Sequence[Item]) -> list[_Block]:
    """Only kinds of block that occur more than once."""
    pieces, start, found = _pieces(items), 0, []
    outlines = [tuple(map(_outline_of, piece)) for piece in pieces]
    while start < len(pieces):
        plain = len(list(takewhile(lambda piece: _count_of_layers(piece) == 1, pieces[start:])))
        period, count = _repeat_at(outlines[start : start + plain])
        for first in range(start, start + period * count, period):
            found.append(
                (
                    [item for piece in pieces[first : first + period] for item in piece],
                    tuple(outlines[first : first + period]),
                )
            )
        start += period * count
    counts = Counter(outline for _, outline in found)
    return [
        _Block(own) for own, outline in found if counts[outline] > 1 and _count_of_layers(own) > 1
    ]


def _count_of_layers(items: Sequence[Item]) -> int:
    return sum(bool(_name_of(item)) for item in items)


def _repeat_at(outlines: Sequence[Any]) -> tuple[int, int]:
    """The period and the count of the repeat that covers the most pieces from the first on."""
    best = 1, 1
    for period in range(1, min(LONGEST_PERIOD, len(outlines) // 2) + 1):
        count = 1
        while outlines[count * period : (count + 1) * period] == outlines[:period]:
            count += 1
        if count > 1 and period * count > best[0] * best[1]:
            best = period, count
    return best


def _pieces(items: Sequence[Item]) -> list[list[Item]]:
    """Between two pieces, one tensor of floats is all that the later steps need of the earlier."""
    layers = _with_their_steps(items)
    last_uses = {
        x: index
        for index, layer in enumerate(layers)
        for item in layer
        for step in _steps_of(item)
        for x in step.operands
    }
    pieces: list[list[Item]] = [[]]
    in_use = {
        x for x in last_uses if x.step is None or x.step.scope.home not in _scopes_among(items)
    }
    for index, layer in enumerate(layers):
        pieces[-1] += layer
        in_use |= {x for item in layer for step in _steps_of(item) for x in step.outputs}
        in_use = {x for x in in_use if last_uses.get(x, -1) > index}
        if (
            sum(x.follows_inputs and "float" in x.dtype and x.shape is not None for x in in_use)
            <= 1
        ):
            pieces.append([])
    return list(filter(None, pieces))


def _scopes_among(items: Sequence[Item]) -> set[Scope]:
    return {step.scope.home for item in items for step in _steps_of(item)}


def _enclose(block: _Block, module: Module, scope: Scope, program: Program) -> None:
    """Make it a scope of its own. A plain weight goes with it, unless that is shared."""
    inner, place = Scope(module, scope, ("block",)), scope.items.index(block.items[0])
    own = {step for item in block.items for step in _steps_of(item)}
    staying = _shared_reads(block, scope, [x for x in program.root.steps() if x not in own])
    move([item for item in block.items if item not in staying], inner)
    scope.items.insert(place + len(staying), inner)
    for item in inner.items:
        _rename(item, block.prefix)
    for step in inner.steps():
        for stored in (each for each in _stored_in(step) if each.owner is scope.module):
            stored.owner = module
    made = {x for step in own for x in step.outputs}
    taken = (
        x
        for item in inner.items
        for step in _steps_of(item)
        for x in step.operands
        if x not in made
    )
    inner.arguments = {
        x: "x" if "float" in x.dtype else "mask" for x in taken if x.shape is not None
    }
    _name_results(inner, "out")


def _shared_reads(block: _Block, scope: Scope, others: Sequence[Step]) -> list[Step]:
    """Its steps that read a weight which another module owns, or which `others` read too."""
    read_elsewhere = {x for step in others for x in (*step.operands, *_stored_in(step))}
    reads = [item for item in block.items if isinstance(item, Step) and item.op is Op.STORED]
    return [
        step
        for step in reads
        if step.arguments["stored"].owner is not scope.module
        or not read_elsewhere.isdisjoint([*step.outputs, *_stored_in(step)])
    ]


def _rename(item: Item, prefix: str) -> None:
    """ "conv2_block1_1_conv" becomes "conv_1"."""
    if prefix and (name := _name_of(item)).startswith(prefix):
        number, _, rest = (short := name.removeprefix(prefix).strip("_")).partition("_")
        short = f"{rest}_{number}" if number.isdigit() and rest else short
        if isinstance(item, Scope):
            item.path = (short, *item.path[1:])
        elif item.layer:
            item.layer = replace(item.layer, path=(short, *item.layer.path[1:]))


def _put_in_lists(scope: Scope) -> None:
    """Classes of one kind that follow each other."""
    layers = [each for each in scope.items if _name_of(each)]
    taken, uses = set(map(_name_of, layers)), Counter(m for x in layers for m in _modules_in(x))

    def kind_of(item: Item) -> str:
        is_free = isinstance(item, Scope) and len(item.path) == 1 and uses[item.module] == 1
        return item.module.class_key if isinstance(item, Scope) and is_free else ""

    for kind, group in groupby(layers, key=kind_of):
        alike = [each for each in group if isinstance(each, Scope)]
        if kind and len(alike) > 1:
            taken.add(name := unused(re.sub(r"[_\d]+$", "", alike[0].path[0]) + "s", taken))
            for index, each in enumerate(alike):
                each.path = (name, str(index))


def _name_results(scope: Scope, name: str) -> None:
    """A line ends after each activation and each class, as it does in code by hand."""
    for item in scope.items:
        if isinstance(item, Scope):
            made = [x for step in item.steps() for x in step.outputs]
        else:
            made = (
                item.outputs
                if item.op.family is Family.POINTWISE and item.op is not Op.CAST
                else []
            )
        for value in made:
            if value.shape is not None and "float" in value.dtype and value.follows_inputs:
                value.names[scope] = [name]


def _steps_of(item: Item) -> list[Step]:
    if isinstance(item, Scope):
        return list(item.steps())
    return [*(step for block in item.blocks for step in block.steps()), item]


def _stored_in(step: Step) -> list[Stored]:
    return [each for each in leaves_in(step.arguments) if isinstance(each, Stored)]


def _modules_in(item: Item) -> list[Module]:
    if isinstance(item, Scope):
        return [item.module]
    inner = [m for block in item.blocks for each in block.items for m in _modules_in(each)]
    return [*inner, *([item.layer.module] if item.layer else [])]


def _name_of(item: Item) -> str:
    """Empty unless it is a layer."""
    if isinstance(item, Scope):
        return item.path[0]
    return item.layer.path[0] if item.layer else ""


def _outline_of(item: Item) -> Any:
    return item.module.class_key if isinstance(item, Scope) else item.op
