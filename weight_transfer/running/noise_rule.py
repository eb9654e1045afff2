"""When two outputs are equal: they may differ by a few times the model's own rounding noise."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from weight_transfer.running.frameworks import Array, is_float
from weight_transfer.running.side import Arrays, Outputs

Runner = Callable[[Arrays], Outputs]

NOISE_MARGIN = 8
# Up to this many times over its allowance, an error may be an unlucky estimate of the noise.
NEAR_MISS = 32
SECOND_LOOKS = 6
# An allowance above this share of the output's range would let almost anything pass.
HOLLOW_SHARE = 0.25
# Values below this, and this many times larger than all the rest, are a mask on logits.
MASK_LEVEL, MASK_GAP = -5e3, 50


@dataclass(frozen=True)
class Gap:
    """How far apart one output is. `problem` is set where values cannot even be compared."""

    output: str
    error: float = 0.0
    allowance: float = 0.0
    where: tuple[int, ...] = ()
    differing: int = 0
    size: int = 0
    problem: str | None = None
    is_float: bool = True
    telling: bool = False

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
        return (
            f"{self.output}: {self.differing} of {self.size} values differ; the worst, at "
            f"{list(self.where)}, by {self.error:.3g} where {self.allowance:.3g} is allowed"
        )


def worst(gaps: Iterable[Gap]) -> Gap:
    """Floats first: where frames and their count both differ, the frames say more."""
    return max(gaps, key=lambda gap: (not gap.ok, gap.is_float, gap.ratio), default=Gap("output"))


def is_telling(gaps: list[Gap]) -> bool:
    """Whether agreement here means anything. Lengths that agree cannot vouch for dead frames."""
    return any(gap.telling for gap in [gap for gap in gaps if gap.is_float] or gaps)


def rounding_floor(dtypes: Iterable[np.dtype[Any]]) -> float:
    """The least noise, relative to the largest value, that the coarsest type can be held to."""
    import ml_dtypes

    types = [ml_dtypes.finfo(dtype) for dtype in dtypes if "float" in dtype.name]
    # Half-precision kernels sum in float32 and round once; wider ones round at every step.
    return max((float(t.eps) * (0.5 if t.bits < 32 else 4) for t in types), default=0.0)


def allowance_for(values: Array, noise: float, floor: float) -> float:
    finite = values[np.isfinite(values)].astype(np.float64)
    return NOISE_MARGIN * max(noise, floor * float(np.abs(finite).max(initial=0)))


def masks_scaled_down(a: Array, b: Array) -> tuple[Array, Array]:
    """A logit masked by -1e9 would set the allowance of all the others, and hide any fault."""
    if not is_float(a) or a.shape != b.shape or not (masked := (a <= MASK_LEVEL)).any():
        return a, b
    masked &= np.isfinite(a)
    rest = float(np.abs(a[~masked & np.isfinite(a)]).max(initial=0))
    if not 0 < rest * MASK_GAP <= np.abs(a[masked]).min(initial=np.inf):
        return a, b
    divisor = np.where(masked, a.astype(np.float64) / -rest, 1)
    return a / divisor, b / divisor


def distance(a: Array, b: Array | None) -> float:
    """The largest difference where both are finite; 0 if they cannot be laid on each other."""
    if b is None or a.shape != b.shape:
        return 0.0
    apart = differences(*masks_scaled_down(a, b))
    return float(apart[np.isfinite(apart)].max(initial=0))


def differences(a: Array, b: Array) -> Array:
    """|a - b|, where NaN or infinity counts as 0 against itself and infinite against all else."""
    wide = np.complex128 if "c" in (a.dtype.kind, b.dtype.kind) else np.float64
    a, b = a.astype(wide), b.astype(wide)
    with np.errstate(invalid="ignore", over="ignore"):
        apart = np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf)
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0.0, apart)


def measure(output: str, a: Array | None, b: Array | None, allowance: float) -> Gap:
    if a is None or b is None:
        return Gap(output, problem=f"only the {'port' if a is None else 'reference'} returns it")
    if a.shape != b.shape:
        return Gap(output, problem=f"shape {a.shape} against {b.shape}", is_float=is_float(a))
    if a.size == 0:
        return Gap(output, is_float=is_float(a))
    apart = differences(a, b)
    where = tuple(int(i) for i in np.unravel_index(apart.argmax(), apart.shape))
    problem = f"{a[where]} against {b[where]} at {list(where)}" if np.isinf(apart[where]) else None
    finite = a[np.isfinite(a)].real.astype(np.float64)
    spread = 0.0 if not finite.size else np.ptp(finite) if a.size > 1 else abs(finite[0])
    return Gap(
        output,
        error=0.0 if problem else float(apart[where]),
        allowance=allowance,
        where=where,
        differing=int((apart > allowance).sum()),
        size=a.size,
        problem=problem,
        is_float=is_float(a),
        telling=bool(allowance < HOLLOW_SHARE * spread and not np.isnan(a).any()),
    )


def nudged(array: Array, rng: np.random.Generator) -> Array:
    """Each float moved by one ulp, up or down. Zeros stay, since they may be a mask."""
    if not is_float(array):
        return array
    toward = np.where(rng.integers(2, size=array.shape, dtype=bool), np.inf, -np.inf)
    return np.where(array == 0, array, np.nextafter(array, toward.astype(array.dtype)))


def stepped(array: Array, rng: np.random.Generator) -> Array:
    """Each float moved by up to 1%: far enough to round anew, near enough to be the same case."""
    if not is_float(array):
        return array
    return (array * rng.uniform(0.99, 1.01, array.shape)).astype(array.dtype)


@dataclass(frozen=True)
class Judge:
    """Runs two sides on one input and measures each output against its allowance.

    `noise` gives each output's distance from a float64 run, or None where there is no such run.
    `jolt` nudges the weights, since nudging a tiny or integer input changes no rounding.
    """

    reference: Runner
    port: Runner
    noise: Callable[[Arrays], Mapping[str, float] | None] = lambda arrays: None
    dtypes: tuple[np.dtype[Any], ...] = ()
    tolerance: float | None = None
    jolt: Callable[[np.random.Generator], AbstractContextManager[Any]] = lambda rng: nullcontext()
    looks: int = SECOND_LOOKS

    def __call__(self, arrays: Arrays) -> list[Gap]:
        return self.weigh(arrays, self.reference(arrays), self.port(arrays))

    def weigh(self, arrays: Arrays, expected: Outputs, actual: Outputs) -> list[Gap]:
        measured = self.noise(arrays) if self.tolerance is None else {}
        noise = dict(measured or {})
        gaps = self.gaps(expected, actual, noise)
        rng = np.random.default_rng(0)
        for look in range(self.looks if self.tolerance is None else 0):
            gap = worst(gaps)
            near = gap.ratio <= NEAR_MISS
            no_estimate_yet = (measured is None or gap.allowance == 0) and look < 2
            if gap.ok or gap.problem or not gap.is_float or not (near or no_estimate_yet):
                break
            # A nudge re-rolls the rounding, so how far each side moves is that side's noise.
            # The port's counts only in a near miss: a sloppy port must not excuse itself.
            moved = [nudged(array, rng) for array in arrays]
            sides = [(self.reference, expected)] + [(self.port, actual)] * near
            with self.jolt(rng):
                for run, before in sides:
                    for name, after in run(moved).items():
                        noise[name] = max(noise.get(name, 0), distance(after, before.get(name)))
            # Float64 can measure the noise of any input nearby, where every rounding is new.
            for name, value in (self.noise([stepped(a, rng) for a in arrays]) or {}).items():
                noise[name] = max(noise.get(name, 0), value)
            gaps = self.gaps(expected, actual, noise)
        return gaps

    def gaps(self, expected: Outputs, actual: Outputs, noise: Mapping[str, float]) -> list[Gap]:
        gaps = []
        for name in expected | actual:
            a, b = expected.get(name), actual.get(name)
            if a is None or b is None or not (is_float(a) or a.dtype.kind == "c"):
                allowance = 0.0
            elif self.tolerance is not None:
                allowance = self.tolerance
            else:
                floor = rounding_floor((a.real.dtype, b.real.dtype, *self.dtypes))
                a, b = masks_scaled_down(a, b)
                allowance = allowance_for(np.abs(a), noise.get(name, 0.0), floor)
            gaps.append(measure(name, a, b, allowance))
        return gaps


def noise_between(rounded: Outputs, precise: Outputs) -> dict[str, float]:
    return {name: distance(values, precise.get(name)) for name, values in rounded.items()}
