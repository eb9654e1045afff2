"""Each operation that is translated, on the samples that torch tests itself with.

They have many ranks, empty axes and odd arguments. A sample may be refused by name, but what is
written must agree with torch, forward and backward. Importing the samples changes torch's global
state, so they stay out of the main suite.
"""

import random

import numpy as np
import pytest
import tensorflow as tf
import torch
from torch import nn
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

from layerparity import TranslationError
from layerparity.translation.draft import Draft
from layerparity.translation.importers.pytorch.calls.table import READERS
from layerparity.translation.importers.pytorch.expansions import EXPANSIONS
from parity_core.space import Space
from parity_core.vocabulary import op_of

pytestmark = pytest.mark.filterwarnings("ignore")

SAMPLES_OF_EACH = 6
# The samples reach 9, and sums have tens of terms. A wrong rule is off by far more.
CLOSE = {"rtol": 1e-3, "atol": 1e-3}
DRAWING = ("bernoulli", "normal", "rand_like", "randn_like", "uniform")
# `translate` finds these out by its own check, and writes nothing.
KNOWN_GAPS = {
    "cdist": "Keras's norm cannot take an empty axis",
    "einsum": "TensorFlow cannot sum over an ellipsis",
    "masked.argmax": "Keras gives another index for a row that is all infinite",
    "masked.argmin": "Keras gives another index for a row that is all infinite",
    "narrow": "a stored tensor cannot be the start of a slice",
    "nn.functional.pad.reflect": "TensorFlow cannot mirror an empty batch",
    "tensordot": "TensorFlow cannot broadcast an axis that is summed over",
}


def is_translated(info):
    name = info.name.rpartition(".")[2].strip("_")
    is_random = any(word in info.name for word in ("dropout", "empty")) or info.name in DRAWING
    if is_random or name == "item" or "sparse" in info.name:
        return False  # Its result is random, no tensor, or of a sparse one.
    is_known = name in READERS or name in EXPANSIONS or op_of(name) in READERS
    return is_known and torch.float32 in info.supported_dtypes("cpu")


def drops_at_random(info, sample):
    is_training = "attention" in info.name and sample.kwargs.get("training")
    return is_training or sample.kwargs.get("dropout_p")


def is_float(leaf):
    return isinstance(leaf, torch.Tensor) and leaf.dtype == torch.float32


class Sample(nn.Module):
    """Its float tensors are the inputs. All else is as the sample has it."""

    def __init__(self, info, sample):
        super().__init__()
        self.call = lambda *given: call_with(info, sample, given)

    def forward(self, *tensors):
        return self.call(*tensors)


def call_with(info, sample, tensors):
    given = iter(tensors)
    args, kwargs = tree_map(
        lambda leaf: next(given) if is_float(leaf) else leaf,
        ((sample.input, *sample.args), sample.kwargs),
    )
    return info.op(*args, **kwargs)


def require_agreement(info, module, port, arrays):
    theirs = [torch.tensor(array) for array in arrays]
    expected = tree_leaves(module(*theirs))
    ours = [tf.constant(array) for array in arrays]
    with tf.GradientTape() as tape:
        tape.watch(ours)
        actual = tf.nest.flatten(port(*ours))
    for a, b in zip(actual, expected, strict=True):
        wanted = b.int() if b.dtype == torch.int64 else b.detach()  # Keras's integers are int32.
        np.testing.assert_allclose(a, wanted, **CLOSE, strict=True)
    if not info.supports_autograd:
        return
    if not all(each.numel() and each.isfinite().all() for each in expected):
        return
    # Running statistics take no gradient.
    count = 1 if info.name.endswith("batch_norm") else len(theirs)
    ours, varied = ours[:count], [x.requires_grad_() for x in theirs[:count]]
    expected = tree_leaves(module(*theirs))
    pairs = [(a, b) for a, b in zip(actual, expected, strict=True) if b.requires_grad]
    if not pairs:
        return
    actual, expected = map(list, zip(*pairs, strict=True))
    factors = [torch.rand_like(each) for each in expected]
    wanted = torch.autograd.grad(expected, varied, factors, materialize_grads=True)
    found = tape.gradient(actual, ours, [tf.constant(x.numpy()) for x in factors], "zero")
    for a, b in zip(found, wanted, strict=True):
        np.testing.assert_allclose(tf.convert_to_tensor(a), b, **CLOSE, err_msg="gradient")


@pytest.mark.parametrize("info", [*filter(is_translated, op_db)], ids=lambda info: info.full_name)
def test_what_is_written_agrees_with_torch(info, request):
    if info.full_name in KNOWN_GAPS:
        request.applymarker(pytest.mark.xfail(reason=KNOWN_GAPS[info.full_name], strict=True))
    torch.manual_seed(0)
    samples = list(info.sample_inputs("cpu", torch.float32))
    written = 0
    for sample in random.Random(0).sample(samples, min(SAMPLES_OF_EACH, len(samples))):
        leaves = tree_leaves(((sample.input, *sample.args), sample.kwargs))
        arrays = [leaf.detach().numpy().copy() for leaf in leaves if is_float(leaf)]
        if not arrays or drops_at_random(info, sample):
            continue
        if "attention" in info.name:
            # As they are, they saturate the softmax, whose gradient is then only rounding.
            arrays = [array / np.float32(9) for array in arrays]
        module = Sample(info, sample).eval()
        try:
            draft = Draft(module, Space(arrays), {})
        except TranslationError as error:
            assert "the model cannot be translated" in str(error), sample.summary()
            continue
        print(sample.summary(), draft.source)
        require_agreement(info, module, draft.model, arrays)
        written += 1
    if not written:
        pytest.xfail("every sample is refused, or has no tensor to take")
