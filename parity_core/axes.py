"""The named axes that some inputs share. Each is free within a range, or follows from others."""

from collections.abc import Mapping, Sequence

from parity_core import formulas
from parity_core.inputs import Input, Lengths, require_room

Shape = dict[str, int]


class Axes:
    def __init__(self, inputs: Sequence[Input], lengths: Sequence[Lengths]) -> None:
        declared = _declared(inputs)
        for item in lengths:
            if not item.time.isidentifier():  # As for a mask over "past + time".
                declared.setdefault(item.time, item.time)
            if missing := [axis for axis in (item.batch, item.time) if axis not in declared]:
                raise ValueError(
                    f"Lengths needs an axis named {missing[0]!r}; name one so, or pass your own "
                    "names as Lengths(batch=..., time=...)"
                )
        self.free = {name: size for name, size in declared.items() if not isinstance(size, str)}
        self.derived = {name: size for name, size in declared.items() if isinstance(size, str)}
        # The least and the greatest size of every axis.
        self.ends = self.free | {
            name: formulas.range_of(formula, self.free) for name, formula in self.derived.items()
        }
        for each in inputs:
            require_room(self.ends[name][1] for name in each.axes)

    def sizes(self, shape: Mapping[str, int]) -> Shape:
        """Of every axis, from those of the free ones."""
        derived = {name: formulas.size_of(each, shape) for name, each in self.derived.items()}
        return {**shape, **derived}

    def is_tied(self, name: str) -> bool:
        """Whether it cannot change unless another axis does."""
        used = (formulas.names_in(formula) for formula in self.derived.values())
        return name in self.derived or any(name in names for names in used)


def _declared(inputs: Sequence[Input]) -> dict[str, tuple[int, int] | str]:
    found: dict[str, tuple[int, int] | str] = {}
    for item in inputs:
        for name, size in item.axes.items():
            if found.setdefault(name, size) != size:
                raise ValueError(
                    f"{name} is {found[name]!r} in one Input and {size!r} in another; "
                    "give a shared axis one range, or give the two axes different names"
                )
    return found
