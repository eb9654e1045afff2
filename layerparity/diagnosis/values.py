"""The faults that show in the values of a forward pass, from the first to the last.

Both sides are traced on one failing case, and their graphs are aligned by the values that they
share. Then the walk goes on while a difference is left. If a layer agrees once it has the other
side's weights, that is a fault in its weights. Otherwise the next cut is taken: the first place
where giving one run the other's value makes them agree again. The cut is explained, the run is
patched there so that the walk can go past it, and if it matters it is placed and kept. Its cure
is then tried on all the layers like it.

Later cases add only what is certain, since anything else may be a known fault seen again.
"""

import logging
from dataclasses import dataclass, field, replace

from layerparity.checks.dropout import NoDropout
from layerparity.diagnosis import precision, weights
from layerparity.diagnosis.branches import PORT
from layerparity.diagnosis.causes import TRAITS
from layerparity.diagnosis.choosing import Blame, Examined, next_cut
from layerparity.diagnosis.experiments import Cure
from layerparity.diagnosis.figures import LayerTree
from layerparity.diagnosis.findings import Located
from layerparity.diagnosis.lengths import as_a_fault_of_lengths
from layerparity.diagnosis.mix_ups import mix_up
from layerparity.diagnosis.neighbours import stated_epsilons
from layerparity.diagnosis.placing import located, located_at
from layerparity.diagnosis.raising import where_it_raised
from layerparity.diagnosis.relevance import is_blanked_out, matters_once_patched
from layerparity.diagnosis.repeats import Known, force, repeats_of
from layerparity.results import Fault
from layerparity.search.trials import Outcome, Trials
from parity_core.divergence import Divergence
from parity_core.errors import Unsupported
from parity_core.gaps import Misfit
from parity_core.graph.weight_cuts import is_past_a_skipped_layer, weight_cut
from parity_core.rounding import Upcast
from parity_core.side import Mode
from parity_core.vocabulary import groups, op_of

log = logging.getLogger(__name__)

# Enough for several slips in each block of a deep model. It ends a walk that gets nowhere.
MOST_CUTS = 300
# If all values pass for shared, the fault is fainter than that, and they are held this much closer.
SHARPER = 4
INCOMPLETE = "Mending the faults listed would still leave a difference, which could not be placed."


@dataclass
class _Walk:
    """One pass along one pair of aligned runs."""

    divergence: Divergence
    is_padded: bool
    faults: list[Located] = field(default_factory=list)
    # The cuts that rounding explains. One is a fault only if nothing else is.
    rounded: list[Located] = field(default_factory=list)


class ValueFaults:
    """Gathers in `found` the faults of each case that it is given to look at."""

    def __init__(self, trials: Trials, tree: LayerTree) -> None:
        self.trials = trials
        self.found: list[Located] = []
        self.notes: list[str] = []
        self.has_seen_a_window = False
        # Whether the two sides have computed anything alike, and so have got fitting inputs.
        self.has_seen_agreement = False
        self._tree, self._blame = tree, Blame()
        self._known: list[Known] = []
        # The cures of faults that only showed once they were parted from their neighbours.
        self._parted: list[Cure] = []

    def afresh(self, outcome: Outcome) -> list[Located]:
        """The faults of one case, with none passed over. Known cures are tried first."""
        other = ValueFaults(self.trials, LayerTree(self.trials.pair))
        other._known = list(self._known)
        other._parted = list(self._parted)
        other.look_at(outcome)
        return other.found

    def look_at(self, outcome: Outcome) -> None:
        case = outcome.case
        if missing := [gap for gap in outcome.gaps if gap.misfit is Misfit.MISSING]:
            fix = "return the same outputs from both, under the same keys or in the same order"
            self.found.append(Located(Fault("shape", str(missing[0]), fix)))
            return
        log.info("Tracing both sides at sizes %s and scale %s", case.shape, case.scale)
        is_padded = bool(self.trials.space.lengths) and case.is_padded and not case.tokens
        faults = self._faults_in(outcome, is_padded)
        faults = faults and [replace(each, case=case) for each in faults]
        if faults is None:
            log.info("The two runs cannot be aligned on this case")
        elif self.found:
            self.found += [each for each in faults if _is_certain(each, case.scale, is_padded)]
        elif any(each.confirmed for each in faults):
            self.found += faults
        else:
            self.found += precision.as_noise(self.trials, outcome) or faults

    def _faults_in(self, outcome: Outcome, is_padded: bool) -> list[Located] | None:
        """None if the runs cannot be aligned."""
        for sharpness in (1, SHARPER):
            try:
                walk = self._start(outcome, sharpness, is_padded)
            except Unsupported:
                return None
            graphs = walk.divergence.graphs
            if not outcome.errors and any(graph.error for graph in graphs):
                return None  # A side raises only when it is watched.
            ops = {op_of(node.name) for graph in graphs for node in graph.nodes}
            if ops & groups.SLIDING_A_WINDOW:
                self.has_seen_a_window = True
            self._tree.note(walk.divergence)
            self._walk(walk)
            if not outcome.errors and any(graph.error for graph in walk.divergence.graphs):
                log.info("A patch of other sizes has broken the run, so it is walked without any")
                self._blame, walk = Blame(), self._start(outcome, sharpness, is_padded)
                walk.divergence.alignment.may_resize = False
                self._walk(walk)
            if walk.faults:
                return walk.faults
            if walk.rounded and precision.agrees_in_float64(self.trials, outcome):
                return walk.rounded[:1]
            if self.found:
                break
        return []

    def _start(self, outcome: Outcome, sharpness: float, is_padded: bool) -> _Walk:
        trials, pair = self.trials, self.trials.pair
        arrays = trials.set_up(outcome.case)
        # Dropouts are compared apart, by their rates and places.
        hooks = [NoDropout()] if pair.hooks else []
        mode = Mode(earlier=trials.space.earlier_calls(outcome.case), hooks=hooks)
        real = {}
        if trials.framing and not outcome.errors:
            real = trials.framing.real(arrays, pair.reference.run(arrays, pair.mode()))
        failed = [gap.output for gap in outcome.gaps if not gap.ok]
        divergence = Divergence(pair, arrays, (mode, mode), failed, real, sharpness)
        node = precision.first_in_half_precision(divergence)
        if node is None:
            return _Walk(divergence, is_padded)
        # Half precision is a fault, and would hide every other, so the port is traced upcast.
        fault = located_at(divergence, PORT, node, precision.half_precision(node))
        upcast = replace(mode, rounding=Upcast())
        divergence = Divergence(pair, arrays, (mode, upcast), failed, real, sharpness)
        return _Walk(divergence, is_padded, faults=[fault])

    def _walk(self, walk: _Walk) -> None:
        divergence = walk.divergence
        self.has_seen_agreement |= any(
            map(divergence.alignment.is_shared_result, divergence.graphs[PORT].values())
        )
        if found := mix_up(divergence):
            walk.faults.append(found)
            return
        for cure in self._parted:
            force(cure, divergence)
        walk.faults += repeats_of(self._known, divergence)
        for count in range(MOST_CUTS):
            alignment = divergence.alignment
            if not (alignment.lost_driven or alignment.lost_fixed or alignment.failing_sinks):
                return
            is_past_a_skip = False
            if in_weights := weight_cut(alignment, divergence.units):
                layers, patches = in_weights
                # Where one side skips a layer, the next two only seem to be counterparts.
                is_past_a_skip = any(
                    is_past_a_skipped_layer(each, alignment, divergence.units) for each in layers
                )
                if not is_past_a_skip:
                    divergence.apply(patches)
                    walk.faults += [weights.located(divergence, each) for each in layers]
                    continue
            examined = next_cut(divergence, is_past_a_skip, self._blame)
            if examined is None:
                walk.faults += where_it_raised(divergence)
                return
            if not self._parts_neighbours(walk, examined):
                self._take(walk, examined, is_first=not (count or walk.faults))
        self._note_incomplete()

    def _parts_neighbours(self, walk: _Walk, examined: Examined) -> bool:
        """Whether a fault has been taken out of a cut that holds two."""
        _, branches, finding = examined
        divergence = walk.divergence
        if finding is None or finding.confirmed or not (part := stated_epsilons(branches)):
            return False
        cure = part.cures[divergence.driven]
        if cure is None or not force(cure, divergence):
            return False
        self._parted.append(cure)
        self._keep(walk, located(divergence, branches, part))
        return True

    def _keep(self, walk: _Walk, found: Located) -> None:
        walk.faults.append(found)
        if found.confirmed and (cure := found.cures[walk.divergence.driven]):
            self._known.append(Known(found, cure))
        walk.faults += repeats_of(self._known, walk.divergence)

    def _take(self, walk: _Walk, examined: Examined, is_first: bool) -> None:
        """Go past a cut, and keep its fault if it is one."""
        cut, branches, finding = examined
        matters = matters_once_patched(walk.divergence, cut, walk.is_padded)
        if finding is None or not matters:
            return
        awaits_padded_case = bool(self.trials.space.lengths) and not walk.is_padded
        if is_blanked_out(branches, finding, is_first, awaits_padded_case):
            log.info("Passed over, since a mask has left no values there to compare")
            return
        found = located(walk.divergence, branches, finding)
        found = as_a_fault_of_lengths(found, branches, cut, walk.is_padded)
        is_a_bare_remainder = cut.output and found.fault.layer is None and not finding.confirmed
        if finding.cause == "precision":
            walk.rounded.append(found)
        elif (is_a_bare_remainder and not is_first) or _may_follow_from(walk.faults, found):
            self._note_incomplete()
        else:
            log.info("Placed in %r, and in the port %r", found.fault.layer, found.fault.port_layer)
            self._blame.add(branches, finding)
            self._keep(walk, found)

    def _note_incomplete(self) -> None:
        if INCOMPLETE not in self.notes:
            self.notes.append(INCOMPLETE)


def _may_follow_from(earlier: list[Located], found: Located) -> bool:
    """Past a cut that is not understood, the patch itself may have been wrong."""
    line = found.fault.port_source
    in_doubt = (not x.confirmed or (line and x.fault.port_source == line) for x in earlier)
    return not found.confirmed and any(in_doubt)


def _is_certain(found: Located, scale: float | None, is_padded: bool) -> bool:
    """Whether it is a fault of its own, where others are known already."""
    if scale != 1:
        return TRAITS[found.fault.cause].shows_at_other_scales
    return found.confirmed or is_padded
