"""Inputs that are taken from the models themselves, where the user gives none.

1. Each side says what it takes, if it knows: a file by its signature, a Keras model by its inputs,
   and a model of transformers by its config. `merging.py` makes one list of the two.
2. The user may have described some of them. For any other whose values the models do not tell, such
   as integers with no vocabulary, the user is asked. Nothing is guessed.
3. `naming.py` names the axes, and `ranges.py` runs the reference to find sizes that it accepts.

`written.py` turns an input into text and back, and `samples.py` reads the user's own arrays.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from layerparity.own_inputs import ranges
from layerparity.own_inputs.merging import Wanted, merged
from layerparity.own_inputs.naming import Axes, axes_of
from layerparity.own_inputs.written import Described, written
from parity_core.arrays import is_float_type
from parity_core.errors import ModelError, Unsupported
from parity_core.graph.shapes import has_too_short_an_input
from parity_core.inputs import Input, Lengths
from parity_core.side import Side
from parity_core.space import Case, Space

Sizes = Mapping[str, tuple[int, int]]


class Untold(ValueError):
    """The models do not say enough of their inputs."""


@dataclass(frozen=True)
class OwnInputs:
    """It stands in place of all inputs. `changes` describe some of them anew, by their names."""

    changes: Mapping[str, Described] = field(default_factory=dict)


def inputs_of(sides: Sequence[Side], changes: Mapping[str, Described]) -> dict[str, Described]:
    """By their names. The first side is the reference, and any second one the port."""
    wanted = merged(sides)
    _require_told(wanted, changes)
    reference, errors = sides[0], list[str]()

    def accepts(axes: list[Axes], sizes: Sizes, is_lowest: bool = False) -> bool:
        fixed = {name: ends[0] for name, ends in sizes.items()}
        try:
            _run(reference, _inputs(wanted, axes, sizes, changes), fixed, is_lowest and bool(sizes))
        except ModelError as error:
            errors.append(str(error))
            return False
        return True

    # Free axes of two inputs are independent, unless the model takes them only at one size.
    namings = [axes_of(wanted, are_tied) for are_tied in (False, True)]
    usual = next((each.usual_size for each in wanted if each.usual_size), None)
    given = _axes_in(changes)
    for search in (ranges.accepted_ranges, partial(ranges.accepted_size, usual=usual)):
        for axes in namings[: 1 + (namings[0] != namings[1])]:
            free = [
                {name: ends for name, ends in own.items() if name not in given}
                for each, own in zip(wanted, axes, strict=True)
                if each.name not in changes
            ]
            if (sizes := search(free, partial(accepts, axes))) is not None:
                return _inputs(wanted, axes, sizes, changes)
    if changes:
        raise ValueError(
            f"{reference.usage()} raises on the input as you have changed it ({errors[0]}); lower "
            "its ranges or its vocabulary, and keep the printed names of its axes"
        )
    raise ValueError(
        f"{reference.usage()} raised at every size that was tried ({errors[-1]}); describe its "
        "inputs yourself, with Input(...) or with --input"
    )


def _require_told(wanted: Sequence[Wanted], changes: Mapping[str, Described]) -> None:
    if not wanted:
        raise Untold(
            "there is nothing to run, since no model says what it takes; pass an Input for each "
            "argument, as in (model, Input(batch=(1, 4), time=(7, 64), features=20))"
        )
    names = [each.name for each in wanted]
    if unknown := [name for name in changes if name not in names]:
        raise ValueError(f"there is no input named {unknown[0]!r}; there are {', '.join(names)}")
    questions = [
        _question(each, axes)
        for each, axes in zip(wanted, axes_of(wanted, are_tied=True), strict=True)
        if each.name not in changes and not _is_told(each)
    ]
    if questions:
        raise Untold(
            f"the model does not say all that it takes; describe {' and '.join(questions)}. "
            "Write .tokens(N) for N ids, Lengths() for lengths, and Lengths().as_mask() for a "
            "mask. In Python, pass all the inputs"
        )


def _is_told(each: Wanted) -> bool:
    has_values = is_float_type(each.dtype) or each.vocabulary is not None or each.is_mask
    return has_values and each.sizes is not None


def _question(each: Wanted, axes: Axes) -> str:
    if each.sizes is None:
        return f"the axes of {each.name}, as in --input '{each.name}=Input(batch=(1, 3), ...)'"
    example = written(Input(**{name: ranges.modest(name, ends) for name, ends in axes.items()}))
    # Its name decides only which form is suggested.
    if "mask" in each.name.lower() and len(axes) == 2:
        example = written(_described(replace(each, is_mask=True), axes))
    elif "len" in each.name.lower() and len(axes) == 1:
        example = written(Lengths())
    else:
        example += ".tokens(N)"
    return f"the integers in {each.name}, as in --input '{each.name}={example}'"


def _axes_in(changes: Mapping[str, Described]) -> dict[str, tuple[int, int] | str]:
    described = (each for each in changes.values() if isinstance(each, Input))
    return {name: size for each in described for name, size in each.axes.items()}


def _inputs(
    wanted: Sequence[Wanted], axes: Sequence[Axes], sizes: Sizes, changes: Mapping[str, Described]
) -> dict[str, Described]:
    """An axis that the user has changed in one input changes in all that share it."""
    chosen = {**sizes, **_axes_in(changes)}
    inputs = {}
    for each, own in zip(wanted, axes, strict=True):
        item = changes.get(each.name) or _described(each, {n: chosen.get(n, own[n]) for n in own})
        if item.keywords == (None, None):
            item = item.keyword(*each.keywords)
        if isinstance(item, Input) and each.port_order and _keeps_its_order(item, each):
            item = item.port_order(*(list(item.axes)[axis] for axis in each.port_order))
        inputs[each.name] = item
    return inputs


def _described(each: Wanted, axes: Mapping[str, tuple[int, int] | str]) -> Described:
    if each.is_mask:
        batch, time = axes
        return Lengths(batch, time).as_mask()
    return Input(**axes).tokens(each.vocabulary) if each.vocabulary else Input(**axes)


def _keeps_its_order(item: Input, each: Wanted) -> bool:
    return item.order_in_port == tuple(range(len(each.port_order)))


def _run(
    side: Side, inputs: Mapping[str, Described], sizes: Mapping[str, int], looks_inside: bool
) -> None:
    """At these sizes, and with any other axis at its largest. An empty output is a refusal."""
    space = Space(list(inputs.values()))
    space.dtype = min(side.dtype, space.dtype, key=lambda dtype: dtype.itemsize)
    case = Case({name: sizes.get(name, high) for name, (_, high) in space.ranges.items()})
    side.convention = replace(space.conventions()[0], signature=side.convention.signature)
    space.introduce([side], case)
    arrays = space.arrays(case)
    if not all(output.size for output in side.run(arrays).values()):
        raise ModelError("an output is empty")
    with suppress(Unsupported):
        if looks_inside and any(map(has_too_short_an_input, side.trace(arrays).nodes)):
            raise ModelError("an input is shorter than a window")
