"""The catalogue of properties, and the search for a case that breaks one."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import hypothesis
from hypothesis import strategies as st

from conformer_spec import Spec
from layerparity.report import PropertyResult
from layerparity.twins import deployment, properties, training
from layerparity.twins.cases import Case, Subject, cases, edge_cases, small_specs, specs
from layerparity.twins.runtimes import HALF_PRECISIONS
from layerparity.twins.trial import Trial, TwinCache
from parity_core.backends.hypothesis_seeds import without_local_constants
from parity_core.errors import ModelError
from parity_core.gaps import Gap, is_informative, worst
from weight_transfer import TransferError


@dataclass(frozen=True)
class Property:
    """`share` is the part of the examples that it gets. On top come the edge cases of the first
    `edges` variants, and one case of each other. `fixed_specs` is for what is slow to build."""

    name: str
    gaps: Callable[[Trial], list[Gap]]
    share: float = 1.0
    edges: float = 0
    fixed_specs: bool = False


PROPERTIES = (
    Property("equal in inference", properties.equal_in_inference, edges=1),
    Property("equal in training", properties.equal_in_training, 0.3),
    Property("length law", properties.length_law, edges=math.inf),
    Property("padding changes nothing", properties.padding_changes_nothing, 0.3),
    Property("pieces join up", deployment.pieces_join_up, 0.08),
    Property("round trips are bit-exact", properties.round_trips_are_exact, 0.08),
    Property("both refuse alike", properties.refusals_match, 0.12),
    Property("gradients agree", training.gradients_agree, 0.08),
    Property("padding teaches nothing", training.padding_teaches_nothing, 0.08),
    Property("SGD steps agree", training.sgd_steps_agree, 0.08),
)


def properties_for(runtimes: Sequence[str]) -> list[Property]:
    return [*PROPERTIES, *map(_runtime_property, runtimes)]


def _runtime_property(name: str) -> Property:
    if name in HALF_PRECISIONS:
        return Property(f"equal in {name}", partial(deployment.equal_in_half_precision, name), 0.2)
    gaps = partial(deployment.equal_when_deployed, name)
    return Property(f"equal in {name}", gaps, 0.2, edges=math.inf, fixed_specs=True)


class _Broken(Exception):
    def __init__(self, case: Case, gap: Gap) -> None:
        self.case, self.gap = case, gap


def search_all(
    subject: Subject, chosen: Sequence[Property], examples: int, seed: int
) -> Iterator[PropertyResult]:
    """Stops at the first failure: one fault breaks most properties, and shrinking is slow."""
    cache = TwinCache()
    for prop in chosen:
        yield (result := search(prop, subject, examples, seed, cache))
        if not result.ok:
            return


def search(
    prop: Property, subject: Subject, examples: int, seed: int, cache: TwinCache | None = None
) -> PropertyResult:
    cache = cache or TwinCache()
    wanted = math.ceil(examples * prop.share)
    closest, passed, shrinking = Gap("nothing"), 0, False
    shapes: set[str] = set()

    def holds_informatively(case: Case) -> bool:
        nonlocal closest, passed, shrinking
        try:
            gaps = prop.gaps(Trial(case, cache))
        except (ModelError, TransferError) as error:
            gaps = [Gap("a twin", problem=f"raised {error}")]
        if not worst(gaps).ok:
            shrinking = True
            raise _Broken(case, worst(gaps))
        closest = max([closest, *gaps], key=lambda gap: gap.ratio)
        passed += is_informative(gaps) and not shrinking
        return is_informative(gaps)

    def at_random(case: Case) -> None:
        # Neither a shape seen before nor an output of all zeros counts as an example.
        if isinstance(subject, str) and not (prop.fixed_specs or shrinking):
            hypothesis.assume(str(case.shape) not in shapes)
        hypothesis.assume(holds_informatively(case))
        shapes.add(str(case.shape))

    name = subject if isinstance(subject, str) else subject.name
    try:
        if not prop.fixed_specs:
            _explore(at_random, specs(subject), wanted, seed)
        for index, spec in enumerate(variants := small_specs(subject)):
            if prop.fixed_specs:
                _explore(at_random, st.just(spec), math.ceil(wanted / len(variants)), seed)
            roomy = Case(spec, 3, spec.min_length + 2 * spec.factor + 1, seed=seed)
            for case in edge_cases(spec, seed) if index < prop.edges else [roomy]:
                any(holds_informatively(replace(case, seed=seed + n)) for n in range(8))
    except _Broken as broken:
        gap, case = broken.gap, broken.case
        shape = {**case.shape, "scale": case.scale}
        return PropertyResult(
            name, prop.name, passed + 1, gap.error, gap.allowance, str(gap), shape
        )
    except hypothesis.errors.Unsatisfiable:
        return PropertyResult(name, prop.name, 0, 0, 0, "every output was constant or NaN")
    except hypothesis.errors.Flaky:
        return PropertyResult(name, prop.name, passed, 0, 0, "a case failed, then passed on replay")
    return PropertyResult(name, prop.name, passed, closest.error, closest.allowance)


def _explore(
    test: Callable[[Case], None], among: st.SearchStrategy[Spec], examples: int, seed: int
) -> None:
    settings = hypothesis.settings(
        max_examples=examples,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    with without_local_constants():
        hypothesis.seed(seed)(settings(hypothesis.given(cases(among))(test)))()
