"""Filling the port of a whole model: propose a pairing, prove it, and only then copy.

A wrong pairing is worse than none, since two square kernels change places without any error. So
names and shapes only make a first guess, and values decide:

1. Both models are traced on the example, and `tensors.py` lists what each stores.
2. Where one stores in parts what the other stores whole, `folding.py` and `fused.py` see to it.
3. `proposing.py` pairs the tensors by their names, shapes and order of use.
4. `proof.py` runs both models on the same random weights, which stand in for their own.
5. If they differ, `repairing.py` tries other pairings where the two runs first diverge.
6. `refusals.py` raises if anything is still unpaired, unproved or inexact.

Nothing is written to the target before the last step has passed.
"""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from parity_core.backends import side_for
from parity_core.backends.framework import Framework
from parity_core.backends.loaded import framework_of
from parity_core.layers.tensors import ValueOf
from parity_core.pair import Pair
from parity_core.undoing import exclusive, undone_by
from weight_transfer.errors import TransferError
from weight_transfer.filling import fill
from weight_transfer.models import refusals
from weight_transfer.models.examples import Example
from weight_transfer.models.folding import with_folded_kernels
from weight_transfer.models.fused import with_fused_kernels_split
from weight_transfer.models.links import Links
from weight_transfer.models.mapping import Scopes
from weight_transfer.models.proof import Proof
from weight_transfer.models.proposing import proposed
from weight_transfer.models.repairing import repaired
from weight_transfer.models.tensors import tensors_of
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

    >>> import keras, torch
    >>> source, target = torch.nn.Linear(4, 3), keras.layers.Dense(3)
    >>> print(transfer(source, target, example=torch.randn(2, 4)))
    tensor  counterpart  rearrangement
    weight  kernel       transposed from (3, 4) to (4, 3)
    bias    bias         as it is
    """
    _require_framework(source)
    target_framework = _require_framework(target)
    if is_twin(source) and is_twin(target) and not mapping:
        return transfer_between_twins(source, target, verify)
    if example is None and (verify or not mapping):
        raise TransferError(
            "pass example=x, an input for the source: the pairing is found and proved by running "
            "both. Only a full mapping with verify=False needs none."
        )
    given = Example.of(example, target_example)
    # Closing a side puts its model back as it was found, so that must come before the copy.
    with ExitStack() as undo:
        sides = [
            side_for(model, convention, training=False)
            for model, convention in zip((source, target), given.conventions, strict=True)
        ]
        for side in sides:
            undo.enter_context(undone_by(side.close))
        links, real_values = _paired(Pair(sides[0], sides[1]), given, mapping or {}, verify)
    fill(links.target_weights(), lambda weight: links.value_for(weight, real_values))
    target_framework.refresh(target)
    return links.pairing()


def _require_framework(model: Any) -> Framework:
    if framework := framework_of(model):
        return framework
    raise TypeError(f"expected a torch module or Keras layer, got {type(model).__name__}")


def _paired(
    pair: Pair, example: Example, mapping: Mapping[Any, Any], verify: bool
) -> tuple[Links, ValueOf]:
    """The pairing, and the source's own values. The source is the pair's reference."""
    graphs = example.traced(pair)
    tensors = [tensors_of(side, graph) for side, graph in zip(pair.sides, graphs, strict=True)]
    scopes = Scopes(mapping, tensors)
    tensors = with_folded_kernels([scopes.kept(side) for side in tensors], graphs)
    sources, targets = with_fused_kernels_split(tensors, graphs)
    links = proposed(sources, targets, scopes)
    real_values = links.real_values(graphs[0])
    del graphs  # They hold every activation, and the proof is about to trace both sides again.
    refusals.require_whole(links, has_run=bool(example.arrays))
    if example.arrays:
        proof = Proof(pair, example, links)
        links = repaired(proof, links, scopes, trusts_names=not verify)
        if verify:
            refusals.require_proved(proof, links, scopes, real_values)
    refusals.require_exact(links, real_values)
    return links, real_values
