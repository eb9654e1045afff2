"""The faults that show in one run's values, from the first to the last."""

from collections.abc import Iterator
from dataclasses import replace

from layerparity.checks.dropout import NoDropout
from layerparity.diagnosis import precision, weights
from layerparity.diagnosis.explaining import explain, factor_between, scalars_in
from layerparity.diagnosis.figures import LayerTree
from layerparity.diagnosis.findings import (
    MASKED,
    PORT,
    REFERENCE,
    Branch,
    Branches,
    Finding,
    Located,
)
from layerparity.diagnosis.placing import located, located_at
from layerparity.report import Fault
from layerparity.search.trials import Outcome, Trials
from parity_core.errors import Unsupported
from parity_core.gaps import Misfit
from parity_core.graph.cuts import Cut, first_cuts, output_cut
from parity_core.graph.healing import Healing
from parity_core.graph.likeness import collapsed, misfit, numbers
from parity_core.graph.nodes import Graph, Node
from parity_core.graph.stored import is_past_a_skipped_layer, weight_cut
from parity_core.parting import Parting
from parity_core.rounding import Widened
from parity_core.side import Mode

MOST_CUTS = 300
# If all values pass for shared, the fault is fainter than that, and they are held this much closer.
SHARPER = 4
INCOMPLETE = "Mending the faults listed would still leave a difference, which could not be placed."


class ValueFaults:
    def __init__(self, trials: Trials, tree: LayerTree) -> None:
        self.trials, self.tree = trials, tree
        self.graphs: list[Graph] = []
        self.notes: list[str] = []
        # The operations that the faults so far lie in, as they are known in any run.
        self._blamed: set[object] = set()

    def on(self, outcome: Outcome, only_confirmed: bool) -> list[Located]:
        """With `only_confirmed`, others are known, and what is not certain may be one of them."""
        trials, case = self.trials, outcome.case
        if missing := [gap for gap in outcome.gaps if gap.misfit is Misfit.MISSING]:
            fix = "return the same outputs from both, under the same keys or in the same order"
            return [Located(Fault("shape", str(missing[0]), fix), 1.0, True)]
        is_padded = bool(trials.space.lengths) and case.is_padded and not case.tokens
        found: list[Located] = []
        for sharpness in (1, SHARPER):
            try:
                parting, narrowed = self._aligned(outcome, sharpness)
            except Unsupported:
                return []
            if not outcome.errors and any(graph.error for graph in parting.graphs):
                return []  # A side that raises only when it is watched cannot be aligned.
            self.graphs += parting.graphs
            self.tree.note(parting)
            rounded: list[Located] = []
            found = [*narrowed, *self._walk(parting, is_padded, rounded)]
            if rounded and not found and precision.agrees_in_float64(trials, outcome):
                found = rounded[:1]
            if found or only_confirmed:
                break
        if not any(each.confirmed for each in found) and not only_confirmed:
            found = precision.as_noise(trials, outcome) or found
        if only_confirmed and case.scale != 1:  # There, values are too alike to align surely.
            return [each for each in found if each.fault.cause in ("norm-epsilon", "activation")]
        return [each for each in found if each.confirmed or is_padded or not only_confirmed]

    def _aligned(self, outcome: Outcome, sharpness: float) -> tuple[Parting, list[Located]]:
        trials, pair = self.trials, self.trials.pair
        arrays = trials.space.arrays(outcome.case)
        mode = Mode(
            earlier=trials.space.earlier_calls(outcome.case), hooks=[NoDropout()] * bool(pair.hooks)
        )
        real = {}
        if trials.framing and not outcome.errors:
            real = trials.framing.real(arrays, pair.reference.run(arrays, pair.mode()))
        failed = [gap.output for gap in outcome.gaps if not gap.ok]
        parting = Parting(pair, arrays, (mode, mode), failed, real, sharpness)
        if node := precision.first_narrowed(parting):  # That would hide every other fault.
            narrowed = [located_at(parting, PORT, node, precision.narrowed(node))]
            wide = replace(mode, rounding=Widened())
            return Parting(pair, arrays, (mode, wide), failed, real, sharpness), narrowed
        return parting, []

    def _walk(self, parting: Parting, is_padded: bool, rounded: list[Located]) -> Iterator[Located]:
        for count in range(MOST_CUTS):
            alignment = parting.alignment
            if not (alignment.lost or alignment.lost_fixed or alignment.failing_sinks):
                return
            stored = weight_cut(alignment, parting.units)
            is_skip = stored is not None and any(
                is_past_a_skipped_layer(pair, alignment, parting.units) for pair in stored[0]
            )
            if stored and not is_skip:
                parting.apply(stored[1])
                yield from (weights.located(parting, pair) for pair in stored[0])
                continue
            chosen = self._next_cut(parting, is_skip)
            if chosen is None:
                yield from _where_it_raised(parting)
                return
            cut, branches, finding = chosen
            matters = self._move_past(parting, cut, is_padded)
            if finding is None or not matters:
                continue
            # Past a fault that masks everything, any two values look alike. If a mask is at
            # fault, a padded case shows more.
            may_wait = self.trials.space.lengths and not (is_padded or _blames_a_mask(finding))
            if any(_is_blank(b) and (count or (may_wait and _masks(b))) for b in branches):
                continue
            each = located(parting, branches, finding)
            told = replace(finding, evidence=each.fault.evidence, fix=each.fault.fix or "")
            told = self._of_lengths(told, branches, cut, is_padded)
            fault = replace(each.fault, cause=told.cause, evidence=told.evidence, fix=told.fix)
            each = replace(each, fault=fault, confirmed=told.confirmed)
            if finding.cause == "precision":
                rounded[:] = sorted(
                    [*rounded, each], key=lambda one: one is each and branches[PORT].error < 1e-4
                )
            elif count and cut.output and each.fault.layer is None and not finding.confirmed:
                self.notes += [INCOMPLETE] * (INCOMPLETE not in self.notes)
            else:
                for branch, culprit in zip(branches, finding.culprits, strict=True):
                    nodes = [culprit] if culprit else branch.computing or branch.region.own
                    self._blamed |= {_key(branch, node) for node in nodes}
                yield each
        self.notes.append(INCOMPLETE)

    def _next_cut(
        self, parting: Parting, is_skip: bool
    ) -> tuple[Cut, Branches, Finding | None] | None:
        """A partial cut that is a mere factor may only be the two sides' order of applying it."""

        def examined(cut: Cut) -> tuple[Cut, Branches, Finding | None]:
            branches = Branch(parting, cut, REFERENCE), Branch(parting, cut, PORT)
            is_misfed = not any(b.region.own for b in branches)
            keys = (
                _key(b, n)
                for b in branches
                for n in b.region.own
                or [*b.region.nodes, *filter(None, [b.region.user] * is_misfed)]
            )
            return cut, branches, explain(branches) if self._blamed.isdisjoint(keys) else None

        scaled: tuple[Cut, float] | None = None
        chosen = None
        for cut in first_cuts(parting.alignment, is_skip):
            factor = (
                factor_between(Branch(parting, cut, PORT))
                if cut.healing is Healing.PARTIAL
                else None
            )
            if factor is None:
                chosen = cut
                break
            scaled = scaled or (cut, factor)
        if (chosen := chosen or output_cut(parting.alignment)) is None:
            return None
        _, branches, finding = result = examined(chosen)
        if scaled and finding and not finding.confirmed:
            factors = [abs(x) for branch in branches for x in scalars_in(branch.region)]
            both_ways = [
                f
                for f in factors
                if f and min(abs(f * scaled[1] - 1), abs(f / scaled[1] - 1)) < 1e-4
            ]
            if len(both_ways) < 2:
                return examined(scaled[0])
        return result

    @staticmethod
    def _move_past(parting: Parting, cut: Cut, is_padded: bool) -> bool:
        """Whether the cut reaches a real output. In a padded batch it may lie in padding alone."""
        alignment = parting.alignment
        if cut.output:
            alignment.drop(cut.output)
            return True
        before = [(sink, alignment.array(sink.driven)) for sink in alignment.failing_sinks]
        parting.apply(cut.patches)
        # Masks of -1e9 and of -inf differ, and mostly come to the same.
        is_mask = all(
            each.array.dtype.kind == "f"
            and each.array.min(initial=0) < MASKED
            and not each.result.is_signal
            for each in (cut.driven, cut.fixed)
        )
        if not (is_padded or is_mask) or parting.alignment is not alignment:
            return True
        least = parting.tolerance**0.5 if is_mask else parting.tolerance
        for sink, old in before:
            new, real = alignment.array(sink.driven), ... if sink.real is None else sink.real
            if old is None or new is None or misfit(old[real], new[real]) > least:
                return True
        return False

    def _of_lengths(
        self, finding: Finding, branches: Branches, cut: Cut, is_padded: bool
    ) -> Finding:
        """A fault that needs padding to show, or that is in a returned count, is one of lengths."""
        result = branches[REFERENCE].region.result
        is_count = (
            result.array.ndim == 1 and result.array.dtype.kind in "iu" and not result.is_signal
        )
        if cut.output and is_count:
            rule = "work a length out layer by layer: (n + padding - kernel) // stride + 1"
            ours, theirs = (branch.region.array.ravel()[:4].tolist() for branch in branches)
            evidence = f"the returned lengths are {ours} in the reference and {theirs} in the port"
            return replace(
                finding,
                cause="length",
                evidence=evidence,
                fix=f"{finding.fix}; {rule}" if finding.confirmed else rule,
                confirmed=True,
            )
        if is_padded and finding.cause != "precision":
            rule = "mask the frames past each length where the reference does"
            return replace(
                finding,
                cause="length",
                evidence=f"in a padded batch, {finding.evidence}",
                fix=f"{rule}: {finding.fix}",
            )
        return finding


def _is_blank(branch: Branch) -> bool:
    """Whether a signal is uniform, or has only a value for each channel left."""
    result, array = branch.region.result, numbers(branch.region.array)
    if not result.is_signal or array.size <= 2:
        return False
    core = collapsed(array, branch.tolerance)
    return core.size == 1 or (result.varies and core.squeeze().ndim < 2 < array.squeeze().ndim)


def _blames_a_mask(finding: Finding) -> bool:
    results = (value for node in finding.culprits if node for value in node.outputs[:1])
    return any(not value.is_signal for value in results)


def _masks(branch: Branch) -> bool:
    given = (value for node in branch.computing for value in node.inputs)
    return any(value.varies and not value.is_signal for value in given)


def _key(branch: Branch, node: Node) -> object:
    return branch.side, node.call and node.call.path, node.name, node.lines


def _where_it_raised(parting: Parting) -> Iterator[Located]:
    for side, graph in enumerate(parting.graphs):
        if graph.error and graph.nodes and not parting.graphs[1 - side].error:
            node, role = graph.nodes[-1], ("reference", "port")[side]
            verb = "after" if node.outputs else "in"
            finding = Finding(
                "shape",
                f"the {role} raises {verb} {node.name}, "
                f"where the other side goes on ({graph.error})",
                "make both take such an input or both refuse it, "
                "or start the Input's range above it",
            )
            yield located_at(parting, side, node, finding)
