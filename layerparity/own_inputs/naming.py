"""Names for the axes of inputs. Axes with one name have one size, so naming them ties them."""

from collections.abc import Sequence
from itertools import count

from layerparity.own_inputs.merging import Ends, Wanted

# One input's axes in order, each with the least and the greatest size that the models declare.
Axes = dict[str, Ends]

BATCH = "batch"
# Between the batch and the features, by how many axes lie there.
_INNER = {1: ["time"], 2: ["height", "width"], 3: ["depth", "height", "width"]}
# A model's own names for its axes are kept where they are as plain as these.
_PLAIN = ("time", "target", "samples", "frames", "features", "height", "width")


def axes_of(wanted: Sequence[Wanted], are_tied: bool) -> list[Axes]:
    """With `are_tied`, the free axes that have one place in several inputs are one axis."""
    names: dict[object, str] = {}
    found = []
    for each in wanted:
        axes: Axes = {}
        sizes = each.sizes or ()
        for position, (usual, ends) in enumerate(zip(_usual_names(sizes), sizes, strict=True)):
            own = each.axes[position] if each.axes else ""
            name = own if own in _PLAIN and position else usual
            is_shared = ends[0] == ends[1] or name == BATCH or (are_tied and own not in _PLAIN)
            key: object = (name, ends) if is_shared else (own or each.name, name, ends)
            if key not in names:
                names[key] = _unused(name, names)
            axes[names[key]] = ends
        found.append(axes)
    return found


def _usual_names(sizes: Sequence[Ends]) -> list[str]:
    is_fixed = [low == high for low, high in sizes]
    if len(sizes) < 2:
        return [BATCH][: len(sizes)]
    inner = len(sizes) - 1 - any(is_fixed[1:])
    names = _INNER.get(inner, [f"axis{n + 1}" for n in range(inner)])
    if not any(is_fixed[1:]):
        return [BATCH, *names]
    features = "channels" if inner > 1 else "features"
    is_first = is_fixed[1] and (not is_fixed[-1] or (inner > 1 and sizes[1] < sizes[-1]))
    return [BATCH, features, *names] if is_first else [BATCH, *names, features]


def _unused(name: str, names: dict[object, str]) -> str:
    numbered = (name if number == 1 else f"{name}_{number}" for number in count(1))
    return next(each for each in numbered if each not in names.values())
