"""Which decision explains a difference between paths, where no guard stands right before it.

Python may decide in one place and act on it in another, as with a flag that is passed down. The
mode is such a decision too: no step shows where `self.training` is read.
"""

from collections.abc import Mapping
from typing import Any

from layerparity.translation.decisions.blocks import Decision, Growing, Place
from layerparity.translation.decisions.walks import Path
from layerparity.translation.ir.building import new_number
from layerparity.translation.ir.program import Scope, Value, leaves_in
from parity_core.vocabulary import Op


class Conditions:
    def __init__(self, growing: Growing) -> None:
        self._growing = growing
        # Those that have come out both ways, in order.
        self.met: list[Decision] = []
        self._modes: dict[Scope, Value] = {}

    def separating(self, forms: Mapping[Path, Any], place: Place) -> Decision | None:
        """Best is one that leaves no form on both sides, and next one that settles one side."""
        modes = {path: path.trace.training for path in forms}
        if _separates(modes, forms):
            return self._mode(modes, place)
        readable = [each for each in self.met[::-1] if self._growing.can_read(each.value, place)]
        sides = [(each, {path: each.on(path) for path in forms}) for each in readable]
        if exact := [each for each, outcomes in sides if _separates(outcomes, forms)]:
            self._require_agreement(exact, next(iter(forms)), place)
            return exact[0]
        if len(set(modes.values())) > 1:
            return self._mode(modes, place)
        return next((each for each, outcomes in sides if _settles_a_side(outcomes, forms)), None)

    def _mode(self, modes: Mapping[Path, bool], place: Place) -> Decision:
        home = place.block.home
        if home not in self._modes:
            self._modes[home] = new_number(True, is_free=True)
            self._growing.add(Place(home, 0), Op.TRAINING, [self._modes[home]], None)
        return Decision(self._modes[home], modes, "")

    def _require_agreement(self, exact: list[Decision], path: Path, place: Place) -> None:
        """Any of these may be the one that Python went by. So the port holds while they agree."""
        chosen, *others = exact
        for other in {each.line: each for each in others if each.line != chosen.line}.values():
            if formula_of(other.value) != formula_of(chosen.value):
                symbol = "==" if other.on(path) == chosen.on(path) else "!="
                like = other.value.step
                agree = self._growing.comparison(place, chosen.value, symbol, other.value, like)
                self._growing.add(place, Op.GUARD, [], like, condition=agree, holds=True)


def formula_of(number: Any) -> Any:
    """Numbers with one formula are equal, wherever each is computed."""
    step = number.step if isinstance(number, Value) else None
    if step is None or step.op not in (Op.ARITHMETIC, Op.SIZE, Op.ATTRIBUTE):
        return number
    if not number.free:
        return number.number
    return tuple(map(formula_of, leaves_in(step.arguments)))


def _forms_by_side(outcomes: Mapping[Path, Any], forms: Mapping[Path, Any]) -> list[set[Any]]:
    """Nothing, unless every path has met the decision and it has come out both ways."""
    if set(outcomes.values()) != {True, False}:
        return []
    return [{forms[path] for path in forms if outcomes[path] is side} for side in (True, False)]


def _separates(outcomes: Mapping[Path, Any], forms: Mapping[Path, Any]) -> bool:
    sides = _forms_by_side(outcomes, forms)
    return bool(sides) and sides[0].isdisjoint(sides[1])


def _settles_a_side(outcomes: Mapping[Path, Any], forms: Mapping[Path, Any]) -> bool:
    return any(len(side) == 1 for side in _forms_by_side(outcomes, forms))
