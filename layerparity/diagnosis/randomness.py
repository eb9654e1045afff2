"""Faults of chance: a side that answers differently each time, and a mask of another shape.

A side that does not repeat itself is traced, and its first operation that draws at random is the
place. A mask that has no match on the other side was already found by its check, and is only put
into words here.
"""

from layerparity.checks.masks import Mask
from layerparity.diagnosis.branches import other_side, reference_first
from layerparity.results import Fault
from layerparity.search.trials import Outcome, Trials
from parity_core.layers import Kind
from parity_core.operations import Effect
from parity_core.side import Capability, Side


def unrepeatable(trials: Trials, outcome: Outcome) -> Fault:
    pair, model = trials.pair, outcome.unrepeatable[0]
    evidence = f"the {pair.role_of(model)} gives a new answer each time it runs"
    arrays = trials.set_up(outcome.case)
    nodes = model.trace(arrays, pair.mode()).nodes if model.can(Capability.TRACE) else []
    draw = next((node for node in nodes if node.effect is Effect.DRAWS), None)
    if draw is None:
        fix = (
            "look for random numbers from outside the framework, "
            "or state outside the model's attributes"
        )
        return Fault("unknown", f"{evidence}, though none of its operations draws at random", fix)
    side = pair.sides.index(model)
    path = draw.call.path if draw.call else model.own_name
    other_path = _corresponding_dropout(path, model, pair.sides[other_side(side)])
    layer, port_layer = reference_first(side, path, other_path)
    source, port_source = reference_first(side, next(iter(draw.lines), None), None)
    fix = (
        "call eval() in torch and pass no training=True in Keras; to compare training mode, "
        "use check(..., training=True)"
    )
    return Fault("dropout", evidence, fix, layer, port_layer, source, port_source)


def unmatched_mask(trials: Trials) -> Fault:
    found = trials.unmatched_mask
    assert found is not None
    in_reference, in_port = reference_first(found.role, found.mask, found.nearest)
    evidence = (
        f"other values are dropped together: the reference draws {_in_words(in_reference)} "
        f"and the port draws {_in_words(in_port)}"
    )
    fix = (
        "draw the port's mask along the same axes as the reference's, as with noise_shape in Keras"
    )
    return Fault(
        "dropout",
        evidence,
        fix if in_reference else "leave this mask out of the port",
        layer=in_reference.layer if in_reference else None,
        port_layer=in_port.layer if in_port else None,
        source=in_reference.line if in_reference else None,
        port_source=in_port.line if in_port else None,
    )


def _corresponding_dropout(path: str, model: Side, other: Side) -> str | None:
    """The other side's dropout is switched off and leaves no trace, so it can only be counted."""
    own, others = _dropout_layers(model), _dropout_layers(other)
    if path in own and len(own) == len(others):
        return others[own.index(path)]
    return others[0] if len(others) == 1 else None


def _dropout_layers(model: Side) -> list[str]:
    return [layer.path for layer in model.layers() if layer.kind is Kind.DROPOUT]


def _in_words(mask: Mask | None) -> str:
    return f"a mask of shape {mask.shape}" if mask else "no mask"
