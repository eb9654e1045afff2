"""A cut is the first place at which one run, given the other's value, agrees with it again."""

import logging

import numpy as np
from graphs import Net, aligned, chain, drawn, names

from parity_core.graph.cuts import first_cuts, output_cut
from parity_core.graph.weight_cuts import is_past_a_skipped_layer, units_by_weight, weight_cut

X = drawn(5, 4)
A, B, C = (drawn(4, 4, seed=seed) for seed in (1, 2, 3))


def only_cut(alignment):
    (cut,) = first_cuts(alignment, is_skip=False)
    return cut


def units_of(*nets):
    return tuple(units_by_weight(net.layers) for net in nets)


def test_a_cut_holds_just_the_operations_that_differ(caplog):
    caplog.set_level(logging.INFO)
    cut = only_cut(aligned(chain(X, A, "relu", B, C).graph, chain(X, A, "tanh", B, C).graph))
    assert (names(cut.driven.own), names(cut.fixed.own)) == (["relu"], ["tanh"])
    assert cut.driven.user.call.path == "dense1"
    assert "agree again fully once matmul in 'dense1'" in caplog.text


def test_a_missing_operation_leaves_one_side_of_the_cut_empty():
    cut = only_cut(aligned(chain(X, A, B).graph, chain(X, A, "tanh", B).graph))
    assert (names(cut.driven.own), names(cut.fixed.own)) == ([], ["tanh"])


def test_the_search_goes_on_past_a_cut_to_the_next_fault():
    driven, fixed = chain(X, "relu", A, "tanh", B).graph, chain(X, "tanh", A, "relu", B).graph
    alignment, found = aligned(driven, fixed), []
    for _ in range(2):
        cut = only_cut(alignment)
        found += names(cut.driven.own)
        alignment.apply(cut.patches)
    assert found == ["relu", "tanh"]
    assert not alignment.failing()


def test_a_patch_is_put_in_the_layout_that_works():
    """The value is square, so its shape does not tell."""
    net = Net(C)
    hidden = net.tanh(net.transpose(net.input))
    swapped = net.compute("matmul", lambda x, kernel: x.T @ kernel, hidden, net.constant(A))
    cut = only_cut(aligned(chain(C, "relu", A).graph, net.returning(swapped)))
    assert np.array_equal(cut.fixed.array.ravel()[cut.order], np.tanh(C))


def test_a_wrong_value_is_patched_for_all_that_use_it():
    def two_branches(activation):
        net = Net(X)
        hidden = getattr(net, activation)(net.input)
        return net.returning(net.add(net.dense(hidden, A), net.dense(hidden, B)))

    cut = only_cut(aligned(two_branches("relu"), two_branches("tanh")))
    assert sorted(cut.patches.edges) == [(1, 0), (2, 0)]


def test_a_fault_in_the_last_operation_is_cut_at_the_output():
    alignment = aligned(chain(X, A, "relu").graph, chain(X, A, "tanh").graph)
    assert list(first_cuts(alignment, is_skip=False)) == []
    cut = output_cut(alignment)
    assert (cut.output, names(cut.driven.own)) == ("output", ["relu"])


def test_a_region_can_run_again_with_an_operation_changed():
    cut = only_cut(aligned(chain(X, A, "relu", B).graph, chain(X, A, "tanh", B).graph))
    (relu,) = cut.driven.own
    mended = cut.driven.run({relu: lambda operands: [np.tanh(operands[0])]})
    assert np.array_equal(mended, cut.fixed.array)


def test_other_weights_are_cut_at_their_layer():
    driven, fixed = chain(X, A, "tanh", B), chain(X, A, "tanh", C)
    alignment, units = aligned(driven.graph, fixed.graph), units_of(driven, fixed)
    (pair,), patches = weight_cut(alignment, units)
    assert (pair.units[0].name, pair.differing) == ("dense1", ["kernel"])
    assert not is_past_a_skipped_layer(pair, alignment, units)
    alignment.apply(patches)
    assert not alignment.failing()


def test_a_skipped_layer_is_told_from_other_weights():
    driven, fixed = chain(X, A, C), chain(X, A, B, "tanh", "tanh", A, C)
    alignment, units = aligned(driven.graph, fixed.graph), units_of(driven, fixed)
    (pair,), _ = weight_cut(alignment, units)
    assert is_past_a_skipped_layer(pair, alignment, units)
