"""From a Keras model to a `Program`, by tracing it in a graph whose free sizes are unknown.

runs.py        which runs are made, and what cannot be translated
layers.py      one run: each layer becomes a scope, a stock step, or part of its caller
stock/         the readers of stock layers
tracing.py     every other node of the graph goes to `numbers.py` or to a reader in `operations/`
tensors.py     with `eager_habits.py`, it lets code run that was written only for eager tensors
hints.py       weights, initialisers and the user's names for sizes
"""

from collections.abc import Collection, Mapping
from typing import Any

from layerparity.translation.decisions.inlining import inline
from layerparity.translation.decisions.merging import merged
from layerparity.translation.decisions.walks import Unmergeable
from layerparity.translation.importers import Importer
from layerparity.translation.importers.keras.catalog import is_flat
from layerparity.translation.importers.keras.hints import complete, constraints_in
from layerparity.translation.importers.keras.inputs import nests_for
from layerparity.translation.importers.keras.looping import close_loops
from layerparity.translation.importers.keras.runs import Runs
from layerparity.translation.importers.rebuilding import rebuilt
from layerparity.translation.ir.program import INFERENCE_ONLY, Module, Problem, Program
from layerparity.translation.ir.refusing import refusal
from layerparity.translation.passes.activations import recognise_activations
from layerparity.translation.passes.blocks import Blocks
from parity_core.arrays import Arrays
from parity_core.space import Space
from parity_core.vocabulary import Op


class KerasImporter(Importer):
    """`ruled` has the user's rules. Without `training`, the model is run in inference alone. With
    `like`, it repeats a few runs of that importer."""

    def __init__(
        self,
        model: Any,
        space: Space,
        ruled: Mapping[Any, Any] = {},
        training: bool = True,
        like: "KerasImporter | None" = None,
    ) -> None:
        self.model = model
        self._runs: Runs = Runs(model, space, ruled, training, like._runs if like else None)
        self._blocks, self._is_a_trial = Blocks(), like is not None
        if problems := self._runs.repeat(like._runs) if like else self._runs.run(training=False):
            raise refusal(problems)
        self._untrainable: list[Problem] = [] if training else [INFERENCE_ONLY]
        if training and not like:
            self._untrainable = self._obstacles_in_training()
            self._runs.prepare(training=not self._untrainable)
        self.trains = not self._untrainable

    def _obstacles_in_training(self) -> list[Problem]:
        if problems := self._runs.run(training=True) or constraints_in(self._runs.catalog):
            return problems[:1]
        try:
            merged(self._runs.traces)
        except Unmergeable as error:
            return [error.problem]
        return []

    @property
    def outside(self) -> list[Arrays]:
        runs = self._runs
        shapes = runs.explorer.unusual_shapes() if runs.is_exploring else runs.beyond
        return [
            x for x in map(runs.arrays_at, shapes) if not (runs.is_exploring and runs.error_on(x))
        ]

    def program(self, inlined: Collection[Module] = ()) -> Program:
        catalog = self._runs.catalog
        for trace in self._runs.traces:
            inline(trace.program, inlined)
        program = self._merged()
        program.nests = nests_for(self.model, self._runs.space)
        output, loss = program.output
        program.has_added_loss = loss.step.op is not Op.FULL
        program.output = program.output if program.has_added_loss else output
        program.untrainable = list(self._untrainable)
        close_loops(program)
        recognise_activations(program)
        complete(program, catalog, has_starts=not self._is_a_trial)
        flat = [
            each
            for each in program.root.scopes()
            if not each.is_block and is_flat(catalog.originals[each.module])
        ]
        self._blocks.gather(program, flat, inlined)
        return program

    def _merged(self) -> Program:
        runs = self._runs
        while True:
            try:
                return merged(runs.traces)
            except Unmergeable as error:
                if not runs.explorer.drop_optional_traces():
                    raise refusal([error.problem]) from None
            runs.prepare()

    def can_be_rebuilt(self) -> bool:
        """A new one has no weights yet to compare. If it differs, so will its translation."""
        return not is_flat(self.model) and rebuilt(self.model) is not None

    def for_another(self, model: Any) -> Importer:
        return KerasImporter(
            model, self._runs.space, self._runs.ruled, self._runs.catalog.with_training, like=self
        )
