"""A constructor's arguments, under the user's own names.

A number becomes an argument if the user's constructor has it as one, or if it differs between the
instances of the class. Two numbers that merely happen to be equal are never taken for one.
"""

import ast
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from layerparity.translation.passes.names import identifier, unused
from layerparity.translation.passes.syntax import NUMBER, marked, parsed, substituted, without_marks

# Layers take these keywords themselves.
_KEYWORDS_OF_LAYERS = ("name", "dtype", "trainable")
FUNCTIONS = {"__builtins__": {}, "int": int, "float": float, "math": math}


@dataclass
class Opening:
    """A place to fill, with its value in each instance. `source` is the user's own code for it,
    if that is known. `attribute` is the one that it sets."""

    values: list[ast.expr]
    source: str
    name: str
    attribute: str | None = None

    @property
    def key(self) -> list[str]:
        return [ast.unparse(without_marks(value)) for value in self.values]


class Arguments:
    """`codes` has what fills each opening, and `own` those that became arguments. `known` has, for
    each instance, the numbers that the user's constructor was given."""

    def __init__(
        self,
        openings: list[Opening],
        known: Sequence[Mapping[str, float]],
        reserved: Collection[str],
    ) -> None:
        self._reserved = {*reserved, *_KEYWORDS_OF_LAYERS}
        self.own: dict[str, Opening] = {}
        # What each of the user's names stands for. An opening that has just that name shows it.
        self._named = {
            name: Opening([parsed(f"{NUMBER}({each[name]!r})") for each in known], name, name)
            for name in known[0]
            if all(name in each for each in known)
        }
        self._named |= {each.source: each for each in openings[::-1] if each.source.isidentifier()}
        # Those that the user's code names come first, so that they keep their names.
        codes = {id(each): self._by_its_source(each) for each in openings}
        self.codes = [parsed(codes[id(each)] or self._by_its_values(each)) for each in openings]

    def _by_its_source(self, opening: Opening) -> str:
        """The user's own arithmetic, if it gives the right number in every instance."""
        tree = parsed(opening.source or "None")
        names = [n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and n.id not in FUNCTIONS]
        try:
            for index, wanted in enumerate(opening.key):
                values = {name: ast.literal_eval(self._named[name].key[index]) for name in names}
                if (
                    not opening.source
                    or repr(eval(opening.source, dict(FUNCTIONS), values)) != wanted
                ):
                    return ""
        except (ArithmeticError, KeyError, TypeError, ValueError):
            return ""
        meanings = {name: parsed(self._argument(name, self._named[name])) for name in names}
        return ast.unparse(substituted(tree, meanings))

    def _by_its_values(self, opening: Opening) -> str:
        if len(set(opening.key)) == 1:
            return opening.key[0]
        is_number = all(map(marked, opening.values))  # Two equal layers must stay two.
        alike = (n for n, other in self.own.items() if is_number and other.key == opening.key)
        return next(alike, None) or self._argument(opening.name, opening)

    def _argument(self, wanted: str, opening: Opening) -> str:
        name = next((name for name, other in self.own.items() if other is opening), None)
        name = name or unused(identifier(wanted, self._reserved), self.own)
        self.own[name] = opening
        return name
