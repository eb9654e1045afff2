"""Where padding leaks in: the sides agree with each other, but one does not with itself alone.

That side is traced twice, on the padded batch and on its shortest item alone. Each value of the
lone run should be found within the same value of the batched run. The leak is the first operation
on the way to an output whose result is not.
"""

from layerparity.diagnosis.findings import Finding
from layerparity.diagnosis.placing import located_at
from layerparity.results import Fault
from layerparity.search.trials import Outcome, Trials
from parity_core.divergence import Divergence
from parity_core.gaps import worst
from parity_core.graph.likeness import Content
from parity_core.graph.nodes import Graph, Node, Value, ancestors
from parity_core.graph.pieces import LOOSER
from parity_core.side import Capability


def leak(trials: Trials, outcome: Outcome) -> Fault:
    pair, framing, space = trials.pair, trials.framing, trials.space
    assert framing is not None
    if not outcome.gap.is_float:
        rule = "work the length out layer by layer: (n + padding - kernel) // stride + 1"
        return Fault("length", f"a returned length is wrong ({outcome.gap})", rule)
    arrays = trials.set_up(outcome.case)
    leaking = (model for model in pair.sides if not worst(framing.leak_gaps(model, arrays)).ok)
    model = next(leaking, pair.reference)
    finding = Finding(
        "length",
        f"padding leaks in: in the {pair.role_of(model)}, "
        "an item in a padded batch differs from itself alone",
        "mask the frames past each length before every layer that mixes frames",
    )
    if (shortest := framing.shortest_item(arrays)) and model.can(Capability.TRACE):
        item, length = shortest
        side = pair.sides.index(model)
        divergence = Divergence(
            pair, space.alone(arrays, [item], length), (pair.mode(), pair.mode())
        )
        batched = model.trace(arrays, pair.mode())
        if node := _first_leak(divergence.graphs[side], batched, LOOSER * divergence.tolerance):
            return located_at(divergence, side, node, finding).fault
    return Fault(finding.cause, finding.evidence, finding.fix)


def _first_leak(alone: Graph, batched: Graph, tolerance: float) -> Node | None:
    if [node.name for node in alone.nodes] != [node.name for node in batched.nodes]:
        return None

    def is_in_the_batch(value: Value) -> bool:
        if not (value.node and value.is_activation):
            return True
        other = batched.nodes[value.node.index].outputs[value.node.outputs.index(value)]
        is_found = Content(value.array, tolerance).found_in(Content(other.array, tolerance))
        is_padding = value.array == 0  # The lone item has zeros where the batch has more frames.
        return bool((is_found | is_padding).all())

    leaked = ancestors(alone.outputs.values(), is_in_the_batch)
    return next((node for node in leaked if node.computes), None)
