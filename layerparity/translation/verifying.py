"""The whole check of a translation: in inference, in training, and for Keras under tf.function.

Each stage leaves its part of the recording, from the runs that it has made anyway.
"""

import gc
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from layerparity.checking import check, concluded, searched
from layerparity.checks.dropout import FixedDropout
from layerparity.checks.outputs import output_gaps
from layerparity.recording.from_a_check import MakerAfterACheck
from layerparity.recording.making import Contents
from layerparity.report import Report
from layerparity.search.planning import random_cases
from layerparity.search.tokens import TOKEN_IDS, token_cases
from layerparity.search.trials import NoGradients, Options, Outcome, Trials
from layerparity.translation import learning, plans
from layerparity.translation.graphs import by_position, graph_of
from layerparity.translation.ir.program import Problem
from layerparity.views.text import short_source
from parity_core.arrays import Arrays
from parity_core.backends import pytorch, side_for
from parity_core.backends.loaded import framework_of
from parity_core.backends.pytorch.exporting import held_in_inference
from parity_core.errors import ModelError, summary_of
from parity_core.gaps import worst
from parity_core.memory import Memory
from parity_core.pair import Pair
from parity_core.space import Case, Space
from parity_core.undoing import attribute_set, undone_by

# In bytes. With the header and the sizes of the gradients, a recording stays under 5 MB.
ROOM_IN_INFERENCE, ROOM_IN_TRAINING = 3_400_000, 900_000
_WITHOUT_TRAINING = (
    "The port is equal in inference. For one that does not train, pass training=False or "
    "--inference-only."
)
_ONLY_LARGER = "In training, only sizes above your ranges were clear of the original's own noise."


@dataclass
class Verification:
    """`outside` are the importer's further inputs, and `held` the modules that it cannot train,
    each with the reason. `stage` is told what is being done."""

    module: Any
    port: Any
    space: Space
    outside: Sequence[Arrays]
    held: Mapping[Any, str]
    seed: int
    stage: Callable[[str], None]
    # It is whole once the port has been found equal.
    recording: Contents = field(default_factory=Contents)

    def __post_init__(self) -> None:
        self._is_lean = plans.is_large(self.space, self.module)
        self._notes: list[str] = []

    def report(
        self,
        samples: Sequence[Any],
        examples: int | None,
        training: bool,
        refusals: Sequence[Problem] = (),
    ) -> Report:
        """`refusals` say why a port does not train, if the user has not chosen that."""
        report = self._in_inference([*samples], examples)
        if report.ok and training:
            trained = self._in_training()
            if not trained.ok:
                return replace(trained, notes=[*trained.notes, _WITHOUT_TRAINING])
            report = replace(
                report,
                cases=report.cases + trained.cases,
                resolution=max(report.resolution or 0.0, trained.resolution or 0.0),
                tried=[*report.tried, *trained.tried],
                notes=[*report.notes, *(x for x in trained.notes if TOKEN_IDS not in x)],
            )
        if not report.ok:
            return report
        notes = [*report.notes, *self._notes, *self._why_it_does_not_train(training, refusals)]
        return replace(report, notes=list(dict.fromkeys(notes)))

    def _in_inference(self, samples: Sequence[Any], examples: int | None) -> Report:
        self.stage("checking in inference")
        with self._trials(Options()) as trials:
            every = [*samples, *map(self.space.nested, self.outside)]
            cases = plans.in_inference(self.space, every, examples, self.seed, self._is_lean)
            tokens = token_cases(trials.pair.sides, self.space, self.seed)
            outcomes = searched(trials, cases, tokens)
            if not (report := concluded(trials, outcomes, self.seed)).ok:
                return report
            in_a_graph = _for_the_graph(outcomes, len(samples))
            if framework_of(self.port) is pytorch.FRAMEWORK:  # It has no graph mode of its own.
                self._record(trials, outcomes, [])
            elif (failure := self._in_a_graph(trials, in_a_graph)) is None:
                self._record(trials, outcomes, in_a_graph)
            elif failure.verdict == "different":
                return replace(
                    failure, notes=["The port agrees eagerly, but not under tf.function."]
                )
            else:
                self._notes.append(f"The port runs only eagerly: {failure.finding}")
                self._record(trials, outcomes, [])
        if self._is_lean:
            self._notes.append(
                "The model is large, so it got fewer cases than a check plans. examples= adds "
                "random ones."
            )
        return report

    def _in_a_graph(self, trials: Trials, outcomes: Sequence[Outcome]) -> Report | None:
        """None if it agrees."""
        self.stage("checking under tf.function")
        samples = [self.space.arrays(outcome.case) for outcome in outcomes]
        try:
            graph = graph_of(self.port, self.space, samples)
        except Exception as error:  # TensorFlow has its own kinds.
            return Report("could not run", finding=summary_of(error))
        side = side_for(graph)
        side.convention.skipped = trials.pair.port.convention.skipped
        pair = Pair(trials.pair.reference, side)
        with undone_by(side.close), suppress(ModelError):
            if all(worst(output_gaps(pair, x, framing=trials.framing)).ok for x in samples):
                return None
        original = by_position(self.module, self.space)
        report = check(original, graph, samples=list(map(tuple, samples)), exact_inputs=True)
        return None if report.ok else report

    def _record(
        self, trials: Trials, outcomes: list[Outcome], in_a_graph: Sequence[Outcome]
    ) -> None:
        self.stage("recording the original")
        maker = MakerAfterACheck(trials, self.recording, ROOM_IN_INFERENCE, self._is_lean)
        at_random = {case.key for case in random_cases(self.space, len(outcomes), self.seed)}
        first, *rest = (each for each in outcomes if each.gaps or each.errors)
        optional = [each for each in rest if each.case.key in at_random]
        maker.add_all([first, *(each for each in rest if each.case.key not in at_random)], optional)
        positions = {key: position for position, key in enumerate(maker.entries)}
        keys = [each.case.key for each in in_a_graph]
        self.recording.header = maker.header(self.seed, [trials.pair.port]) | {
            "translation": {"in_a_graph": [positions[key] for key in keys if key in positions]}
        }
        if maker.most_values:
            self._notes.append(
                f"To stay small, the recording holds {maker.most_values:,} evenly spread values of "
                "each larger output."
            )
        if self.recording.size > ROOM_IN_INFERENCE + ROOM_IN_TRAINING:
            self._notes.append("The recording is large, since it must hold the arrays you gave.")
        if maker.left_out:
            self._notes.append(f"To stay small, the recording lacks {maker.left_out} of the cases.")

    def _in_training(self) -> Report:
        self.stage("checking in training")
        if self._is_lean:
            gc.collect()  # The graph holds copies of weights, and gradients need the room.
        report = self._trained_on(
            plans.in_training(self.space, self.outside, self.seed, self._is_lean)
        )
        larger = plans.larger_case(self.space, self.outside, self.seed)
        if report.verdict != "could not run" or larger is None:
            return report
        # A batch norm that sees two or three values magnifies rounding until nothing can be told.
        if not (again := self._trained_on([larger])).ok:
            return again if again.verdict == "different" else report
        return replace(again, notes=[*again.notes, _ONLY_LARGER])

    def _trained_on(self, cases: list[Case]) -> Report:
        roomy = next((x for x in cases if x.shape == self.space.roomy_shape()), cases[0])
        options = Options(
            gradients=True,
            training=True,
            samples_gradients=self._is_lean,
            finds_hidden_layers=False,
            masks_on=roomy if self._is_lean else None,
        )
        with ExitStack() as undo:
            for held in self.held:
                undo.enter_context(held_in_inference(held))
            trials = undo.enter_context(self._trials(options))
            # The one thorough case of a large model may be too small for its norms.
            spare = (replace(x, is_thorough=True) for x in [roomy] if not trials.statistics)
            try:
                outcomes = searched(trials, cases, spare if self._is_lean else ())
            except NoGradients as error:
                finding = f"a side cannot take gradients ({error.__cause__})"
                return Report("could not run", finding=finding, cause="unknown")
            outcomes = [each for each in outcomes if not _is_beyond_the_original(trials, each)]
            report = concluded(trials, outcomes, self.seed)
            if report.ok and not self.held:
                self._record_training(trials, outcomes)
        return report

    def _record_training(self, trials: Trials, outcomes: Sequence[Outcome]) -> None:
        self.stage("recording a training step")
        pair, ran = trials.pair, [each for each in outcomes if each.gaps]
        first = ran[0]
        maker = MakerAfterACheck(trials, self.recording, ROOM_IN_TRAINING, self._is_lean)
        maker.add_all([first, *(x for x in ran[1:] if x.case is trials.options.masks_on)])
        # What the check had to allow a typical gradient, it may need on another processor too.
        of_weights = (g for each in outcomes for g in each.gaps if g not in each.of_outputs)
        shares = [gap.resolution for gap in of_weights if gap.is_overall and gap.resolution]
        self.recording.header["translation"]["training"] = {
            "cases": list(maker.entries.values()),
            "most_values": maker.most_values,
            "dropout": [
                [h.keeps, h.counts_draws] for h in pair.hooks if isinstance(h, FixedDropout)
            ],
            "sizes": learning.sizes_of(pair.port, self.space.arrays(first.case), pair.mode()),
            "share": max(learning.LEAST_SHARE, statistics.median(shares or [0.0])),
        }

    def _why_it_does_not_train(self, training: bool, refusals: Sequence[Problem]) -> Iterator[str]:
        for each in refusals:
            yield f"In training, {short_source(each.line) or 'the model'} {each.what}."
        if not training:
            yield "Training was not checked, so the port raises when it trains."
            return
        paths = {each: path for path, each in self.module.named_modules()} if self.held else {}
        first_of_each: dict[str, Any] = {}
        for each, why in self.held.items():
            first_of_each.setdefault(why, each)
        for why, each in first_of_each.items():
            yield f"The port raises when it trains, since {paths.get(each) or 'the model'} {why}."
        if self.held:
            yield (
                "To train with that left in inference mode, as it was checked, delete the call of "
                "refuse_training in model.py."
            )

    @contextmanager
    def _trials(self, options: Options) -> Iterator[Trials]:
        with ExitStack() as undo:
            sides = []
            for model, each in zip((self.module, self.port), self.space.conventions(), strict=True):
                sides.append(side := side_for(model, each, options.training or None))
                undo.enter_context(undone_by(side.close))
                undo.enter_context(attribute_set(side, "memory", Memory()))
            yield Trials(Pair(sides[0], sides[1]), self.space, options)


def _for_the_graph(outcomes: Sequence[Outcome], of_the_user: int) -> list[Outcome]:
    """The first case that ran, the smallest, and the importer's, which take each branch. The
    user's own samples come first among samples, and may have types that fit no one signature."""
    ran = [each for each in outcomes if each.gaps and not each.case.earlier]
    ran = [x for x in ran if x.case.shape.get("sample", of_the_user) >= of_the_user] or ran[:1]
    smallest = min(ran, key=lambda each: each.case.size)
    return [x for x in ran if x is ran[0] or x is smallest or x.case.sample is not None]


def _is_beyond_the_original(trials: Trials, outcome: Outcome) -> bool:
    """Outside the declared sizes, it may well take in inference what it refuses in training."""
    is_refused = trials.pair.reference in outcome.errors
    return is_refused and not plans.is_within(trials.space, outcome.case)
