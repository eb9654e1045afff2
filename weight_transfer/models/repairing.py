"""Letting the values decide: where the two runs first part, try the other pairings nearby."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice, permutations

from parity_core.gaps import worst
from parity_core.graph.cuts import near
from parity_core.graph.nodes import Graph, Node, Value, ancestors
from weight_transfer.models.links import Links, habit, ways
from weight_transfer.models.mapping import Scopes
from weight_transfer.models.proof import Proof, Run
from weight_transfer.models.proposing import may_fill
from weight_transfer.models.tensors import Tensor, name_likeness

MOST_TRIALS = 80
# Tensors that change places together.
Group = tuple[Tensor, ...]


def repaired(proof: Proof, links: Links, scopes: Scopes, trusts_names: bool) -> Links:
    """Each step makes the runs share more values. With `trusts_names`, equal names stay paired."""
    # In half precision, and in a few labels, the outputs can hide a swap that inner values show.
    gaps = proof.gaps(links)
    if worst(gaps).ok and not proof.is_coarse and any(gap.is_float for gap in gaps):
        return links
    run = proof.run(links)
    while True:
        moves = _Moves(proof, links, run, scopes, trusts_names)
        score, found = run.score, None
        del run  # A run holds a copy of the weights.
        for other in islice(moves.all(), MOST_TRIALS):
            if (run := proof.run(other)).score > score:
                found = other
                break
            del run
        if found is None:
            return links
        links = found


class _Moves:
    def __init__(
        self, proof: Proof, links: Links, run: Run, scopes: Scopes, trusts_names: bool
    ) -> None:
        self.links, self.scopes, self.trusts_names = links, scopes, trusts_names
        groups: dict[object, list[Tensor]] = {}
        for target in links.sources:
            groups.setdefault(target.group, []).append(target)
        self.group_of = {target: tuple(groups[target.group]) for target in links.sources}
        by_source = {source: self.group_of[target] for target, source in links.sources.items()}
        self._holders: dict[int, list[Group]] = {}
        for tensor, group in (self.group_of | by_source).items():
            for weight in tensor.weights:
                self._holders.setdefault(weight.key, []).append(group)
        frontiers = [near(_lost(run, graph), 0) for graph in (run.graph, proof.source)]
        self.at, self.theirs = (self._groups(nodes) for nodes in frontiers)
        self.chains = {
            chain[0]: chain for nodes in frontiers for chain in self._chains_behind(nodes)
        }
        # The source's layers that take the very values which those at the frontier take.
        fed = [
            twin
            for n in frontiers[0]
            for v in n.inputs
            for twin in run.twins.get(v, ())
            if twin.varies
        ]
        self.theirs += self._groups(user for twin in fed for user in twin.users)
        self.sizes = {
            n for nodes in frontiers for v in _before_moves(nodes) for n in _partial_sizes(v)
        }

    def all(self) -> Iterator[Links]:
        links, suspects = self.links, list(dict.fromkeys([*self.at, *self.theirs]))
        for group in suspects:
            for target in group:
                source = links.sources[target]
                own = ways(source, target).index(links.way(target))
                for choice in (c for c in range(len(ways(source, target))) if c != own):
                    for key in (habit(source, target), target):
                        yield replace(links, choices={**links.choices, key: choice})
        exchanges = [(a, b) for a in self.at for b in suspects if a != b]
        exchanges += combinations(dict.fromkeys([*self.chains, *suspects]), 2)
        for a, b in dict.fromkeys(
            pair for pair in exchanges if pair[::-1] not in exchanges[: exchanges.index(pair)]
        ):
            yield from self._moved([(a, b), (b, a)])
        for group in self.at:
            rows = group[0].shape[0] if group[0].shape else 1
            for size in sorted(n for n in self.sizes if 1 < n < rows and rows % n == 0):
                along = [
                    t
                    for t in group
                    if t.shape[:1] == (rows,) and (len(t.shape) > 1 or len(group[0].shape) == 1)
                ]
                yield replace(links, rows={**links.rows, **dict.fromkeys(along, size)})
        for three in combinations(dict.fromkeys([*self.chains, *self.at]), 3):
            for turned in (
                order for order in permutations(three) if all(map(tuple.__ne__, order, three))
            ):
                yield from self._moved(list(zip(three, turned, strict=True)))
        for first, second in combinations(self.chains.values(), 2):  # Whole branches
            steps = [(a, b) for a, b in zip(first, second, strict=False) if a != b]
            for length in range(2, len(steps) + 1):
                yield from self._moved([*steps[:length], *((b, a) for a, b in steps[:length])])

    def _moved(self, moves: Sequence[tuple[Group, Group]]) -> Iterator[Links]:
        """With each first group taking the sources of the second, if they fit."""
        sources = self.links.sources
        pairs: list[tuple[Tensor, Tensor]] = []
        for taker, giver in moves:
            ordered = [
                sorted(group, key=lambda t: (t.follows or "", t.size)) for group in (taker, giver)
            ]
            pairs += zip(*ordered, strict=False)
            if len(taker) != len(giver):
                return
        is_named = self.trusts_names and any(name_likeness(sources[a], a) == 1 for a, _ in pairs)
        if not is_named and all(may_fill(sources[b], a, self.scopes) for a, b in pairs):
            yield self.links.exchanged(pairs)

    def _groups(self, nodes: Iterable[Node]) -> list[Group]:
        weights = (w for node in nodes if node.computes for v in node.inputs for w in v.made_of)
        return list(
            dict.fromkeys(g for weight in weights for g in self._holders.get(weight.key, ()))
        )

    def _chains_behind(self, nodes: Sequence[Node]) -> Iterator[list[Group]]:
        """For each layer that feeds these nodes: it, the one that feeds it, and so on."""
        entering = [v for node in nodes for _, v in node.data if v.node not in nodes]
        for maker in self._makers(entering):
            for group in self._groups([maker]):
                chain, behind = [group], [maker]
                while len(chain) < 16 and (
                    behind := self._makers(v for _, v in behind[-1].data if v.varies)
                ):
                    chain += [g for g in self._groups(behind[-1:]) if g not in chain]
                yield chain

    def _makers(self, values: Iterable[Value]) -> list[Node]:
        """The nearest nodes with weights that these values come from."""
        values, found = list(values), []

        def has_weights(value: Value) -> bool:
            if value.node and self._groups([value.node]):
                found.append(value.node)
                # A bias of its own, as attention has for its query, hides no projection.
                return any(len(g) > 1 or g[0].role for g in self._groups([value.node]))
            return False

        ancestors(values, has_weights)
        return sorted(set(found), key=lambda node: node.index)[-6:]


def _lost(run: Run, graph: Graph) -> list[Node]:
    """Where the outputs pass for shared, the layers whose results do not."""
    weighted = (n for n in graph.nodes if n.computes and any(v.made_of for v in n.inputs))
    ends = [
        v
        for node in weighted
        for v in node.outputs
        if v.varies and not any(u.computes and any(o.made_of for o in u.inputs) for u in v.users)
    ]
    return run.lost(graph) or ancestors(ends, run.shared.__contains__)


def _before_moves(nodes: Sequence[Node]) -> Iterator[Value]:
    for value in (v for node in nodes for _, v in node.data if v.varies):
        for _ in range(8):
            yield value
            varying = [v for _, v in value.node.data if v.varies] if value.node else []
            if len(varying) != 1 or varying[0].array.size != value.array.size:
                break
            value = varying[0]


def _partial_sizes(value: Value) -> set[int]:
    shape = value.array.shape[1:]
    return {
        *shape,
        *(a * b for a, b in combinations(shape, 2)),
        *(a * b * c for a, b, c in combinations(shape, 3)),
    }
