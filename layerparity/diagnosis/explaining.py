"""Why the two sides of a cut differ. Only what an experiment or a value shows is stated."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from layerparity.diagnosis import cures, edges, precision
from layerparity.diagnosis.activations import NO_ACTIVATION, activation_between, gated_activation
from layerparity.diagnosis.conventions import hints_for
from layerparity.diagnosis.experiments import Cure, find_cure
from layerparity.diagnosis.findings import PORT, REFERENCE, Branch, Branches, Finding
from layerparity.diagnosis.knobs import knobs_of
from layerparity.diagnosis.listing import described
from layerparity.report import Cause
from parity_core.arrays import is_float
from parity_core.graph.layouts import layouts
from parity_core.graph.likeness import PEAK, SORTABLE, Content, numbers
from parity_core.graph.nodes import Node, Origin
from parity_core.graph.regions import Region

_SETTING_CAUSES: dict[str, Cause] = {
    "epsilon": "norm-epsilon",
    "activation": "activation",
    "recurrent_activation": "activation",
    "strides": "shape",
}


def explain(branches: Branches) -> Finding:
    if finding := precision.rounding_only(branches):
        return finding
    found = [
        find_cure(b, scalars_in(other.region))
        for b, other in zip(branches, branches[::-1], strict=True)
    ]
    cured = cures.explained_by(branches, found)
    # Some causes say more than the change that mends them, which still tells the line.
    finding = (
        _stored(branches, cured)
        or (cured if cured and cured.cause in ("norm-epsilon", "norm-statistics") else None)
        or _activation(branches, found)
        or _setting(branches, cured)
        or _reordering(branches, cured)
        or _wiring(branches)
        or _factor(branches, cured)
        or _lone_layers(branches)
        or cured
        or edges.padding(branches)
        or _bias(branches)
        or precision.maybe_quantisation(branches)
        or _floor(branches)
    )
    culprits = [
        own or (cure.node if cure else None)
        for own, cure in zip(finding.culprits, found, strict=True)
    ]
    fix = "; ".join([finding.fix, *hints_for(branches)])
    return replace(finding, culprits=culprits, fix=fix)


def scalars_in(region: Region) -> list[float]:
    knobs = (knob for node in region.nodes[:200] for knob in knobs_of(node, region.operands(node)))
    return [knob.value for knob in knobs if knob.is_number]


def factor_between(branch: Branch) -> float | None:
    """This side's value over the other's, if it is one number throughout."""
    fit = _linear_fit(branch, with_offset=False)
    return None if fit is None else 1 / fit[0]


def _linear_fit(branch: Branch, with_offset: bool) -> tuple[float, float] | None:
    if branch.wanted is None or branch.wanted.size < 2 + with_offset:
        return None
    x, y = (numbers(each).astype(np.float64) for each in (branch.region.array, branch.wanted))
    usable = np.minimum(np.abs(x), np.abs(y)) < 1e4 * np.median(np.abs(y)) + 1e3
    columns = np.stack([x[usable], np.full(usable.sum(), float(with_offset))], axis=1)
    factor, offset = np.linalg.lstsq(columns, y[usable], rcond=None)[0] if usable.any() else (0, 0)
    fits = abs(factor) > 1e-12 and branch.agrees(np.where(usable, x * factor + offset, y))
    return (float(factor), float(offset)) if fits else None


def _stored(branches: Branches, cured: Finding | None) -> Finding | None:
    """Weights, tables, ids and masks: what does not depend on the input."""
    results = [branch.region.result for branch in branches]
    if any(result.varies for result in results):
        return None
    ours, theirs = branches[REFERENCE].region.array, branches[REFERENCE].wanted
    names = [" and ".join(w.name for w in result.made_of[:2]) or "constant" for result in results]
    is_weight = any(result.made_of for result in results)
    is_trained = any(weight.is_trainable for result in results for weight in result.made_of)
    is_table = any(branch.computing for branch in branches) and not is_trained
    cause: Cause = "weights" if is_weight and not is_table else "constant"
    if cured:
        return replace(
            cured, cause=cause if cured.cause in ("operation", "scale", "setting") else cured.cause
        )
    if any(branch.computing for branch in branches) and is_weight:
        return None
    if branches[PORT].other_content.is_like(
        Content(branches[PORT].region.array, branches[PORT].tolerance)
    ):
        evidence = f"the port's {names[PORT]} holds the reference's values in another order"
        return Finding(
            "kernel-layout" if is_weight else cause, evidence, "lay it out as the reference does"
        )
    fit = _linear_fit(branches[REFERENCE], with_offset=True)
    how = f"the port's is {_formula(*fit)}" if fit else "their sizes are not the same"
    if not fit and theirs is not None:
        apart = np.abs(numbers(ours) - numbers(theirs)) > PEAK * branches[PORT].tolerance * np.abs(
            numbers(ours)
        )
        first = tuple(map(int, np.unravel_index(apart.argmax(), apart.shape)))
        how = (
            f"in {apart.sum()} of {apart.size} values, first at {list(first)}: "
            f"{ours[first]:.4g} against {theirs[first]:.4g}"
        )
    what = f"the reference's {names[REFERENCE]} and the port's {names[PORT]} differ: {how}"
    return Finding(
        cause,
        f"{what}; with the same values the two agree",
        "give the port the reference's values here",
    )


def _activation(branches: Branches, found: list[Cure | None]) -> Finding | None:
    def applied(branch: Branch, other: Branch) -> Iterator[str]:
        regions = (branch.region, other.region)
        givens = [r.arrays[v] for r in regions for v in r.entering() if v.varies]
        for given in (each for each in givens[:4] if each is not None):
            if name := activation_between(given, branch.region.array, branch.tolerance):
                yield name

    names = [next(applied(b, o), None) for b, o in zip(branches, branches[::-1], strict=True)]
    if not any(names):
        inputs = [[b.region.arrays[v] for v in b.region.entering() if v.varies] for b in branches]
        gated = [
            gated_activation(x[0], b.region.array, b.tolerance)
            if len(x) == 1 and x[0] is not None
            else None
            for b, x in zip(branches, inputs, strict=True)
        ]
        names = gated if all(gated) else names
    for side, branch in enumerate(branches):  # Where the other side fuses it into a layer.
        if not any(names) and not branch.is_shared:
            added = activation_between(branch.region.array, branch.other_array, branch.tolerance)
            if added and added != NO_ACTIVATION:
                names[side], names[1 - side] = NO_ACTIVATION, added
    if names[REFERENCE] == names[PORT] or {None, NO_ACTIVATION} == set(names):
        return None
    if None in names and not (cure := found[names.index(None)]):
        return None
    if None in names:
        assert cure is not None
        if not all(
            v.array.size in (1, branches[0].region.array.size)
            for b in branches
            for v in b.region.entering()
        ):
            return None
    wanted, used = (name or "another function" for name in names)
    evidence = f"on the same values the reference applies {wanted} and the port {used}"
    return Finding(
        "activation", evidence, f"use {names[REFERENCE] or 'the same function'} in the port"
    )


def _setting(branches: Branches, cured: Finding | None) -> Finding | None:
    ours, theirs = (branch.stock_layer for branch in branches)
    if not (ours and theirs and ours.kind is theirs.kind):
        return None
    shared = (
        name
        for name in ours.settings
        if name in theirs.settings and name not in ("momentum", "rate")
    )
    differing = [n for n in shared if _as_set(ours.settings[n]) != _as_set(theirs.settings[n])]
    if not differing or (cured and cured.cause == "padding"):
        return None
    wanted, used = (
        ", ".join(f"{n}={layer.settings[n]!r}" for n in differing) for layer in (ours, theirs)
    )
    evidence = (
        f"the reference's {ours.class_name} has {wanted} and the port's {theirs.class_name} {used}"
    )
    cause = _SETTING_CAUSES.get(differing[0], "setting")
    nodes = [next(n for n in b.computing if b.layer(n.call) is b.stock_layer) for b in branches]
    return Finding(cause, evidence, f"set {wanted} in the port", nodes)


def _as_set(setting: Any) -> frozenset[Any]:
    """The sides may order their axes differently, or have one of size 1 more."""
    return frozenset(setting if isinstance(setting, tuple) else [setting]) - {1} or frozenset([1])


def _reordering(branches: Branches, cured: Finding | None) -> Finding | None:
    port = branches[PORT]
    if port.wanted is None or not port.other_content.is_like(
        Content(port.region.array, port.tolerance)
    ):
        return None
    if cured and (cured.cause == "padding" or any(branch.computing for branch in branches)):
        return cured
    culprits = [_reordering_move(branch) for branch in branches]
    if port.tolerance > SORTABLE and not all(culprits):  # Coarse values are alike too easily.
        return None
    ours, theirs = (
        described(b, n) if n else "nothing" for b, n in zip(branches, culprits, strict=True)
    )
    evidence = (
        f"the same values arrive in another order, which the reference makes with {ours} and the "
        f"port with {theirs}; in one order the two agree"
    )
    if not any(culprits):
        evidence = (
            f"the same values reach {described(port, user)} in another order"
            if (user := port.region.user)
            else "the same values are returned in another order"
        )
    fix = (
        cured.fix
        if cured
        else "reorder the port's values as the reference does, transposing before any reshape"
    )
    by_cure = cured.culprits if cured else (None, None)
    return Finding(
        "flatten-order",
        evidence,
        fix,
        [a or b for a, b in zip(by_cure, culprits, strict=True)],
        confirmed=any(culprits) or bool(cured),
    )


def _reordering_move(branch: Branch) -> Node | None:
    """The move that does most to the order: one that is no mere transposition or reshape, else a
    reshape that merges or splits axes. The moves inside the next layer are no part of it."""
    user = branch.region.user
    inside = user.call if user and user.call and user.call.is_stock else None
    moves = [
        n for n in branch.region.nodes if n.outputs and n.data and not (inside and n.call is inside)
    ]

    def rank(node: Node) -> int:
        before, after = node.data[0][1].array, node.outputs[0].array
        if not any(
            np.array_equal(before.ravel()[order], after)
            for order in layouts(before.shape, after.shape)
        ):
            return 3
        is_reshaped = sorted(before.squeeze().shape) != sorted(after.squeeze().shape)
        return 2 if is_reshaped else int(not np.array_equal(before.ravel(), after.ravel()))

    best = max(moves, key=rank, default=None)
    return best if best and rank(best) else None


def _wiring(branches: Branches) -> Finding | None:
    if not all(branch.is_shared and branch.region.user for branch in branches):
        return None
    ours, theirs = (_origin(branch) for branch in branches)
    user = branches[PORT].region.user
    assert user is not None
    evidence = (
        f"both sides compute both values, but the reference feeds {ours} to this operation and the "
        f"port {theirs}; fed alike, they agree"
    )
    return Finding(
        "wiring",
        evidence,
        f"feed the port's {described(branches[PORT], user)} {ours}, as the reference does",
        [b.region.user for b in branches],
    )


def _lone_layers(branches: Branches) -> Finding | None:
    """One side goes on from a value that the other first puts through layers with weights."""
    for branch, idle in zip(branches, branches[::-1], strict=True):
        region = branch.region
        given = [value for value in region.entering() if value.varies]
        begun = [value.node.call for value in given if value.node]  # Of those, only a part is here.
        calls = (n.call for n in branch.computing if any(v.made_of for v in n.inputs))
        paths = [call.path for call in calls if call and call.is_stock and call not in begun]
        arrays = (array for value in given if (array := region.arrays[value]) is not None)
        is_bypassed = (branch.other_content.is_like(Content(a, branch.tolerance)) for a in arrays)
        if paths and idle.is_shared and not branch.is_shared and any(is_bypassed):
            names = repr(paths[0]) + f" to {paths[-1]!r}" * (paths[-1] != paths[0])
            evidence = f"the {branch.role} applies {names} here, and the {idle.role} does not"
            fix = "port" if branch.side == REFERENCE else "leave out"
            return Finding("operation", evidence, f"{fix} the {branch.role}'s {names}")
    return None


def _origin(branch: Branch) -> str:
    value = branch.region.entering()[0]
    if value.node is None:
        return "the input" if value.origin is Origin.INPUT else "a constant"
    made_in = value.node.call.lineage() if value.node.call else []
    user = branch.region.user
    entered = [c for c in (user.call.lineage() if user and user.call else []) if not c.is_stock]
    if entered and entered[-1] not in made_in:
        return f"the input of {entered[-1].path}"
    return (
        f"the result of {made_in[-1].path if made_in and made_in[-1].is_stock else value.node.name}"
    )


def _factor(branches: Branches, cured: Finding | None) -> Finding | None:
    reference = branches[REFERENCE]
    if not (fit := _linear_fit(reference, False) or _linear_fit(reference, True)):
        return None
    factor, offset = fit
    if cured and (
        (cured.cause == "operation" and factor < 0) or not is_float(reference.region.array)
    ):
        return cured
    undo = [f"subtract {offset:.6g}"] * bool(offset) + [f"scale by {1 / factor:.6g}"] * (
        abs(factor - 1) > 1e-6
    )
    fix = f"{' and '.join(undo)} in the port" + (f": {cured.fix}" if cured else "")
    return Finding("scale", f"the port's values are {_formula(factor, offset)}", fix)


def _formula(factor: float, offset: float) -> str:
    scaled = "the reference's" if abs(factor - 1) < 1e-6 else f"{factor:.6g} times the reference's"
    return scaled + (
        f" {'plus' if offset > 0 else 'minus'} {abs(offset):.6g}" if abs(offset) > 1e-9 else ""
    )


def _bias(branches: Branches) -> Finding | None:
    """Where weights cannot be compared one by one, as when a norm is folded in."""
    branch = branches[REFERENCE]
    takes_weights = all(any(v.made_of for v in each.region.entering()) for each in branches)
    if branch.wanted is None or not takes_weights or branch.wanted.ndim < 2:
        return None
    apart = numbers(branch.wanted) - numbers(branch.region.array)
    for axis in range(apart.ndim):
        offsets = apart.mean(tuple(a for a in range(apart.ndim) if a != axis), keepdims=True)
        if offsets.size < apart.size and branch.agrees(branch.region.array + offsets):
            evidence = (
                f"the two differ by one constant for each index along axis {axis}, "
                "as a wrong bias makes them"
            )
            return Finding("weights", evidence, "load this layer's bias again")
    return None


def _floor(branches: Branches) -> Finding:
    ours, theirs = (
        ", ".join(dict.fromkeys(described(b, node) for node in (b.computing or b.region.own)[:4]))
        or ("what cannot be seen" if b.is_closed else "nothing")
        for b in branches
    )
    shapes = [branch.region.array.shape for branch in branches]
    evidence = f"from the same values, the reference computes {ours} and the port {theirs}"
    fix = (
        f"make the port compute what the reference's {ours} does"
        if ours != "nothing"
        else f"leave out the port's {theirs}"
    )
    if np.prod(shapes[REFERENCE]) != np.prod(shapes[PORT]):
        return Finding(
            "shape",
            f"{evidence}, which gives {shapes[REFERENCE]} against {shapes[PORT]}",
            fix,
            confirmed=False,
        )
    if is_float(branches[REFERENCE].region.array) != is_float(branches[PORT].region.array):
        types = " against ".join(str(branch.region.array.dtype) for branch in branches)
        return Finding(
            "operation", f"{evidence}, which gives {types}", "return the reference's type"
        )
    return Finding("unknown", evidence, fix, confirmed=False)
