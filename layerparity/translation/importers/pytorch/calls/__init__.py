"""From torch's calls, as the user has spelled them, to the operations of the vocabulary.

The tracer writes every call down as a foreign one. Here each is looked up, and its reader fills in
torch's defaults and makes axes and settings explicit. A call that has no reader stays foreign.
Importing a file of this package adds its readers.
"""

import logging
from collections.abc import Collection

from layerparity.translation.importers.pytorch.calls import (  # noqa: F401
    arithmetic,
    making,
    networks,
    shapes,
    windows,
)
from layerparity.translation.importers.pytorch.calls.table import READERS, Call, NotDescribed, Site
from layerparity.translation.importers.pytorch.expanding import takes
from layerparity.translation.ir.building import Builder
from layerparity.translation.ir.program import Program, Step
from layerparity.translation.ir.verifying import misfit_of
from parity_core.vocabulary import Op, op_of

log = logging.getLogger(__name__)

# NumPy's words, which torch takes too.
_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}
_UNUSUAL = "with these arguments"


def describe_calls(program: Program, ruled: Collection[str]) -> None:
    """In place. Those that are `ruled` by the user stay as they are."""
    for scope in list(program.root.scopes()):
        items, scope.items = scope.items, []
        for item in items:
            is_a_call = isinstance(item, Step) and item.op is Op.FOREIGN
            if isinstance(item, Step) and is_a_call and item.spelling not in ruled:
                _describe(item)
            else:
                scope.items.append(item)


def _describe(step: Step) -> None:
    build, start = Builder(step.scope, step), len(step.scope.items)
    try:
        calls = _read(step, build)
        outputs = [step.outputs] if len(calls) == 1 else [[each] for each in step.outputs]
        for call, own in zip(calls, outputs, strict=True):
            if misfit_of(build.step(call.op, own, **call.arguments)):
                raise NotDescribed(_UNUSUAL)
    except NotDescribed as why:
        del step.scope.items[start:]
        build.step(Op.FOREIGN, step.outputs, **step.arguments | {"why": str(why)})


def _read(step: Step, build: Builder) -> list[Call]:
    op = op_of(step.spelling)
    reader = READERS.get(step.spelling) or (READERS.get(op) if op else None)
    if op is None:
        log.info("No operation of the vocabulary is spelled %s", step.spelling)
        raise NotDescribed
    if reader is None:
        log.info("%s is Op.%s, which has no reader of torch's arguments", step.spelling, op.name)
        raise NotDescribed
    kwargs = {_KEYWORDS.get(name, name): each for name, each in step.arguments["kwargs"].items()}
    first = [kwargs.pop("input")] if "input" in kwargs else []
    args = Site(step.spelling, op, step.outputs, build), *first, *step.arguments["args"]
    if not takes(reader, args, kwargs):
        raise NotDescribed(_UNUSUAL)
    calls = reader(*args, **kwargs)
    return calls if isinstance(calls, list) else [calls]
