"""What a call changes in a model for the next one, such as a counter or a running mean.

A port has no such state, but for that of its batch norms. A cache is none: it changes in the first
call, and then stays as it is.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import torch

from layerparity.translation.importers.pytorch.catalog import Catalog
from layerparity.translation.importers.pytorch.modules import in_mode_and_restored
from layerparity.translation.ir.program import Problem, Program, Step
from parity_core.vocabulary import Op

# A module, and the name of one of its attributes or buffers.
Held = tuple[Any, str]


def reads_of_changing_state(
    catalog: Catalog,
    programs: Iterable[Program],
    calls: Sequence[tuple[list[Any], dict[str, Any]]],
    training: bool,
    held: Collection[Any],
) -> dict[Any, Problem]:
    """By module. `calls` are the arguments of two calls with other values."""
    reads = {each: step for program in programs for each, step in _reads(catalog, program)}
    seen = [_values_of(reads)]
    # An error is for the traced runs to report.
    with in_mode_and_restored(catalog.model, training, held), suppress(Exception):
        for args, kwargs in calls if reads else ():
            catalog.model(*args, **kwargs)
            seen.append(_values_of(reads))
            if not _changed(seen[-2], seen[-1]):
                break
    changed = _changed(seen[1], seen[2]) if len(seen) > 2 else []
    what = "reads `{}`, which each call changes; pass it in and return it"
    return {
        module: Problem(reads[module, name].line, what.format(name)) for module, name in changed
    }


def _reads(catalog: Catalog, program: Program) -> Iterator[tuple[Held, Step]]:
    """Each with a step that uses it."""
    for step in program.live_steps():
        for source in (value.step for value in step.operands if value.step):
            if source.op is Op.ATTRIBUTE:
                yield (catalog.originals[source.scope.module], source.arguments["name"]), step
            stored: Any = source.arguments["stored"] if source.op is Op.STORED else None
            if stored in catalog.places and not stored.is_trainable:
                yield catalog.places[stored], step


def _values_of(reads: Iterable[Held]) -> dict[Held, Any]:
    found = {(module, name): getattr(module, name, None) for module, name in reads}
    return {each: x.clone() if isinstance(x, torch.Tensor) else x for each, x in found.items()}


def _changed(before: dict[Held, Any], after: dict[Held, Any]) -> list[Held]:
    return [each for each in before if not _is_same(before[each], after[each])]


def _is_same(a: Any, b: Any) -> bool:
    if isinstance(a, torch.Tensor) and isinstance(b, torch.Tensor):
        return a.shape == b.shape and bool(a.isclose(b, 0, 0, equal_nan=True).all())
    return type(a) is type(b) and (a == b or a != a)
