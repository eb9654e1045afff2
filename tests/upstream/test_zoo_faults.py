"""Two weights changed in a pair that nobody here wrote: exactly those two layers must be named."""

import numpy as np
import pytest
import torch
from torch import nn
from upstream.zoo import ZOO

from layerparity import check


def change_two_layers(reference, example, seed):
    """Among those that the output depends on. It gives their paths."""
    reference(**example)[0].sin().sum().backward()
    layers = {
        name: module.weight
        for name, module in reference.named_modules()
        if isinstance(getattr(module, "weight", None), nn.Parameter)
        if module.weight.grad is not None and module.weight.grad.abs().max() > 1e-5
    }
    untied = {id(weight): name for name, weight in reversed(layers.items())}
    chosen = np.random.default_rng(seed).choice(sorted(untied.values()), 2, replace=False)
    for name in chosen:
        layers[name].data += 0.1 * torch.randn_like(layers[name])
    return {name: layers[name] for name in chosen}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ZOO)
def test_exactly_those_two_are_named(name, seed):
    architecture = ZOO[name]
    reference, port = architecture.pair(**architecture.mended)
    changed = change_two_layers(reference, architecture.example(), seed)
    report = check(reference, port, *architecture.inputs)
    # A tied weight may be named at any layer that uses it.
    named = {
        id(getattr(reference.get_submodule(f.layer or ""), "weight", f)) for f in report.faults
    }
    assert named == set(map(id, changed.values())), f"{[*changed]}\n{report}"
    assert {fault.cause for fault in report.faults} == {"weights"}
