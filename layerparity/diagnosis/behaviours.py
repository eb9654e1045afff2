"""Faults that are not in what one pass computes: randomness, state, compiling, padding, dropout."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from layerparity.checks.dropout import NoDropout
from layerparity.checks.outputs import output_gaps
from layerparity.diagnosis.findings import Finding
from layerparity.diagnosis.placing import located_at
from layerparity.report import Fault
from layerparity.search.trials import Check, Outcome, Trials
from parity_core.gaps import worst
from parity_core.graph.likeness import Content
from parity_core.graph.nodes import Graph, Node, Value, ancestors
from parity_core.layers import Kind
from parity_core.operations import Dropout, Effect, Hook
from parity_core.pair import ROLES
from parity_core.parting import Parting
from parity_core.side import Capability, Mode

Site = tuple[Dropout, tuple[str, ...], float]


def randomness(trials: Trials, outcome: Outcome) -> Fault:
    pair, arrays = trials.pair, trials.space.arrays(outcome.case)
    side = outcome.unrepeatable[0]
    index, role = pair.sides.index(side), pair.role_of(side)
    evidence = f"the {role} gives a new answer each time it runs"
    nodes = side.trace(arrays, pair.mode()).nodes if side.can(Capability.TRACE) else []
    if not (draw := next((node for node in nodes if node.effect is Effect.DRAWS), None)):
        fix = (
            "look for random numbers from outside the framework, "
            "or state outside the model's attributes"
        )
        return Fault("unknown", f"{evidence}, though none of its operations draws at random", fix)
    # The other side's dropout is switched off, so its layers can only be counted.
    dropouts = [[each.path for each in s.layers() if each.kind is Kind.DROPOUT] for s in pair.sides]
    own = draw.call.path if draw.call else side.own_name
    is_parallel = own in dropouts[index] and len(dropouts[0]) == len(dropouts[1])
    place = dropouts[index].index(own) if is_parallel else 0
    other = dropouts[1 - index][place] if is_parallel or len(dropouts[1 - index]) == 1 else None
    step = 1 if index == 0 else -1
    fix = (
        "call eval() in torch and pass no training=True in Keras; to compare training mode, "
        "use check(..., training=True)"
    )
    return Fault(
        "dropout",
        evidence,
        fix,
        *(own, other)[::step],
        *(next(iter(draw.lines), None), None)[::step],
    )


def compilation(trials: Trials, outcome: Outcome) -> Fault | None:
    """Where the sides agree as soon as their Python runs in place of their compiled code."""
    pair, arrays = trials.pair, trials.space.arrays(outcome.case)
    roles = [
        pair.role_of(side)
        for side in pair.sides
        if side.has_stand_in and side.can(Capability.PATCH)
    ]
    if not roles or outcome.check not in (Check.OUTPUTS, Check.COMPILING):
        return None
    if outcome.check is Check.OUTPUTS:
        uncompiled = replace(pair, hooks=[*pair.hooks, Hook()])
        earlier = trials.space.earlier_calls(outcome.case)
        if not worst(output_gaps(uncompiled, arrays, (), trials.framing, earlier)).ok:
            return None
    evidence = (
        f"the two agree when the Python of the {' and the '.join(roles)} runs, but not with what "
        "was compiled from it"
    )
    fix = (
        "compile it again; a trace keeps the Python values, weights and mode that it met, so pass "
        "as tensors those that change"
    )
    return Fault("compilation", evidence, fix)


def mask(trials: Trials) -> Fault:
    found = trials.unmatched_mask
    assert found is not None
    ours, theirs = (found.mask, found.nearest) if found.role == 0 else (found.nearest, found.mask)
    drawn = [
        f"the {role} draws a mask of shape {each.shape}" if each else f"the {role} draws no mask"
        for role, each in zip(ROLES, (ours, theirs), strict=True)
    ]
    evidence = f"other values are dropped together: {' and '.join(drawn)}"
    fix = (
        "draw the port's mask along the same axes as the reference's, as with noise_shape in Keras"
    )
    return Fault(
        "dropout",
        evidence,
        fix if ours else "leave this mask out of the port",
        layer=ours.layer if ours else None,
        port_layer=theirs.layer if theirs else None,
        source=ours.line if ours else None,
        port_source=theirs.line if theirs else None,
    )


def state(trials: Trials, outcome: Outcome) -> Fault:
    pair, arrays = trials.pair, trials.space.arrays(outcome.case)
    for side in pair.sides:
        side.run(arrays, pair.mode())
    ours, theirs = (side.changed_layers for side in pair.sides)
    kept = [
        f"the {role} keeps state in {_listed(paths)}" if paths else f"the {role} keeps none"
        for role, paths in zip(ROLES, (ours, theirs), strict=True)
    ]
    evidence = f"a first call agrees and a later one does not: {' and '.join(kept)}"
    fix = "carry the same state from call to call on both sides, or reset it before each"
    return Fault(
        "state", evidence, fix, *(paths[0] if len(paths) == 1 else None for paths in (ours, theirs))
    )


def _listed(paths: Sequence[str]) -> str:
    return ", ".join(path or "the model itself" for path in paths[:3]) + ", ..." * (len(paths) > 3)


def leak(trials: Trials, outcome: Outcome) -> Fault:
    """The sides agree with each other, but one does not with itself alone."""
    pair, framing, space = trials.pair, trials.framing, trials.space
    assert framing is not None
    if not outcome.gap.is_float:
        rule = "work the length out layer by layer: (n + padding - kernel) // stride + 1"
        return Fault("length", f"a returned length is wrong ({outcome.gap})", rule)
    arrays = space.arrays(outcome.case)
    side = next(
        (s for s in pair.sides if not worst(framing.leak_gaps(s, arrays)).ok), pair.reference
    )
    finding = Finding(
        "length",
        f"padding leaks in: in the {pair.role_of(side)}, "
        "an item in a padded batch differs from itself alone",
        "mask the frames past each length before every layer that mixes frames",
    )
    if (shortest := framing.shortest_item(arrays)) and side.can(Capability.TRACE):
        alone = space.alone(arrays, [shortest[0]], shortest[1])
        parting, index = Parting(pair, alone, (pair.mode(), pair.mode())), pair.sides.index(side)
        if node := _first_leak(parting, index, side.trace(arrays, pair.mode())):
            return located_at(parting, index, node, finding).fault
    return Fault(finding.cause, finding.evidence, finding.fix)


def _first_leak(parting: Parting, index: int, batched: Graph) -> Node | None:
    """The first operation with a result that the batched run does not hold."""
    graph, tolerance = parting.graphs[index], 8 * parting.tolerance
    if [node.name for node in graph.nodes] != [node.name for node in batched.nodes]:
        return None

    def is_held(value: Value) -> bool:
        if not (value.node and value.varies and value.is_signal):
            return True
        other = batched.nodes[value.node.index].outputs[value.node.outputs.index(value)]
        found = Content(value.array, tolerance).found_in(Content(other.array, tolerance))
        return bool((found | (value.array == 0)).all())

    return next((n for n in ancestors(graph.outputs.values(), is_held) if n.computes), None)


def dropout(trials: Trials, outcome: Outcome, is_sure: bool) -> list[Fault]:
    """`is_sure` says that nothing else differs, so the values at each dropout are comparable."""
    pair, arrays = trials.pair, trials.space.arrays(outcome.case)
    watches = [NoDropout(), NoDropout()]
    for side, watch in zip(pair.sides, watches, strict=True):
        if not outcome.errors:
            side.run(arrays, Mode(hooks=[watch]))
    ours, theirs = (list(watch.sites) for watch in watches)
    for site in list(ours):
        twin = next((each for each in theirs if _is_alike(site, each, is_sure)), None)
        if twin:
            ours.remove(site)
            theirs.remove(twin)
    faults: list[Fault] = []
    while (ours or theirs) and len(faults) < 8:
        own = ours.pop(0) if ours else None
        fed_alike = (each for each in theirs if own and np.isclose(each[2], own[2], rtol=1e-3))
        other = next(fed_alike, theirs[0] if len(theirs) > len(ours) else None)
        theirs = [each for each in theirs if each is not other]
        sites = (own, other)
        words = [f"the {role} {_drops(site)}" for role, site in zip(ROLES, sites, strict=True)]
        is_moved = own and other and _is_alike(own, other, by_values=False)
        evidence = (
            "the two drop alike, but at different places" if is_moved else " and ".join(words)
        )
        fix = (
            f"in the port, at the reference's place: {_drops(own)}"
            if own
            else "leave this dropout out of the port"
        )
        paths = [
            site and (site[0].call.path if site[0].call else s.own_name)
            for site, s in zip(sites, pair.sides, strict=True)
        ]
        faults.append(
            Fault(
                "dropout",
                evidence,
                fix,
                *paths,
                *(site and next(iter(site[1]), None) for site in sites),
            )
        )
    return faults if is_sure or not any(watch.draws_masks for watch in watches) else []


def _is_alike(a: Site, b: Site, by_values: bool) -> bool:
    same = np.isclose(a[0].rate, b[0].rate) and a[0].size * b[0].draws == b[0].size * a[0].draws
    return bool(same and (not by_values or np.isclose(a[2], b[2], rtol=1e-3)))


def _drops(site: Site | None) -> str:
    if site is None:
        return "drops nothing there"
    dropout = site[0]
    together = dropout.size // max(dropout.draws, 1)
    what = "single values" if together == 1 else f"{together} values at a time"
    return f"drops {what} at a rate of {dropout.rate:g}"
