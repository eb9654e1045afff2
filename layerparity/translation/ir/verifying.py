"""Whether a program is well formed. One that is not shows a bug in an importer or a pass."""

from collections.abc import Callable
from typing import Any

from layerparity.translation.ir.program import (
    Program,
    Scope,
    Step,
    Stored,
    Value,
    is_tensor,
    leaves_in,
    values_in,
)
from parity_core.vocabulary import Family, Type


class MalformedProgram(AssertionError):
    pass


def verify(program: Program) -> None:
    """Every step has its operation's arguments, and every value is made once, before its uses."""
    known = set(program.root.arguments)
    for step in program.root.steps():
        misfit = misfit_of(step)
        if misfit is None and not known.issuperset(step.operands):
            misfit = "uses a value that nothing has made"
        if misfit is None and any(each in known or each.step is not step for each in step.outputs):
            misfit = "gives a value of another step"
        if misfit:
            raise MalformedProgram(f"{step.op.name} at {step.line or 'no line'} {misfit}")
        known.update(step.outputs)
        for block in step.blocks:
            known.difference_update(each for inner in block.steps() for each in inner.outputs)
    if not known.issuperset(values_in(program.output)):
        raise MalformedProgram("the output holds a value that nothing has made")


def misfit_of(step: Step) -> str | None:
    """Why its arguments are not those of its operation."""
    if step.op.family is Family.SEEN_ONLY:
        return "cannot be part of a program"
    if step.arguments.keys() != step.op.parameters.keys():
        return f"takes {list(step.op.parameters)}, and has {list(step.arguments)}"
    for name, kind in step.op.parameters.items():
        if not _fits(step.arguments[name], kind, step):
            return f"takes {kind.name.lower().replace('_', ' ')} as {name}"
    return None


def _fits(argument: Any, kind: Type, step: Step) -> bool:
    def is_a_tensor(each: Any) -> bool:
        return is_tensor(each) or (step.layer is not None and isinstance(each, Stored))

    def is_an_axis(each: Any) -> bool:
        tensors = step.outputs if kind is Type.NEW_AXES else filter(is_tensor, step.operands)
        return type(each) is int and 0 <= each < max((x.rank for x in tensors), default=0)

    match kind:
        case Type.OPTIONAL_TENSOR | Type.OPTIONAL_NUMBER if argument is None:
            return True
        case Type.TENSOR | Type.OPTIONAL_TENSOR:
            return is_a_tensor(argument)
        case Type.TENSORS:
            return _all(is_a_tensor, argument)
        case Type.OPERAND:
            return is_tensor(argument) or _is_a_number(argument)
        case Type.AXIS:
            return is_an_axis(argument)
        case Type.AXES | Type.NEW_AXES:
            return _all(is_an_axis, argument)
    return _PLAIN[kind](argument)


def _is_a_number(argument: Any) -> bool:
    """A tensor of rank 0 may stand for one, as the longest of some lengths does."""
    return isinstance(argument, int | float) or (isinstance(argument, Value) and not argument.shape)


def _is_an_index(argument: Any) -> bool:
    return argument is None or isinstance(argument, int | Value)


def _all(fits: Callable[[Any], bool], argument: Any) -> bool:
    return isinstance(argument, list | tuple) and all(map(fits, argument))


_PLAIN: dict[Type, Callable[[Any], bool]] = {
    Type.NUMBER: _is_a_number,
    Type.OPTIONAL_NUMBER: _is_a_number,
    Type.NUMBERS: lambda argument: _all(_is_a_number, argument),
    Type.COUNT: lambda argument: type(argument) is int,
    Type.FLAG: lambda argument: type(argument) is bool,
    Type.TEXT: lambda argument: type(argument) is str,
    Type.WIDTHS: lambda ends: _all(lambda two: _all(_is_a_number, two) and len(two) == 2, ends),
    Type.INDICES: lambda parts: isinstance(parts, list) and _all(_is_an_index, leaves_in(parts)),
    Type.BLOCK: lambda argument: isinstance(argument, Scope) and argument.is_block,
    Type.ANYTHING: lambda argument: True,
}
