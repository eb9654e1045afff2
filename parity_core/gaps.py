"""How far apart two outputs are, against what is allowed."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from parity_core.arrays import Array, differences, is_inexact, sample_of, widest

# An allowance above this share of the output's range would let almost anything pass.
HOLLOW_SHARE = 0.25
# The same for a root mean square, against the standard deviation. Unrelated values are 1.4 apart.
HOLLOW_DEVIATIONS = 0.7
# A change of an output surely fails if this share of its elements would.
SURELY_FAILING = 0.25


class Misfit(Enum):
    """Why values cannot even be compared."""

    MISSING = auto()
    SHAPE = auto()
    TYPE = auto()
    NOT_FINITE = auto()
    OTHER = auto()


@dataclass(frozen=True)
class Gap:
    """One output, at the element that is worst off against its own allowance.

    It is `informative` if a fault could have shown in it. With `is_below_noise`, none could.
    """

    output: str
    error: float = 0.0
    allowance: float = 0.0
    where: tuple[int, ...] = ()
    differing: int = 0
    size: int = 0
    problem: str | None = None
    misfit: Misfit = Misfit.OTHER
    is_float: bool = True
    informative: bool = False
    is_below_noise: bool = False
    is_all_nan: bool = False
    # The error and the allowance are root mean squares over all elements.
    is_overall: bool = False
    # The change of the port's output, as a share of its values, that would have failed.
    resolution: float | None = None
    # It passed only with the port's stock layers and operations computed exactly.
    needed_exact_kernels: bool = False

    @property
    def ok(self) -> bool:
        return self.problem is None and self.error <= self.allowance

    @property
    def ratio(self) -> float:
        if self.problem is None and self.allowance > 0:
            return self.error / self.allowance
        return 0.0 if self.ok else float("inf")

    def __str__(self) -> str:
        if self.problem:
            return f"{self.output}: {self.problem}"
        if self.is_overall:
            return (
                f"{self.output}: its {self.size} values differ by {self.error:.3g} as a root mean "
                f"square, where {self.allowance:.3g} is allowed"
            )
        return (
            f"{self.output}: {self.differing} of {self.size} values differ; the worst, at "
            f"{list(self.where)}, by {self.error:.3g} where {self.allowance:.3g} is allowed"
        )


def claim(name: str, holds: bool, otherwise: str) -> Gap:
    """Something that is exactly true or false, as a gap."""
    return Gap(name, problem=None if holds else otherwise, is_float=False, informative=True)


def worst(gaps: Iterable[Gap]) -> Gap:
    """Floats first: where frames and their count both differ, the frames say more."""
    return max(gaps, key=lambda gap: (not gap.ok, gap.is_float, gap.ratio), default=Gap("output"))


def is_informative(gaps: list[Gap]) -> bool:
    """Lengths that agree cannot vouch for dead frames."""
    return any(gap.informative for gap in [gap for gap in gaps if gap.is_float] or gaps)


def misfit_of(output: str, expected: Array | None, actual: Array | None) -> Gap | None:
    if expected is None or actual is None:
        problem = f"only the {'port' if expected is None else 'reference'} returns it"
        return Gap(output, problem=problem, misfit=Misfit.MISSING)
    is_float = is_inexact(expected)
    if expected.shape != actual.shape:
        problem = f"shape {expected.shape} against {actual.shape}"
        return Gap(output, problem=problem, misfit=Misfit.SHAPE, is_float=is_float)
    if is_float != is_inexact(actual):
        problem = f"type {expected.dtype} against {actual.dtype}"
        return Gap(output, problem=problem, misfit=Misfit.TYPE, is_float=is_float)
    return None


def measure(output: str, expected: Array, actual: Array, allowances: Array) -> Gap:
    """An infinite allowance excuses its element."""
    is_float = is_inexact(expected)
    if not expected.size:
        return Gap(output, is_float=is_float)
    apart = differences(expected, actual)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        ratios = np.fmax(apart / allowances, 0)
    where = tuple(int(i) for i in np.unravel_index(ratios.argmax(), apart.shape))
    is_excused = np.isinf(allowances[where])
    is_infinite = np.isinf(apart[where]) and not is_excused
    values = widest(sample_of(expected)).real
    finite = values[np.isfinite(values)]
    spread = 0.0 if not finite.size else np.ptp(finite) if expected.size > 1 else abs(finite[0])
    is_sharp = (sample_of(allowances) < HOLLOW_SHARE * spread).mean() >= 0.5
    return Gap(
        output,
        error=0.0 if is_infinite or is_excused else float(apart[where]),
        allowance=0.0 if is_excused else float(allowances[where]),
        where=where,
        differing=int((ratios > 1).sum()),
        size=expected.size,
        problem=f"{expected[where]} against {actual[where]} at {list(where)}"
        if is_infinite
        else None,
        misfit=Misfit.NOT_FINITE if is_infinite else Misfit.OTHER,
        is_float=is_float,
        informative=bool(is_sharp),
        is_below_noise=bool(spread and not is_sharp and apart.any()),
        is_all_nan=bool(is_float and np.isnan(values).all() and np.isnan(expected).all()),
        resolution=_resolution(*map(sample_of, (actual, apart, allowances))) if is_float else None,
    )


def _resolution(actual: Array, apart: Array, allowances: Array) -> float | None:
    """A change may first undo the error that there is, and must then pass the allowance."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        shares = (allowances + apart) / np.abs(widest(actual))
    shares = shares[np.isfinite(shares) & np.isfinite(actual)]
    if not shares.size:
        return None
    rank = int(shares.size * SURELY_FAILING)
    return float(np.partition(shares, rank)[rank])


def root_mean_square(values: Array) -> float:
    finite = widest(values[np.isfinite(values)])
    return float(np.linalg.norm(finite) / np.sqrt(max(finite.size, 1)))


def measure_overall(worst_element: Gap, expected: Array, actual: Array, allowance: float) -> Gap:
    """For noise with heavy tails, whose largest value says little. A gross one still fails."""
    error = root_mean_square(differences(expected, actual))
    finite = widest(expected[np.isfinite(expected)])
    spread = float(finite.std()) if finite.size > 1 else root_mean_square(finite)
    is_sharp = allowance < HOLLOW_DEVIATIONS * spread
    overall = replace(worst_element, error=error, allowance=allowance, is_overall=True)
    gap = (
        worst_element if worst_element.problem or (overall.ok and not worst_element.ok) else overall
    )
    size = root_mean_square(actual)
    return replace(
        gap,
        informative=is_sharp,
        is_below_noise=bool(spread and error and not is_sharp),
        resolution=(allowance + error) / size if size else None,
    )
