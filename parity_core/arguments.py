"""Inputs may nest in lists, tuples and dicts, but all other code sees one flat list of arrays.

An *outline* leads back from that list to a model's arguments. It has an item for each argument,
nested as that is, with each input's position in the flat list in place of the input:

    x, [{"keys": k}, v]    has the outline    (0, [{"keys": 1}, 2])
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

Outline = tuple[Any, ...]
Keywords = Sequence[str | None]


def mapped(function: Callable[[Any], Any], nest: Any) -> Any:
    """With `function` applied to all that is no container and not None."""
    if isinstance(nest, dict):
        return {key: mapped(function, item) for key, item in nest.items()}
    if isinstance(nest, list | tuple):
        items = [mapped(function, item) for item in nest]
        return type(nest)(*items) if hasattr(nest, "_fields") else type(nest)(items)
    return None if nest is None else function(nest)


def items_in(nest: Any) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, nest)
    return found


def outline_of(arguments: Sequence[Any]) -> Outline:
    positions = iter(range(len(items_in(tuple(arguments)))))
    return mapped(lambda item: next(positions), tuple(arguments))


def is_flat(outline: Outline) -> bool:
    return all(isinstance(argument, int) for argument in outline)


def flattened(outline: Any, nest: Any) -> Iterator[Any]:
    """The items of `nest` at the outline's places. It raises ValueError if it nests otherwise."""
    if isinstance(outline, int):
        yield nest
    elif isinstance(outline, dict) and isinstance(nest, Mapping) and outline.keys() == nest.keys():
        for key, inner in outline.items():
            yield from flattened(inner, nest[key])
    elif isinstance(outline, list | tuple) and isinstance(nest, list | tuple):
        for inner, item in zip(outline, nest, strict=True):
            yield from flattened(inner, item)
    elif not (outline is None and nest is None):
        raise ValueError("it nests otherwise")


def by_keyword(outline: Outline, keywords: Keywords) -> Iterator[tuple[str | None, Any]]:
    """Each argument's keyword, if it has one, and its outline.

    A nest goes by the one keyword that its inputs have. If each has its own, they go one by one.
    """
    for argument in outline:
        positions = items_in(argument)
        names = {keywords[position] for position in positions} - {None}
        if len(names) <= 1:
            yield next(iter(names), None), argument
        elif len(names) == len(positions):
            yield from ((keywords[position], position) for position in positions)
        else:
            raise ValueError(
                f"one nest of inputs has the keywords {sorted(map(str, names))}; give all of its "
                "inputs one keyword, or each its own"
            )


def own_names(outline: Any, key: str = "") -> dict[int, str]:
    """By position, the key under which an input lies in a dict."""
    if isinstance(outline, dict):
        parts = [own_names(inner, str(name)) for name, inner in outline.items()]
    elif isinstance(outline, list | tuple):
        parts = [own_names(inner) for inner in outline]
    else:
        return {outline: key} if key and outline is not None else {}
    return {position: name for part in parts for position, name in part.items()}
