"""One list of inputs from what each side says that it takes."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from parity_core.backends.exported.side import ExportedSide
from parity_core.side import Order, Side
from parity_core.specs import Declared, matched

Ends = tuple[int, int]


@dataclass(frozen=True)
class Wanted(Declared):
    """With its axes in the reference's order."""

    # The reference's and the port's.
    keywords: tuple[str | None, str | None] = (None, None)
    # Empty if the port has the same order.
    port_order: Order = ()


def merged(sides: Sequence[Side]) -> list[Wanted]:
    """In the order of the first live side that declares any, since a file goes by names."""
    declaring = [side for side in sides if side.declared_inputs()]
    declaring.sort(key=lambda side: isinstance(side, ExportedSide))
    if len(declaring) < 2:
        own = declaring[0].declared_inputs() if declaring else []
        return [_alone(each, declaring[0], sides) for each in own]
    lead, other = declaring
    theirs = other.declared_inputs()
    ours = _those_that_both_take(lead.declared_inputs(), theirs)
    if len(ours) != len(theirs):
        names = [", ".join(each.name for each in own) for own in (ours, theirs)]
        raise ValueError(
            f"one model takes ({names[0]}) and the other ({names[1]}); wrap one in a function that "
            "takes the other's inputs, and describe those with Input(...)"
        )
    places, is_doubtful = matched(ours, theirs, is_ordered=bool(other.input_names()))
    wanted = []
    for index, each in enumerate(ours):
        counterpart = theirs[places[index]]
        # A file is told which input is which, unless that is in doubt. Then the check says so.
        is_named = isinstance(other, ExportedSide) and len(ours) > 1 and not is_doubtful
        counterpart = replace(counterpart, is_keyword=counterpart.is_keyword or is_named)
        both = (each, counterpart) if lead is sides[0] else (counterpart, each)
        wanted.append(_of_both(*both, name=each.name))
    return wanted


def _alone(declared: Declared, side: Side, sides: Sequence[Side]) -> Wanted:
    """A side that declares nothing gets it by keyword only if it has such a parameter."""
    by_name = [
        declared.is_keyword if x is side else declared.name in x.input_names() for x in sides
    ]
    is_one_of_several = len(side.declared_inputs()) > 1 or declared.is_keyword
    keywords = [declared.name if each and is_one_of_several else None for each in by_name]
    return Wanted(**asdict(declared), keywords=(keywords[0], keywords[-1]))


def _those_that_both_take(ours: list[Declared], theirs: list[Declared]) -> list[Declared]:
    """An export may have left optional inputs out. Without their names, it has the first ones."""
    names = {each.name for each in theirs}
    by_name = [each for each in ours if not each.is_optional or each.name in names]
    is_renamed = len(by_name) < len(theirs) and names.isdisjoint(each.name for each in ours)
    if is_renamed and all(each.is_optional for each in ours[len(theirs) :]):
        return ours[: len(theirs)]
    return by_name


def _of_both(reference: Declared, port: Declared, name: str) -> Wanted:
    order: Order = ()
    sizes = reference.sizes or port.sizes
    if reference.sizes and port.sizes and len(reference.sizes) == len(port.sizes):
        order = _order_in_the_port(reference.sizes, port.sizes)
        in_port = dict(zip(order or range(len(port.sizes)), port.sizes, strict=True))
        sizes = tuple(_common(ends, in_port[axis]) for axis, ends in enumerate(reference.sizes))
    return Wanted(
        name,
        reference.dtype,
        sizes,
        reference.axes if order or any(reference.axes) else port.axes,
        vocabulary=reference.vocabulary or port.vocabulary,
        is_mask=reference.is_mask or port.is_mask,
        usual_size=reference.usual_size or port.usual_size,
        keywords=(_keyword(reference), _keyword(port)),
        port_order=order,
    )


def _keyword(declared: Declared) -> str | None:
    return declared.name if declared.is_keyword else None


def _order_in_the_port(ours: Sequence[Ends], theirs: Sequence[Ends]) -> Order:
    """With the channels moved, if more of the fixed sizes then meet."""
    same = tuple(range(len(ours)))
    channels_last, channels_first = (0, *same[2:], 1), (0, same[-1], *same[1:-1])

    def meeting(order: Order) -> int:
        pairs = zip((ours[axis] for axis in order), theirs, strict=True)
        return sum(a == b and a[0] == a[1] for a, b in pairs)

    best = max((same, channels_last, channels_first), key=meeting) if len(ours) > 2 else same
    return () if best == same else best


def _common(ours: Ends, theirs: Ends) -> Ends:
    """If no size suits both, the check goes on to say which side cannot take the reference's."""
    low, high = max(ours[0], theirs[0]), min(ours[1], theirs[1])
    return (low, high) if low <= high else ours
