"""Why a transfer cannot be made. Each error lists all that is wrong, and ends in a remedy."""

from collections.abc import Sequence

from parity_core.arrays import is_float
from parity_core.gaps import is_informative, worst
from parity_core.graph.nodes import Graph, Node
from weight_transfer.errors import TransferError
from weight_transfer.filling import would_round
from weight_transfer.models.folding import Folded
from weight_transfer.models.links import Links, ways
from weight_transfer.models.mapping import Scopes
from weight_transfer.models.proof import Proof, Run
from weight_transfer.models.proposing import TELLING
from weight_transfer.models.tensors import Tensor, ValueOf, name_likeness
from weight_transfer.pairing import as_text


def _refusal(headline: str, lines: Sequence[str], remedy: str) -> TransferError:
    return TransferError(
        "\n".join(
            [f"{headline}. Nothing was changed.", *(f"  {as_text(line)}" for line in lines), remedy]
        )
    )


def _pasteable(pairs: dict[str, str | None]) -> str:
    return (
        "mapping={\n"
        + "".join(f"    {ours!r}: {theirs!r},\n" for ours, theirs in pairs.items())
        + "}"
    )


def _stored(tensor: Tensor) -> str:
    return f"{tensor.name} {tensor.weights[0].shape}"


def require_whole(links: Links, has_run: bool) -> None:
    """Only what never runs, or is a constant, may be left without a counterpart."""
    ours, theirs = (
        [t for t in side if (t.order is not None or not has_run) and not t.is_constant]
        for side in links.left
    )
    lines, unmatched = [], list(theirs)
    for source in ours:
        alike = [
            t
            for t in unmatched
            if t.follows == source.follows and len(t.shape) == len(source.shape)
        ]
        if target := max(alike, key=lambda t: name_likeness(source, t), default=None):
            unmatched.remove(target)
            lines.append(
                f"the source's {_stored(source)} does not fit the target's {_stored(target)}"
            )
        else:
            lines.append(f"the source's {_stored(source)} has no counterpart")
    lines += [f"the target's {_stored(target)} has no counterpart" for target in unmatched]
    if lines:
        left_out = dict.fromkeys(
            weight.name for tensor in (*ours, *theirs) for weight in tensor.weights
        )
        remedy = (
            "Give both sides the same tensors. To leave these out, "
            "or in place of None to name a counterpart, pass\n"
        )
        raise _refusal(
            f"{len(ours) + len(theirs)} tensors could not be paired",
            lines,
            remedy + _pasteable(left_out),
        )


def require_exact(links: Links, real: ValueOf) -> None:
    lines = [
        f"{source.name} is {source.weights[0].dtype}, "
        f"and the {target.weights[0].dtype} of {target.name} would round it"
        for target, source in links.sources.items()
        if source.weights[0].dtype != target.weights[0].dtype
        and would_round(source.read(real), target.weights[0].dtype)
    ]
    if lines:
        raise _refusal(
            "The values would not survive",
            lines,
            "Give both sides one dtype, and cast after the transfer.",
        )


def require_proved(proof: Proof, links: Links, scopes: Scopes, real: ValueOf) -> None:
    gaps = proof.gaps(links)
    has_floats = any(gap.is_float for gap in gaps)
    if not worst(gaps).ok or not (has_floats or _last_floats_agree(proof.run(links))):
        run = proof.run(links)
        places = [_place(_first_of(run, graph)) for graph in (proof.source, run.graph)]
        raise _fault(f"with the same random weights, the outputs differ ({worst(gaps)})", places)
    if has_floats and not is_informative(gaps):
        raise TransferError(
            "the output is constant or NaN, so it cannot confirm the pairing; pass an example that "
            "the model is defined on. Nothing was changed."
        )
    _require_told_apart(proof, links, scopes)
    if not (gap := worst(proof.gaps(links, real))).ok:
        raise _fault(
            "the pairing holds on random weights, "
            f"but with the real ones the outputs differ ({gap})",
            [],
        )


def _fault(what: str, places: Sequence[str]) -> TransferError:
    lines = [
        f"in the {whose}, they first part at {place}"
        for whose, place in zip(("source", "target"), places, strict=False)
    ]
    return _refusal(
        f"Every tensor has its counterpart, but {what}. No other pairing nearby helps, "
        "so the port has a fault",
        lines,
        "Pass verify=False to copy all the same, then run layerparity.check, "
        "which names the fault.",
    )


def _first_of(run: Run, graph: Graph) -> Node | None:
    lost = run.lost(graph)
    return next(
        (n for n in lost if n.computes and any(v.is_signal and v.varies for v in n.outputs)),
        next(iter(lost), None),
    )


def _place(node: Node | None) -> str:
    if node is None:
        return "its output"
    layer = f" in {node.call.path!r}" if node.call and node.call.path else ""
    return f"{node.name}{layer}" + "".join(f" ({line})" for line in node.lines[:1])


def _last_floats_agree(run: Run) -> bool:
    """A few labels may agree by chance. The scores behind them do not."""
    floats = [v for node in run.graph.nodes for v in node.outputs if v.varies and is_float(v.array)]
    return not floats or floats[-1] in run.shared


def _require_told_apart(proof: Proof, links: Links, scopes: Scopes) -> None:
    """What the proof does not depend on has only its name and shape to go by."""
    untested = {
        t: s
        for t, s in links.sources.items()
        if s in proof.untested and not s.follows and not scopes.names(s)
    }
    idle = [[t for t in side if t.order is None and not t.follows] for side in links.left]
    doubts = {}
    for target, source in untested.items():
        own = name_likeness(source, target)
        rivals = [
            name_likeness(s, target)
            for s in (*untested.values(), *idle[0])
            if s is not source and ways(s, target)
        ]
        rivals += [name_likeness(source, t) for t in idle[1] if ways(source, t)]
        is_square = (
            len(ways(source, target)) > 1
            and source.order is not None
            and not isinstance(source, Folded)
        )
        if (rivals and (own < TELLING or own <= max(rivals))) or is_square:
            doubts[source] = target
    if doubts:
        lines = [f"{_stored(source)} may be {target.name}" for source, target in doubts.items()]
        mapping: dict[str, str | None] = {
            s.name.partition("[")[0] if s.part.isdigit() else s.name: t.name
            for s, t in doubts.items()
        }
        remedy = (
            "Pass an example on which they count, such as one of several frames. "
            "If those are right, pass\n"
        )
        raise _refusal(
            "The output does not depend on some tensors, and their names do not pair them",
            lines,
            remedy + _pasteable(mapping),
        )
