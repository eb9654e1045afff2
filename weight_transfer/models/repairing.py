"""Letting the values decide: where the two runs first diverge, try the other pairings nearby.

It is a hill climb. A pairing's score is how many inner values the two runs share. The first
alternative that raises the score is taken, and the search starts again from there, until none does.

Each trial runs the target, so only the *suspects* are changed. Those are the layers at the
frontier, where shared values end, and the layers that feed it. A query and a key that have changed
places are of the second sort: each still gives a value that the other run has, and only their
product differs. The alternatives come in this order, the simplest first:

1. Another layout for one tensor, or for all of its sort.
2. Two layers exchange their sources.
3. A layer after a flatten reads its rows in another order.
4. Three layers pass their sources round.
5. Two whole branches exchange their sources, layer by layer.
"""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice

from parity_core.gaps import worst
from parity_core.graph.nodes import Graph, Node, Value, ancestors
from parity_core.graph.sharing import earliest
from weight_transfer.models.links import Links, plans_between, sort_of_link
from weight_transfer.models.mapping import Scopes
from weight_transfer.models.proof import Proof, TargetRun
from weight_transfer.models.proposing import may_fill
from weight_transfer.models.tensors import NamedTensor, name_likeness

log = logging.getLogger(__name__)

# These bound the time of one step: its runs, the layers that feed one place, and a branch's length.
MOST_TRIALS, MOST_FEEDERS, LONGEST_BRANCH = 80, 6, 16
# A flatten is looked for this many operations before a layer, past dropout and activations.
FLATTEN_REACH = 8
# It merges up to this many axes into what may be the rows, as of a volume.
MOST_MERGED_AXES = 3

# Targets that change places together, such as a kernel and its bias.
Group = tuple[NamedTensor, ...]
# A group that takes the sources of another.
Move = tuple[Group, Group]


def repaired(proof: Proof, links: Links, scopes: Scopes, trusts_names: bool) -> Links:
    """With `trusts_names`, tensors of the same name stay paired."""
    gaps = proof.gaps(links)
    # In half precision, and in a few labels, the outputs can hide a swap that inner values show.
    outputs_tell = not proof.is_coarse and any(gap.is_float for gap in gaps)
    if worst(gaps).ok and outputs_tell:
        return links
    suspects = _Suspects(links, proof.run(links), proof.source_graph)
    while better := _one_step_better(proof, _Alternatives(suspects, scopes, trusts_names)):
        suspects = better
    return suspects.links


def _one_step_better(proof: Proof, alternatives: "_Alternatives") -> "_Suspects | None":
    before = alternatives.suspects
    for links in islice(alternatives, MOST_TRIALS):
        run = proof.run(links)
        if run.score > before.score:
            log.info(
                "The runs share %d values, up from %d, once these are filled otherwise: %s.",
                run.score,
                before.score,
                ", ".join(target.name for target in links.changed_from(before.links)),
            )
            return _Suspects(links, run, proof.source_graph)
        del run  # It holds a copy of the weights, which must go before the next is made.
    return None


class _Suspects:
    """What one run says of its pairing. It does not keep the run."""

    def __init__(self, links: Links, run: TargetRun, source_graph: Graph) -> None:
        self.links = links
        self.score = run.score
        self._groups_by_weight = _groups_by_weight(links)
        in_target, in_source = _frontier(run, run.graph), _frontier(run, source_graph)
        # The groups at the target's frontier.
        self.at_frontier = self._groups_of(in_target)
        # Those, and the groups whose sources may belong there.
        rivals = self._groups_of([*in_source, *_fed_the_same(in_target, run)])
        self.near_frontier = list(dict.fromkeys([*self.at_frontier, *rivals]))
        # For each group that feeds a frontier: it, the one that feeds it, and so on.
        branches = [*self._branches_into(in_target), *self._branches_into(in_source)]
        self.branches = {branch[0]: branch for branch in branches}
        # The sizes of the axes that a flatten just before a frontier may have merged.
        self.flattened_sizes = _flattened_sizes([*in_target, *in_source])

    def _groups_of(self, nodes: Iterable[Node]) -> list[Group]:
        """Those whose weights these nodes compute with. They may be nodes of either run."""
        keys = (weight.key for node in nodes if node.computes for weight in node.weights)
        groups = (group for key in keys for group in self._groups_by_weight.get(key, ()))
        return list(dict.fromkeys(groups))

    def _branches_into(self, frontier: Sequence[Node]) -> Iterator[list[Group]]:
        operands = (value for node in frontier for _, value in node.data)
        for feeder in self._feeders(value for value in operands if value.node not in frontier):
            for group in self._groups_of([feeder]):
                yield self._branch_behind(feeder, group)

    def _branch_behind(self, node: Node, first: Group) -> list[Group]:
        branch = [first]
        while len(branch) < LONGEST_BRANCH and (feeders := self._feeders(_varying_data(node))):
            node = feeders[-1]
            branch += [group for group in self._groups_of([node]) if group not in branch]
        return branch

    def _feeders(self, values: Iterable[Value]) -> list[Node]:
        """The nearest nodes with weights that these values come from, in run order."""
        found: set[Node] = set()

        def ends_the_search(value: Value) -> bool:
            if value.node is None or not (groups := self._groups_of([value.node])):
                return False
            found.add(value.node)
            # A bias of its own, as attention has for its query, hides no projection.
            return any(len(group) > 1 or group[0].role for group in groups)

        ancestors(values, stop=ends_the_search)
        return sorted(found, key=lambda node: node.index)[-MOST_FEEDERS:]


class _Alternatives:
    """The pairings that differ from one by a single change among its suspects."""

    def __init__(self, suspects: _Suspects, scopes: Scopes, trusts_names: bool) -> None:
        self.suspects, self.links = suspects, suspects.links
        self.scopes, self.trusts_names = scopes, trusts_names

    def __iter__(self) -> Iterator[Links]:
        yield from self._other_layouts()
        yield from self._allowed(self._exchanges())
        yield from self._other_row_orders()
        yield from self._allowed(self._rotations())
        yield from self._allowed(self._exchanges_of_branches())

    def _other_layouts(self) -> Iterator[Links]:
        links = self.links
        for target in (target for group in self.suspects.near_frontier for target in group):
            source = links.sources[target]
            options = plans_between(source, target)
            current = options.index(links.plan_for(target))
            for choice in range(len(options)):
                if choice != current:
                    # A model that stores one such kernel in this way likely stores all of them so.
                    for scope in (sort_of_link(source, target), target):
                        yield replace(links, plan_choices={**links.plan_choices, scope: choice})

    def _exchanges(self) -> Iterator[list[Move]]:
        near = self.suspects.near_frontier
        pairs = [(a, b) for a in self.suspects.at_frontier for b in near if a != b]
        pairs += combinations(dict.fromkeys([*self.suspects.branches, *near]), 2)
        seen: set[Move] = set()
        for a, b in pairs:
            if (a, b) not in seen:
                seen.update([(a, b), (b, a)])
                yield [(a, b), (b, a)]

    def _other_row_orders(self) -> Iterator[Links]:
        for group in self.suspects.at_frontier:
            main_shape = group[0].shape
            if not main_shape:
                continue
            length = main_shape[0]
            # A kernel's bias lies along its outputs, but all of a norm's vectors follow its input.
            along_the_input = [
                target
                for target in group
                if target.shape[:1] == (length,) and (len(target.shape) > 1 or len(main_shape) == 1)
            ]
            for rows in sorted(self.suspects.flattened_sizes):
                if 1 < rows < length and length % rows == 0:
                    changed = dict.fromkeys(along_the_input, rows)
                    yield replace(
                        self.links, flattened_rows={**self.links.flattened_rows, **changed}
                    )

    def _rotations(self) -> Iterator[list[Move]]:
        groups = dict.fromkeys([*self.suspects.branches, *self.suspects.at_frontier])
        for a, b, c in combinations(groups, 3):
            yield [(a, b), (b, c), (c, a)]
            yield [(a, c), (b, a), (c, b)]

    def _exchanges_of_branches(self) -> Iterator[list[Move]]:
        for first, second in combinations(self.suspects.branches.values(), 2):
            steps = [(a, b) for a, b in zip(first, second, strict=False) if a != b]
            for length in range(2, len(steps) + 1):
                yield [*steps[:length], *((b, a) for a, b in steps[:length])]

    def _allowed(self, options: Iterable[list[Move]]) -> Iterator[Links]:
        """The pairing after each list of moves in which all the tensors fit."""
        for moves in options:
            if any(len(takers) != len(givers) for takers, givers in moves):
                continue
            pairs = [
                pair
                for takers, givers in moves
                for pair in zip(_by_role(takers), _by_role(givers), strict=True)
            ]
            if all(self._may_take(taker, giver) for taker, giver in pairs):
                yield self.links.exchanged(pairs)

    def _may_take(self, taker: NamedTensor, giver: NamedTensor) -> bool:
        sources = self.links.sources
        if self.trusts_names and name_likeness(sources[taker], taker) == 1:
            return False
        return may_fill(sources[giver], taker, self.scopes)


def _by_role(group: Group) -> list[NamedTensor]:
    return sorted(group, key=lambda tensor: (tensor.minor_role or "", tensor.size))


def _groups_by_weight(links: Links) -> dict[int, list[Group]]:
    """By the key of a weight of either side: the groups that it is in, or that it fills."""
    members: dict[object, list[NamedTensor]] = {}
    for target in links.sources:
        members.setdefault(target.group, []).append(target)
    of_targets = {target: tuple(members[target.group]) for target in links.sources}
    of_sources = {source: of_targets[target] for target, source in links.sources.items()}
    found: dict[int, list[Group]] = {}
    for tensor, group in (of_targets | of_sources).items():
        for weight in tensor.weights:
            found.setdefault(weight.key, []).append(group)
    return found


def _frontier(run: TargetRun, graph: Graph) -> list[Node]:
    """The lost nodes of either run that come after no lost layer with weights."""
    # The outputs may pass for shared though some layer's result does not.
    lost = run.lost_in(graph) or run.shared.lost_before(_results_of_layers(graph))
    return earliest(lost, depth=0)


def _results_of_layers(graph: Graph) -> Iterator[Value]:
    """What nodes with weights give, unless another such node goes on with it, as to add a bias."""
    for node in graph.nodes:
        if node.applies_weights:
            for value in node.outputs:
                if value.varies and not any(user.applies_weights for user in value.users):
                    yield value


def _fed_the_same(target_nodes: Sequence[Node], run: TargetRun) -> list[Node]:
    """The source's nodes that take the very values which these take."""
    operands = (value for node in target_nodes for value in node.inputs)
    same = (match for value in operands for match in run.shared.matches.get(value, ()))
    return [user for value in same if value.varies for user in value.users]


def _varying_data(node: Node) -> list[Value]:
    return [value for _, value in node.data if value.varies]


def _flattened_sizes(nodes: Sequence[Node]) -> set[int]:
    sizes = set()
    for operand in (value for node in nodes for value in _varying_data(node)):
        for value in islice(_earlier_forms(operand), FLATTEN_REACH):
            without_batch = value.array.shape[1:]
            for count in range(1, MOST_MERGED_AXES + 1):
                sizes |= set(map(math.prod, combinations(without_batch, count)))
    return sizes


def _earlier_forms(value: Value) -> Iterator[Value]:
    """It, and what it was made from, for as long as that is one value of the same size."""
    yield value
    while value.node:
        operands = _varying_data(value.node)
        if len(operands) != 1 or operands[0].array.size != value.array.size:
            return
        value = operands[0]
        yield value
