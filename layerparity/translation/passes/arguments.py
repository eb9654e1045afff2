"""A constructor's arguments: as few as can be, under the user's own names."""

import ast
import math
import re
from collections.abc import Collection
from dataclasses import dataclass

from layerparity.translation.passes.names import identifier, unused
from layerparity.translation.passes.syntax import marked, parsed, substituted, without_marks

# Layers take these keywords themselves.
_KEYWORDS_OF_LAYERS = ("name", "dtype", "trainable")
_FUNCTIONS = {"__builtins__": {}, "int": int, "math": math}
# Smaller sizes are often equal by chance.
TELLING_SIZE = 8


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
    """`codes` has what fills each opening, and `own` those that became arguments."""

    def __init__(self, openings: list[Opening], reserved: Collection[str]) -> None:
        self._reserved = {*reserved, *_KEYWORDS_OF_LAYERS}
        self.own: dict[str, Opening] = {}
        self._attributes: dict[str, Opening] = {}
        attributes = {each.attribute: each for each in openings}

        def is_named(opening: Opening) -> bool:
            known = attributes.get(opening.source, opening)
            return opening.source.isidentifier() and known.source.isidentifier()

        # Those that the user's code names come first, so that others can be in their terms.
        codes = {}
        for opening in sorted(openings, key=lambda each: (not is_named(each), not each.attribute)):
            codes[id(opening)] = parsed(self._code(opening, is_named(opening)))
            self._attributes |= {opening.attribute: opening} if opening.attribute else {}
        self.codes = [codes[id(opening)] for opening in openings]

    def _code(self, opening: Opening, is_named: bool) -> str:
        wanted = identifier(opening.source if is_named else opening.name, self._reserved)
        alike = [name for name, other in self.own.items() if other.key == opening.key]
        found = [name for name in alike if re.sub(r"_\d+$", "", name) == wanted]
        if not is_named:
            first = opening.key[0]
            is_rate = "drop" in wanted
            found = [self._by_its_source(opening), *found, self._as_a_multiple(opening)]
            if is_rate or (first.isdigit() and int(first) >= TELLING_SIZE):
                found += alike
            is_constant = len(set(opening.key)) == 1 and not (is_rate or first.isdigit())
            if is_constant and marked(opening.values[0]):
                found.append(first)
        if code := next(filter(None, found), ""):
            return code
        self.own[name := unused(wanted, self.own)] = opening
        return name

    def _by_its_source(self, opening: Opening) -> str:
        """The user's own arithmetic, if it gives the right number in every instance."""
        if not opening.source:
            return ""
        tree, known = parsed(opening.source), self._attributes | self.own
        names = {n.id for n in ast.walk(tree) if isinstance(n, ast.Name)} - _FUNCTIONS.keys()
        try:
            for index, wanted in enumerate(opening.key):
                values = {name: ast.literal_eval(known[name].key[index]) for name in names}
                if repr(eval(opening.source, dict(_FUNCTIONS), values)) != wanted:
                    return ""
        except (ArithmeticError, KeyError, TypeError, ValueError):
            return ""
        return ast.unparse(
            substituted(tree, {n: parsed(f"self.{n}") for n in names - self.own.keys()})
        )

    def _as_a_multiple(self, opening: Opening) -> str:
        """For a source such as `width * expansion`, of which only the first is an argument."""
        for name in self.own.keys() & opening.source.split()[:1] if "*" in opening.source else ():
            pairs = list(zip(opening.key, self.own[name].key, strict=True))
            if all(a.isdigit() and b.isdigit() and int(b) for a, b in pairs):
                (factor, rest), *others = {divmod(int(a), int(b)) for a, b in pairs}
                if not (rest or others):
                    return name if factor == 1 else f"{factor} * {name}"
        return ""
