"""Saying some steps by simpler ones, so that no writer needs a rule for them.

- Indexing, splitting and unbinding become slices, new axes and lookups.
- A stock layer that the target lacks becomes the same operation on plain weights.
- A dropout that never drops and an added 0 go, and a reshape that only adds axes says so.
- A foreign call whose result never changes becomes a stored table.

Steps that the output does not need are dropped on the way.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from layerparity.translation.ir.building import Builder
from layerparity.translation.ir.program import (
    Program,
    Scope,
    Step,
    Stored,
    Value,
    is_constant,
    is_tensor,
    number_in,
)
from layerparity.translation.passes.target import Target
from parity_core.vocabulary import Op

ALL = slice(None)


def decompose(program: Program, target: Target) -> None:
    live = set(program.live_steps())
    tables: dict[tuple[Any, ...], Stored] = {}
    for scope in list(program.root.scopes()):
        items, scope.items = scope.items, []
        # So that two calls of one module find the same table.
        seen: Counter[tuple[str, str]] = Counter()
        for item in items:
            if isinstance(item, Scope):
                scope.items.append(item)
            elif item not in live and item.op is not Op.PARAMETERS:
                continue
            elif _with_a_name(item).layer and not target.has_layer(item):
                _without_its_layer(item)
            elif _is_a_table(item, target):
                seen[place := (item.line, item.spelling)] += 1
                _as_tables(item, tables, (scope.module, *place, seen[place]))
            elif not (item.op in _SIMPLER and _SIMPLER[item.op](Builder(scope, item), item)):
                scope.items.append(item)


def _with_a_name(step: Step) -> Step:
    """The stock part of a subclass has none of its own."""
    if step.layer and not step.layer.path[-1]:
        step.layer = replace(step.layer, path=(step.op.name.lower().rpartition("_")[2],))
    return step


def _without_its_layer(step: Step) -> None:
    """One that has weights or lies in a list gets a class of its own, as the user's modules do."""
    assert step.layer is not None
    module, path, scope = step.layer.module, step.layer.path, step.scope
    weights = {name: each for name, each in step.arguments.items() if isinstance(each, Stored)}
    if weights or path[-1].isdigit():
        scope = Scope(module, scope, path, {step.arguments["x"]: "x"}, step.outputs)
        step.scope.items.append(scope)
    build = Builder(scope, step)
    for name, stored in weights.items():
        stored.owner, stored.layer = module, None
        read = Value(stored.array.dtype.name, stored.shape, has_gradient=stored.is_trainable)
        build.step(Op.STORED, [read], stored=stored)
        step.arguments[name] = read
    build.step(step.op, step.outputs, **step.arguments)


def _is_a_table(step: Step, target: Target) -> bool:
    if step.op is not Op.FOREIGN or step.spelling in target.ruled:
        return False
    return all(value.array is not None and is_constant(value) for value in step.outputs)


def _as_tables(step: Step, tables: dict[tuple[Any, ...], Stored], key: tuple[Any, ...]) -> None:
    for index, value in enumerate(step.outputs):
        assert value.array is not None
        table = Stored(step.scope.module, step.spelling, value.array, is_trainable=False)
        stored = tables.setdefault((*key, index), table)
        Builder(step.scope, step).step(Op.STORED, [value], stored=stored)


def _along(build: Builder, output: Value, x: Value, axis: int, index: Any) -> None:
    indices = [index if each == axis else ALL for each in range(x.rank)]
    build.step(Op.SLICE, [output], x=x, indices=indices)


def _unbind(build: Builder, step: Step) -> bool:
    for position, output in enumerate(step.outputs):
        _along(build, output, step.arguments["x"], step.arguments["axis"], position)
    return True


def _split(build: Builder, step: Step) -> bool:
    _into_parts(build, step, step.arguments["sizes"])
    return True


def _chunk(build: Builder, step: Step) -> bool:
    """Chunks of one size stay as they are."""
    x, axis, count = (step.arguments[name] for name in ("x", "axis", "count"))
    if x.shape[axis] % number_in(count) == 0 and axis not in x.free:
        return False
    longer = build.arithmetic(build.arithmetic(build.size(x, axis), "+", count), "-", 1)
    _into_parts(build, step, [build.arithmetic(longer, "//", count)] * len(step.outputs))
    return True


def _into_parts(build: Builder, step: Step, sizes: list[Any]) -> None:
    ends = sizes[:1]
    for count, size in enumerate(sizes[1:-1], 2):
        if all(each is size for each in sizes):
            ends.append(build.arithmetic(count, "*", size))
        else:
            ends.append(build.arithmetic(ends[-1], "+", size))
    bounds = [None, *ends[: len(step.outputs) - 1], None]
    for output, start, stop in zip(step.outputs, bounds, bounds[1:], strict=False):
        _along(build, output, step.arguments["x"], step.arguments["axis"], slice(start, stop))


def _index(build: Builder, step: Step) -> bool:
    """First the slices and positions, then the new axes, and last the lookups."""
    x, indices, (output,) = step.arguments["x"], step.arguments["indices"], step.outputs
    own = [
        ALL if _gathers(each) or each == slice(0, None) else each
        for each in indices
        if each is not None
    ]
    kept = [each for each in indices if each is None or isinstance(each, slice) or _gathers(each)]
    stages: list[tuple[Op, dict[str, Any]]] = []
    if any(each != ALL for each in own):
        stages.append((Op.SLICE, {"indices": own}))
    if new_axes := [axis for axis, each in enumerate(kept) if each is None]:
        stages.append((Op.UNSQUEEZE, {"axes": new_axes}))
    if axes := [axis for axis, each in enumerate(kept) if _gathers(each)]:
        stages.append((Op.TAKE, {"axes": axes, "indices": [kept[axis] for axis in axes]}))
    *earlier, (op, arguments) = stages or [(Op.CAST, {})]
    for stage, given in earlier:
        shape = tuple(_shape_after(x, stage, given))
        (x,) = build.step(stage, [replace(x, shape=shape, names={})], x=x, **given).outputs
    build.step(op, [output], x=x, **arguments)
    return True


def _gathers(index: Any) -> bool:
    return isinstance(index, list) or (is_tensor(index) and index.rank > 0)


def _shape_after(x: Value, op: Op, arguments: dict[str, Any]) -> list[int]:
    """A slice keeps the size of its whole axis here, since only the rank matters further on."""
    shape = list(x.shape or ())
    if op is Op.SLICE:
        pairs = zip(shape, arguments["indices"], strict=True)
        return [size for size, index in pairs if isinstance(index, slice)]
    for axis in arguments["axes"]:
        shape.insert(axis, 1)
    return shape


def _dropout(build: Builder, step: Step) -> bool:
    if is_idle := not (step.layer or number_in(step.arguments["rate"])):
        build.step(Op.CAST, step.outputs, x=step.arguments["x"])
    return is_idle


def _reshape(build: Builder, step: Step) -> bool:
    """`bias.view(1, -1, 1)` only adds axes, which the layout can then leave out."""
    x, shape = step.arguments["x"], step.arguments["shape"]
    ones = [axis for axis, size in enumerate(shape) if size == 1]
    if only_adds := x.rank == 1 and len(ones) == len(shape) - 1 > 0:
        build.step(Op.UNSQUEEZE, step.outputs, x=x, axes=ones)
    return only_adds


def _add(build: Builder, step: Step) -> bool:
    x, y = step.arguments["x"], step.arguments["y"]
    if is_idle := y == 0 and is_tensor(x):
        build.step(Op.CAST, step.outputs, x=x)
    return is_idle


# Each says whether it has replaced the step.
_SIMPLER: dict[Op, Callable[[Builder, Step], bool]] = {
    Op.UNBIND: _unbind,
    Op.SPLIT: _split,
    Op.CHUNK: _chunk,
    Op.INDEX: _index,
    Op.ADD: _add,
    Op.DROPOUT: _dropout,
    Op.CHANNEL_DROPOUT: _dropout,
    Op.RESHAPE: _reshape,
}
