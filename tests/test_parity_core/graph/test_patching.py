"""A patch works if the driven run then reaches a value that only the fixed run had."""

import numpy as np
from graphs import Net, aligned, chain, drawn

from parity_core.graph.alignment import Patches
from parity_core.graph.patching import Recovery, try_patches

X = drawn(5, 4)
A, B = drawn(4, 4, seed=1), drawn(4, 4, seed=2)


def trial(driven, fixed, at, source):
    """The driven node `at` that index is given the result of the fixed node `source`."""
    value = fixed.nodes[source].outputs[0]
    return try_patches(aligned(driven, fixed), Patches({(at, 0): value.array}), value)


def test_a_patch_that_mends_the_output_works_fully():
    driven, fixed = chain(X, "relu", A).graph, chain(X, "tanh", A).graph
    assert trial(driven, fixed, at=1, source=0) is Recovery.FULL


def test_agreement_past_a_weight_is_enough_though_a_later_fault_remains():
    driven, fixed = chain(X, "relu", A, "relu").graph, chain(X, "tanh", A, "tanh").graph
    assert trial(driven, fixed, at=1, source=0) is Recovery.FULL


def test_a_patch_before_the_fault_does_not_work():
    driven, fixed = chain(X, "relu", A).graph, chain(X, "tanh", B).graph
    assert trial(driven, fixed, at=1, source=0) is Recovery.NONE


def test_a_trial_leaves_the_alignment_as_it_was():
    alignment = aligned(chain(X, "relu", A).graph, chain(X, "tanh", A).graph)
    assert try_patches(alignment, Patches({(1, 0): np.tanh(X)})) is Recovery.FULL
    assert alignment.failing()
    assert alignment.patches == Patches()


def test_agreement_before_any_weight_is_partial():
    def shifted(activation, kernel):
        net = Net(X)
        total = net.add(getattr(net, activation)(net.input), net.constant(drawn(5, 4, seed=3)))
        return net.returning(net.dense(total, kernel))

    assert trial(shifted("relu", A), shifted("tanh", B), at=1, source=0) is Recovery.PARTIAL


def test_agreement_does_not_count_until_the_patch_has_met_another_tensor():
    """The second tanh agrees, but it would in any layout of the patch."""
    driven, fixed = chain(X, "relu", "tanh", A).graph, chain(X, "tanh", "tanh", B).graph
    assert trial(driven, fixed, at=1, source=0) is Recovery.NONE


def test_an_operation_that_returns_the_patch_proves_nothing():
    """Any ReLU gives back another ReLU's result, so the cut must lie after it."""
    driven, fixed = chain(X, A, "relu", B).graph, chain(X, B, "relu", B).graph
    assert trial(driven, fixed, at=1, source=1) is Recovery.NONE
    assert trial(driven, fixed, at=2, source=1) is Recovery.FULL


def test_a_patch_of_a_sum_must_agree_before_a_norm_hides_it():
    """`x + x` and `x` are the same once they are normalised."""

    def normalised(net, value):
        size = net.compute("norm", lambda x: np.linalg.norm(x, axis=1, keepdims=True), value)
        return net.returning(net.dense(net.compute("divide", np.divide, value, size), A))

    residual, plain = Net(X), Net(X)
    hidden = residual.tanh(residual.input)
    driven = normalised(residual, residual.add(residual.input, hidden))
    fixed = normalised(plain, plain.tanh(plain.input))
    assert trial(driven, fixed, at=1, source=0) is Recovery.NONE
