"""How each weight is drawn in a new model, as the original's own constructors show it.

They run again, with three known quantiles in the place of each draw's random numbers. Whatever they
then do to a weight, those three values tell its centre, its spread and the kind of draw exactly.
"""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count
from statistics import NormalDist
from typing import Any

import numpy as np
import torch
from torch import Tensor

from layerparity.translation.importers.rebuilding import rebuilt
from layerparity.translation.ir.program import UNKNOWN_START, Start
from parity_core.arrays import sample_of
from parity_core.backends.pytorch import FRAMEWORK
from parity_core.undoing import replaced, undone_by

_UNIFORM = (0.25, 0.5, 0.9)
_NORMAL = tuple(map(NormalDist().inv_cdf, _UNIFORM))
# The upper gap between the three over the lower. It is 1.6 if they are uniform and 1.9 if normal,
# and in between for a truncated normal draw.
_RATIOS = {"uniform": (1.59, 1.61), "normal": (1.75, 1.91)}
# A constructor that draws again until its values suit it might never end.
MOST_DRAWS_FOR_A_WEIGHT = 50


def starts_of(model: Any) -> dict[int, Start | None]:
    """By the id of each parameter. None is for one that is computed, and has those values still."""
    found: dict[int, Start | None] = {}
    for module in model.modules():
        if any(id(each) not in found for each in module.parameters()):
            new = _with_known_draws(module)
            for name, weight in module.named_parameters():
                if name in new and new[name].shape == weight.shape and id(weight) not in found:
                    start = _start_in(new[name])
                    if start or torch.equal(new[name].cpu(), weight.cpu()):
                        found[id(weight)] = start
    for weight in model.parameters():
        present = _start_in(weight)
        if present and present.kind == "constant":  # So it has not been trained.
            found[id(weight)] = present
        found.setdefault(id(weight), _by_its_values(weight))
    return found


def _with_known_draws(module: Any) -> dict[str, Tensor]:
    """The parameters of a new one, if there can be one."""
    with _known_draws(MOST_DRAWS_FOR_A_WEIGHT * len([*module.parameters()])):
        if FRAMEWORK.is_stock(module) and hasattr(module, "reset_parameters"):
            with suppress(RuntimeError):  # A weight that a hook computes cannot be copied.
                (new := copy.deepcopy(module)).reset_parameters()
                return dict(new.named_parameters())
        new = rebuilt(module)
    return dict(new.named_parameters()) if new is not None else {}


@contextmanager
def _known_draws(most: int) -> Iterator[None]:
    draws = count()

    def filled(x: Tensor, quantiles: tuple[float, ...], low: float, scale: float) -> Tensor:
        if (index := next(draws)) > most:
            raise RuntimeError("it draws without end")
        three = torch.tensor(quantiles).roll(index) * scale + low
        with torch.no_grad():
            return x.copy_(three.repeat(x.numel() // 3 + 1)[: x.numel()].view(x.shape))

    def uniform(x: Tensor, low: float = 0, to: float = 1, **_: Any) -> Tensor:
        return filled(x, _UNIFORM, low, to - low)

    def normal(x: Tensor, mean: float = 0, std: float = 1, **_: Any) -> Tensor:
        return filled(x, _NORMAL, mean, std)

    def new(fill: Callable[[Tensor], Tensor], original: Callable[..., Tensor]) -> Any:
        return lambda *args, **kwargs: fill(original(*args, **kwargs))

    with ExitStack() as undo:
        for method, function, fill in (("uniform_", "rand", uniform), ("normal_", "randn", normal)):
            undo.enter_context(undone_by(_inherit_again, method))
            setattr(Tensor, method, getattr(Tensor, method))
            undo.enter_context(replaced(Tensor, method, partial(_instead, fill)))
            undo.enter_context(replaced(torch, function, partial(new, fill)))
        yield


def _instead(function: Any, original: Any) -> Any:
    return function


def _inherit_again(method: str) -> None:
    if method in vars(Tensor):
        delattr(Tensor, method)


def _start_in(weight: Tensor) -> Start | None:
    """A few of its values may be others, as the row of a padding id is."""
    values = FRAMEWORK.to_numpy(weight, copy=False).reshape(-1)
    if not values.size or not np.isfinite(values[-1]):
        return None
    if values.min() == values.max():
        return Start("constant", float(str(values[0])))
    three = np.unique(values[-3:]).astype(np.float64)
    if len(three) < 3 or np.isin(sample_of(values), three).mean() < 0.5:
        return None
    low, middle, high = three
    spreads = {"uniform": 1 / math.sqrt(12) / _UNIFORM[0], "normal": 1 / -_NORMAL[0]}
    for kind, (least, most) in _RATIOS.items():
        if least < (high - middle) / (middle - low) < most:
            is_centred = abs(middle) < (middle - low) / 1000
            return Start(kind, 0.0 if is_centred else middle, (middle - low) * spreads[kind])
    return None


def _by_its_values(weight: Tensor) -> Start:
    """A trained gain still lies around 1, and would not train from around 0."""
    values = sample_of(FRAMEWORK.to_numpy(weight, copy=False))
    is_a_gain = values.size and 0.5 < values.mean() < 2 and values.std() < values.mean()
    return Start("constant", 1.0) if is_a_gain else UNKNOWN_START
