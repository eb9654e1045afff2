"""`transfer` with no mapping, both ways, against transformers' own converter."""

import numpy as np
import pytest
import torch
from upstream.zoo import MORE, ZOO

from weight_transfer import TransferError, transfer

ALL = ZOO | MORE


@pytest.mark.parametrize("name", ALL)
def test_there_and_back(name):
    entry = ALL[name]
    reference, converted = entry.pair(**entry.mended)
    port, back = entry.fresh_in_tensorflow(**entry.mended), entry.in_torch(1, **entry.mended)
    if entry.is_faulty:
        with pytest.raises(TransferError, match="the port has a fault"):
            transfer(reference, port, example=entry.example())
    pairing = transfer(reference, port, example=entry.example(), verify=not entry.is_faulty)
    idle = tuple(f"{row.target}:0" for row in pairing if row.source is None)
    for ours, theirs in zip(port.weights, converted.weights, strict=True):
        assert np.array_equal(ours, theirs) or ours.name.endswith(idle), ours.name
    transfer(port, back, example=entry.inputs, verify=not entry.is_faulty)
    state = back.state_dict()
    assert [n for n, w in reference.state_dict().items() if not torch.equal(w, state[n])] == []
