"""Two runs are aligned by their values, and what lies past the last shared ones is lost."""

import numpy as np
import pytest
from graphs import TOLERANCE, Net, aligned, chain, drawn, names

from parity_core.graph.alignment import Patches
from parity_core.graph.layouts import layouts
from parity_core.graph.likeness import Content
from parity_core.graph.sharing import earliest

X = drawn(5, 4)
A, B, C = (drawn(4, 4, seed=seed) for seed in (1, 2, 3))


def test_equal_runs_lose_nothing():
    alignment = aligned(chain(X, A, "relu", B).graph, chain(X, A, "relu", B).graph)
    assert alignment.failing_sinks == alignment.lost_driven == alignment.lost_fixed == []


def test_all_from_a_fault_to_the_output_is_lost():
    alignment = aligned(chain(X, A, "relu", B).graph, chain(X, A, "tanh", B).graph)
    assert names(alignment.lost_driven) == ["relu", "matmul"]
    assert names(alignment.lost_fixed) == ["tanh", "matmul"]


def test_a_value_is_shared_in_any_layout():
    net = Net(X)
    flipped = net.tanh(net.transpose(net.input))
    alignment = aligned(net.returning(net.transpose(flipped)), chain(X, "tanh").graph)
    assert alignment.is_shared(flipped)


def test_an_output_must_agree_place_by_place():
    alignment = aligned(chain(A, "tanh", "transpose").graph, chain(A, "tanh").graph)
    assert list(alignment.failing()) == ["output"]


def test_rounding_does_not_add_up():
    def drifting(error):
        net = Net(X)
        value = net.input
        for _ in range(20):
            value = net.compute("scale", lambda array: array * 1.1 * (1 + error), value)
        return net.returning(value)

    driven, fixed = drifting(TOLERANCE / 2), drifting(0)
    traced = [graph.outputs["output"].array for graph in (driven, fixed)]
    assert not np.allclose(*traced, rtol=5 * TOLERANCE)
    assert aligned(driven, fixed).failing() == {}


def test_chunks_are_shared_with_their_whole():
    net = Net(X)
    halves = [net.move("slice", lambda x, i=i: x[:, i : i + 2], net.input) for i in (0, 2)]
    chunks = [net.tanh(half) for half in halves]
    chunked = net.returning(net.add(*chunks))
    whole = chain(X, "tanh").graph
    for alignment in (aligned(chunked, whole), aligned(whole, chunked)):
        assert all(map(alignment.is_shared, chunks))


def test_past_a_patch_the_runs_agree_again():
    driven, fixed = chain(X, A, "relu", B).graph, chain(X, A, "tanh", B).graph
    alignment = aligned(driven, fixed)
    patches = Patches({(driven.nodes[-1].index, 0): np.tanh(X @ A)})
    assert alignment.lost_with(patches) == (0, 0)
    assert alignment.failing()
    alignment.apply(patches)
    assert not alignment.failing()


def test_the_earliest_lost_nodes_are_counted_in_layers_with_weights():
    lost = aligned(chain(X, "relu", A, "tanh", B, C).graph, chain(X, A).graph).lost_driven
    assert names(earliest(lost, depth=0)) == ["relu", "matmul"]
    assert names(earliest(lost, depth=1)) == ["relu", "matmul", "tanh", "matmul"]


def test_a_repeated_array_is_like_the_one_that_it_repeats():
    row = Content(X[:1], TOLERANCE)
    assert row.is_like(Content(np.repeat(X[:1], 3, axis=0), TOLERANCE))
    assert not row.is_like(Content(X[1:2], TOLERANCE))


def test_at_a_coarse_tolerance_only_a_real_layout_counts():
    shuffled = np.random.default_rng(0).permutation(X.ravel()).reshape(X.shape)
    assert Content(X, TOLERANCE).is_like(Content(shuffled, TOLERANCE))
    assert not Content(X, 0.01).is_like(Content(shuffled, 0.01))
    assert Content(X, 0.01).is_like(Content(X.T, 0.01))


@pytest.mark.parametrize(
    ("shape", "rearrange"),
    [
        pytest.param((2, 3, 5), lambda x: x.transpose(0, 2, 1), id="transposed"),
        pytest.param((2, 3, 5), lambda x: x.transpose(1, 0, 2).reshape(3, 10), id="heads merged"),
        pytest.param((3, 10), lambda x: x.reshape(3, 2, 5).transpose(1, 0, 2), id="heads split"),
        pytest.param((2, 5), lambda x: np.repeat(x[:, None], 3, axis=1), id="repeated"),
    ],
)
def test_the_usual_layouts_are_listed(shape, rearrange):
    source = drawn(*shape)
    target = rearrange(source)
    options = (source.ravel()[order] for order in layouts(source.shape, target.shape))
    assert any(np.array_equal(option, target) for option in options)
