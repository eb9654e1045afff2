"""Filling the port of a whole model: propose a pairing, prove it, and only then copy."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from parity_core.backends import side_for
from parity_core.backends.framework import Framework
from parity_core.backends.loaded import framework_of
from parity_core.pair import Pair
from parity_core.undoing import exclusive, undone_by
from weight_transfer.errors import TransferError
from weight_transfer.filling import fill
from weight_transfer.models import refusals
from weight_transfer.models.examples import Example
from weight_transfer.models.folding import folded
from weight_transfer.models.fused import split_fused
from weight_transfer.models.links import Links
from weight_transfer.models.mapping import Scopes
from weight_transfer.models.proof import Proof
from weight_transfer.models.proposing import proposed
from weight_transfer.models.repairing import repaired
from weight_transfer.models.tensors import ValueOf, tensors_of
from weight_transfer.pairing import Pairing
from weight_transfer.twins import is_twin, transfer_between_twins


@exclusive
def transfer(
    source: Any,
    target: Any,
    example: Any = None,
    *,
    target_example: Any = None,
    mapping: Mapping[Any, Any] | None = None,
    verify: bool = True,
) -> Pairing:
    """Copy every weight and statistic from `source` to `target`, or raise and change nothing.

    Two built-in twins need no more. Other models need `example`: an input, a tuple of them, a dict
    of keyword inputs, or the `Input`s that `check` takes. `target_example` is the same data for a
    target that wants it otherwise. `mapping` pairs modules, layers or tensors outright, each given
    as itself or by name; None leaves one out. Without `verify`, the likeliest pairing is copied
    even if the two then differ.
    """
    frameworks = [_framework_of(source), _framework_of(target)]
    if is_twin(source) and is_twin(target) and not mapping:
        return transfer_between_twins(source, target, verify)
    if example is None and (verify or not mapping):
        raise TransferError(
            "pass example=x, an input for the source: the pairing is found and proved by running "
            "both. Only a full mapping with verify=False needs none."
        )
    with ExitStack() as undo:
        links, real = _paired(
            undo, (source, target), Example.of(example, target_example), mapping or {}, verify
        )
    fill(links.targets(), lambda weight: links.value_for(weight, real))
    frameworks[1].refresh(target)
    return links.pairing()


def _framework_of(model: Any) -> Framework:
    if framework := framework_of(model):
        return framework
    raise TypeError(f"expected a torch module or Keras layer, got {type(model).__name__}")


def _paired(
    undo: ExitStack,
    models: tuple[Any, Any],
    given: Example,
    mapping: Mapping[Any, Any],
    verify: bool,
) -> tuple[Links, ValueOf]:
    sides = [side_for(m, c, training=False) for m, c in zip(models, given.conventions, strict=True)]
    for side in sides:
        undo.enter_context(undone_by(side.close))
    pair = Pair(sides[0], sides[1])
    graphs = given.traced(pair)
    tensors = [tensors_of(side, graph) for side, graph in zip(pair.sides, graphs, strict=True)]
    scopes = Scopes(mapping, pair, tensors)
    tensors = split_fused(folded([scopes.kept(each) for each in tensors], graphs), graphs)
    links = proposed(tensors[0], tensors[1], scopes)
    real = links.real_source(graphs[0])
    del graphs
    refusals.require_whole(links, has_run=bool(given.arrays))
    if given.arrays:
        proof = Proof(pair, given, links)
        links = repaired(proof, links, scopes, trusts_names=not verify)
        if verify:
            refusals.require_proved(proof, links, scopes, real)
    refusals.require_exact(links, real)
    return links, real
