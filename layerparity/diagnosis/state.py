"""Faults in what a side carries over from earlier: its state, and what was compiled into it.

Each is shown by taking it away. If the sides agree once their Python runs in place of their
compiled code, that code is stale. If they agree on a first call and not on a later one, the layers
that a call changes are named.
"""

from collections.abc import Sequence
from dataclasses import replace

from layerparity.checks.outputs import output_gaps
from layerparity.results import Fault
from layerparity.search.trials import Check, Outcome, Trials
from parity_core.gaps import worst
from parity_core.operations import Hook
from parity_core.side import Capability

MOST_LAYERS_NAMED = 3


def stale_compilation(trials: Trials, outcome: Outcome) -> Fault | None:
    pair = trials.pair
    compiled = [side for side in pair.sides if side.has_stand_in and side.can(Capability.PATCH)]
    if not compiled or outcome.check not in (Check.OUTPUTS, Check.COMPILING):
        return None
    if outcome.check is Check.OUTPUTS and not _agree_uncompiled(trials, outcome):
        return None
    roles = " and the ".join(map(pair.role_of, compiled))
    evidence = (
        f"the two agree when the Python of the {roles} runs, but not with what was compiled from it"
    )
    fix = (
        "compile it again; a trace keeps the Python values, weights and mode that it met, so pass "
        "as tensors those that change"
    )
    return Fault("compilation", evidence, fix)


def kept_state(trials: Trials, outcome: Outcome) -> Fault:
    pair, arrays = trials.pair, trials.set_up(outcome.case)
    for side in pair.sides:
        side.run(arrays, pair.mode())
    in_reference, in_port = pair.reference.changed_layers, pair.port.changed_layers
    return Fault(
        "state",
        f"a first call agrees and a later one does not: the reference keeps {_kept(in_reference)} "
        f"and the port keeps {_kept(in_port)}",
        "carry the same state from call to call on both sides, or reset it before each",
        layer=in_reference[0] if len(in_reference) == 1 else None,
        port_layer=in_port[0] if len(in_port) == 1 else None,
    )


def _agree_uncompiled(trials: Trials, outcome: Outcome) -> bool:
    # Any hook makes a side run its Python.
    uncompiled = replace(trials.pair, hooks=[*trials.pair.hooks, Hook()])
    arrays, earlier = trials.set_up(outcome.case), trials.space.earlier_calls(outcome.case)
    return worst(output_gaps(uncompiled, arrays, (), trials.framing, earlier)).ok


def _kept(paths: Sequence[str]) -> str:
    if not paths:
        return "none"
    names = [path or "the model itself" for path in paths[:MOST_LAYERS_NAMED]]
    if len(paths) > MOST_LAYERS_NAMED:
        names.append("...")
    return f"state in {', '.join(names)}"
