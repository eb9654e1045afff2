"""Why a transfer cannot be made. Each error lists all that is wrong, and ends in a remedy.

A pairing is copied only if it is:

1. whole: every tensor that matters has a counterpart;
2. proved: the outputs agree on random weights and on the real ones, and any tensor that they do not
   depend on is paired beyond doubt by its name;
3. exact: no value would be rounded on its way.
"""

import logging
from collections.abc import Mapping, Sequence

from parity_core.arrays import is_float
from parity_core.gaps import is_informative, worst
from parity_core.graph.nodes import Node
from parity_core.layers.tensors import ValueOf
from weight_transfer.errors import TransferError
from weight_transfer.filling import would_round
from weight_transfer.models.folding import FoldedKernel
from weight_transfer.models.links import Links, plans_between
from weight_transfer.models.mapping import Scopes
from weight_transfer.models.names import TELLING
from weight_transfer.models.proof import Proof, TargetRun
from weight_transfer.models.tensors import NamedTensor, name_likeness
from weight_transfer.pairing import as_text

log = logging.getLogger(__name__)


def require_whole(links: Links, has_run: bool) -> None:
    """Only what never runs, or is a constant, may be left without a counterpart."""

    def matters(tensor: NamedTensor) -> bool:
        return (tensor.runs or not has_run) and not tensor.is_constant

    sources = list(filter(matters, links.unpaired_sources))
    targets = list(filter(matters, links.unpaired_targets))
    if unpaired := [*sources, *targets]:
        left_out = dict.fromkeys(weight.name for tensor in unpaired for weight in tensor.weights)
        raise _refusal(
            f"{len(unpaired)} tensors could not be paired",
            _what_is_unpaired(sources, targets),
            "Give both sides the same tensors. To leave these out, "
            f"or in place of None to name a counterpart, pass\n{_pasteable(left_out)}",
        )


def require_proved(proof: Proof, links: Links, scopes: Scopes, real_values: ValueOf) -> None:
    _require_agreement_on_random_weights(proof, links)
    _require_told_apart(proof, links, scopes)
    gap = worst(proof.gaps(links, real_values))
    if not gap.ok:
        raise _fault_of_the_port(
            "the pairing holds on random weights, "
            f"but with the real ones the outputs differ ({gap})"
        )


def require_exact(links: Links, real_values: ValueOf) -> None:
    lines = [
        f"{source.name} is {source.weight.dtype}, "
        f"and the {target.weight.dtype} of {target.name} would round it"
        for target, source in links.sources.items()
        if source.weight.dtype != target.weight.dtype
        and would_round(source.read(real_values), target.weight.dtype)
    ]
    if lines:
        remedy = "Give both sides one dtype, and cast after the transfer."
        raise _refusal("The values would not survive", lines, remedy)


def _what_is_unpaired(sources: list[NamedTensor], targets: list[NamedTensor]) -> list[str]:
    """Each source is shown with the target that was most likely meant for it."""
    lines, remaining = [], list(targets)
    for source in sources:
        alike = [
            target
            for target in remaining
            if target.minor_role == source.minor_role and len(target.shape) == len(source.shape)
        ]
        if alike:
            meant = max(alike, key=lambda target: name_likeness(source, target))
            remaining.remove(meant)
            lines.append(f"the source's {_shown(source)} does not fit the target's {_shown(meant)}")
        else:
            lines.append(f"the source's {_shown(source)} has no counterpart")
    return lines + [f"the target's {_shown(target)} has no counterpart" for target in remaining]


def _require_agreement_on_random_weights(proof: Proof, links: Links) -> None:
    gaps = proof.gaps(links)
    has_floats = any(gap.is_float for gap in gaps)
    agrees = worst(gaps).ok and (has_floats or _last_floats_agree(proof.run(links)))
    if not agrees:
        run = proof.run(links)
        places = [
            f"in the source, they first part at {_first_place(run.lost_in(proof.source_graph))}",
            f"in the target, they first part at {_first_place(run.lost_in(run.graph))}",
        ]
        what = f"with the same random weights, the outputs differ ({worst(gaps)})"
        raise _fault_of_the_port(what, places)
    if has_floats and not is_informative(gaps):
        raise TransferError(
            "the output is constant or NaN, so it cannot confirm the pairing; pass an example that "
            "the model is defined on. Nothing was changed."
        )


def _last_floats_agree(run: TargetRun) -> bool:
    """A few labels may agree by chance. The scores behind them do not."""
    results = (value for node in run.graph.nodes for value in node.outputs)
    floats = [value for value in results if value.varies and is_float(value.array)]
    return not floats or floats[-1] in run.shared


def _first_place(lost: list[Node]) -> str:
    """That of the first lost node that computes an activation, or else of the first of all."""
    if not lost:
        return "its output"
    computing = (n for n in lost if n.computes and any(y.is_activation for y in n.outputs))
    node = next(computing, lost[0])
    return f"{node.label} ({node.lines[0]})" if node.lines else node.label


def _require_told_apart(proof: Proof, links: Links, scopes: Scopes) -> None:
    """What the proof does not depend on has only its name and shape to go by."""
    untested = {
        source: target
        for target, source in links.sources.items()
        if source in proof.untested and not source.minor_role and not scopes.names(source)
    }
    rival_sources = [*untested, *_idle_mains(links.unpaired_sources)]
    rival_targets = _idle_mains(links.unpaired_targets)
    doubts = {}
    for source, target in untested.items():
        is_contested = _has_a_rival(source, target, rival_sources, rival_targets)
        if is_contested or _has_an_open_layout(source, target):
            doubts[source] = target
        else:
            log.info("%s is paired with %s unproved: no output shows it.", source.name, target.name)
    if doubts:
        mapping = {_name_in_a_mapping(source): target.name for source, target in doubts.items()}
        raise _refusal(
            "The output does not depend on some tensors, and their names do not pair them",
            [f"{_shown(source)} may be {target.name}" for source, target in doubts.items()],
            "Pass an example on which they count, such as one of several frames. "
            f"If those are right, pass\n{_pasteable(mapping)}",
        )


def _idle_mains(tensors: Sequence[NamedTensor]) -> list[NamedTensor]:
    return [tensor for tensor in tensors if not tensor.runs and not tensor.minor_role]


def _has_a_rival(
    source: NamedTensor, target: NamedTensor, sources: list[NamedTensor], targets: list[NamedTensor]
) -> bool:
    """Whether another tensor would fit one of the two, and their names do not rule that out."""
    others = [(other, target) for other in sources if other is not source]
    others += [(source, other) for other in targets]
    rivals = [name_likeness(*pair) for pair in others if plans_between(*pair)]
    own = name_likeness(source, target)
    return bool(rivals) and (own < TELLING or own <= max(rivals))


def _has_an_open_layout(source: NamedTensor, target: NamedTensor) -> bool:
    """As a raw square kernel has, which fits transposed too."""
    has_options = len(plans_between(source, target)) > 1
    return has_options and source.runs and not isinstance(source, FoldedKernel)


def _name_in_a_mapping(tensor: NamedTensor) -> str:
    """A numbered part of a fused kernel does not exist yet when a mapping is read."""
    return tensor.name.partition("[")[0] if tensor.part.isdigit() else tensor.name


def _fault_of_the_port(what: str, places: Sequence[str] = ()) -> TransferError:
    return _refusal(
        f"Every tensor has its counterpart, but {what}. No other pairing nearby helps, "
        "so the port has a fault",
        places,
        "Pass verify=False to copy all the same, then run layerparity.check, "
        "which names the fault.",
    )


def _refusal(headline: str, lines: Sequence[str], remedy: str) -> TransferError:
    indented = [f"  {as_text(line)}" for line in lines]
    return TransferError("\n".join([f"{headline}. Nothing was changed.", *indented, remedy]))


def _pasteable(mapping: Mapping[str, str | None]) -> str:
    entries = [f"    {source!r}: {target!r}," for source, target in mapping.items()]
    return "\n".join(["mapping={", *entries, "}"])


def _shown(tensor: NamedTensor) -> str:
    return f"{tensor.name} {tensor.weight.shape}"
