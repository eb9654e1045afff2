"""Running the suite over several presets, as one report."""

import gc
import secrets
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from conformer_spec import PRESETS, Spec
from conformer_spec.spec import require_choice, require_count
from layerparity.report import PropertyResult, Report
from layerparity.twins.runtimes import RUNTIME_NAMES
from layerparity.views.text import share
from layerparity.workers import in_workers
from parity_core.undoing import exclusive

DEFAULT_EXAMPLES = 25
# Both frameworks keep memory for each model and shape that they have met. Only a new process
# gives it back, so a worker retires after a round of this many examples.
ROUND = 250


@dataclass(frozen=True)
class Round:
    subject: str | Spec
    examples: int
    seed: int
    runtimes: tuple[str, ...]

    def results(self) -> Iterator[PropertyResult]:
        from layerparity.twins.search import properties_for, search_all
        from parity_core.backends.generators import generators_kept

        if "torch.compile" in self.runtimes:
            from parity_core.backends.pytorch.compiling import require_compiler

            require_compiler()
        with generators_kept():
            properties = properties_for(self.runtimes)
            yield from search_all(self.subject, properties, self.examples, self.seed)

    @property
    def command(self) -> str:
        if isinstance(self.subject, Spec):
            options = f"examples={self.examples}, seed={self.seed}, runtimes={self.runtimes}"
            return f"layerparity.check_twins(spec, {options})"
        words = [self.subject, "--seed", str(self.seed), "--examples", str(self.examples)]
        if self.runtimes:
            words += ["--runtime", ",".join(self.runtimes)]
        return f"layerparity check {shlex.join(words)}"


@exclusive
def check_twins(
    *subjects: str | Spec,
    examples: int = DEFAULT_EXAMPLES,
    seed: int | None = None,
    runtimes: Sequence[str] = (),
    workers: int = 0,
    progress: Callable[[PropertyResult, float], None] = lambda result, share_done: None,
) -> Report:
    """Hold both twins of each preset or spec (by default, of every preset) to the properties.

    Without `seed`, a fresh one is drawn. With `workers`, that many new processes share the work.
    """
    require_count("examples", examples)
    for subject in subjects:
        if not isinstance(subject, Spec):
            require_choice("a preset", subject, PRESETS)
    for runtime in runtimes:
        require_choice("a runtime", runtime, RUNTIME_NAMES)
    seed = secrets.randbelow(10**6) if seed is None else seed
    require_count("seed", seed, least=0)
    # Eager execution is always checked.
    deployed = tuple(name for name in dict.fromkeys(runtimes) if name != "eager")
    rounds = [
        Round(subject, min(ROUND, examples - start), seed + start, deployed)
        for subject in dict.fromkeys(subjects or PRESETS)
        for start in range(0, examples, ROUND)
    ]
    merged: dict[tuple[str | Spec, str], PropertyResult] = {}
    failed: list[tuple[Round, PropertyResult]] = []
    for done, (each, results) in enumerate(zip(rounds, _results(rounds, workers), strict=True)):
        for result in results:
            before = merged.get((each.subject, result.property), replace(result, cases=0))
            cases = before.cases + result.cases
            merged[each.subject, result.property] = replace(_worst([before, result]), cases=cases)
            failed += [] if result.ok else [(each, result)]
            progress(result, done / len(rounds))

    results = list(merged.values())
    top = failed[0][1] if failed else _worst(results)
    cases = sum(result.cases for result in results)
    report = Report("equal", cases, top.error, top.allowance, seed=seed, properties=results)
    if not failed:
        return report
    return replace(
        report,
        verdict="different",
        shape=top.shape,
        finding=f"{top.preset}, {top.property}: {top.failure}",
        repeat=failed[0][0].command,
    )


def _worst(results: list[PropertyResult]) -> PropertyResult:
    return max(results, key=lambda result: (not result.ok, share(result.error, result.allowance)))


def _results(rounds: list[Round], workers: int) -> Iterator[Iterable[PropertyResult]]:
    if not workers or len(rounds) == 1:
        yield from map(Round.results, rounds)
        return
    jobs = [partial(_all_results, each) for each in rounds]
    yield from in_workers(jobs, workers, jobs_each=ROUND // rounds[0].examples)


def _all_results(each: Round) -> list[PropertyResult]:
    _use_one_core()
    return list(each.results())


@cache
def _use_one_core() -> None:
    import tensorflow as tf
    import torch

    torch.set_num_threads(1)
    gc.freeze()  # The frameworks' million objects would be scanned again and again.
    tf.config.threading.set_intra_op_parallelism_threads(1)
