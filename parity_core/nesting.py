"""Nested outputs as one flat dict, whatever containers each side uses."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping
from typing import Any

# The keys and positions that lead to a value. A key is held as its repr.
Path = tuple[str | int, ...]


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if dataclasses.is_dataclass(value) and not isinstance(value, Mapping | type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from leaves(item, (*path, repr(key)))
    elif isinstance(value, list | tuple):
        for index, item in enumerate(item for item in value if item is not None):
            yield from leaves(item, (*path, index))
    elif value is not None:
        yield path, value


def name_of(path: Path) -> str:
    return "output" + "".join(f"[{part}]" for part in path)


def named(found: Mapping[Path, Any], skipped: Collection[Path] = ()) -> dict[str, Any]:
    """Mappings are matched by key. Sequences are matched by order, however they are nested."""
    kept = [(p, leaf) for p, leaf in found.items() if not any(p[: len(s)] == s for s in skipped)]
    return dict(_named(kept, "output"))


def _named(found: list[tuple[Path, Any]], name: str) -> Iterator[tuple[str, Any]]:
    groups: dict[Path, list[tuple[Path, Any]]] = {}
    for path, leaf in found:
        if not path:
            yield name, leaf
            continue
        run = next((i for i, part in enumerate(path) if isinstance(part, str)), len(path)) or 1
        groups.setdefault(path[:run], []).append((path[run:], leaf))
    for index, (head, group) in enumerate(groups.items()):
        part = f"[{head[0]}]" if isinstance(head[0], str) else f"[{index}]" * (len(groups) > 1)
        yield from _named(group, name + part)
