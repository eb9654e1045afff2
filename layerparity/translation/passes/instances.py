"""One module as it will be written: what its constructor builds, and what its `call` does."""

import ast
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from layerparity.translation.ir.program import Module
from layerparity.translation.passes.names import identifier, unused

# The attributes and list positions that lead from a layer to something in it.
Access = tuple[str | int, ...]


@dataclass(eq=False)
class Instance:
    """A member is code that builds it, another instance, or a list of those. `reserved` are the
    attributes that the target has for itself."""

    module: Module
    reserved: Collection[str]
    parent: "Instance | None" = None
    access: Access = ()
    members: dict[str, Any] = field(default_factory=dict)
    # The attribute of the user's module that each member comes from.
    origins: dict[str, str] = field(default_factory=dict)
    parameters: list[str] = field(default_factory=list)
    statements: list[ast.stmt] = field(default_factory=list)
    places: dict[Any, Access] = field(default_factory=dict)
    _lists: dict[tuple[str, ...], str] = field(default_factory=dict)

    def add(self, key: Any, path: tuple[str, ...], member: Any, suffix: str = "") -> Access:
        """Once for each `key`. A path that ends in a number puts it in a list."""
        if key not in self.places:
            if not path[-1].isdigit():
                name = self._new_name((*path, suffix), path[0])
                self.members[name], self.places[key] = member, (name,)
                return self.places[key]
            if path[:-1] not in self._lists:
                self._lists[path[:-1]] = self._new_name(path[:-1] or ("sequence",), path[0])
            items = self.members.setdefault(self._lists[path[:-1]], [])
            self.places[key] = (self._lists[path[:-1]], len(items))
            items.append(member)
        return self.places[key]

    def access_from(self, outer: "Instance | None") -> Access:
        return (
            ()
            if self is outer or not self.parent
            else (*self.parent.access_from(outer), *self.access)
        )

    def children(self) -> list["Instance"]:
        members = (
            m
            for each in self.members.values()
            for m in (each if isinstance(each, list) else [each])
        )
        return [member for member in members if isinstance(member, Instance)]

    def _new_name(self, words: tuple[str, ...], origin: str) -> str:
        name = unused(identifier("_".join(words), self.reserved), self.origins)
        self.origins[name] = origin
        return name


def written(access: Access, start: str = "self") -> str:
    return start + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in access)
