"""Inputs that are empty, nest, follow from others, or are padded on the left."""

import keras
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from support import normal
from torch import nn

from layerparity import Input, Lengths, assert_parity, cases, check, compare, record
from layerparity.commands.loading import model_and_inputs
from parity_core.space import Case, Space
from weight_transfer import transfer

X = Input(batch=(1, 3), time=(1, 6), features=4)
PAST = Input(batch=(1, 3), past=(0, 5), features=4)
WEIGHTS = Input(batch=(1, 3), total="past + time")
CACHED = X, [{"keys": PAST}, PAST], WEIGHTS


def attend(x, cache, weights):
    keys, values = (np.concatenate([each, x], 1) for each in (cache[0]["keys"], cache[1]))
    return ((keys - 2 * values) * weights[..., None]).sum(1)


def wrong_when_empty(x, cache, weights):
    return attend(x, cache, weights) + (cache[1].shape[1] == 0)


def test_an_empty_cache_is_tried_and_shrunk_to():
    assert assert_parity(attend, attend, *CACHED).sizes["past"] == (0, 5)
    report = check(attend, wrong_when_empty, *CACHED)
    assert report.shape == {"batch": 1, "time": 1, "features": 4, "past": 0}


def test_one_input_in_two_places_has_other_values_in_each():
    def swapped(x, cache, weights):
        return attend(x, [{"keys": cache[1]}, cache[0]["keys"]], weights)

    assert check(attend, swapped, *CACHED).shape["past"] == 1


@settings(max_examples=5, deadline=None, database=None, derandomize=True)
@given(cases(*CACHED))
def test_cases_nest_as_their_inputs_do_and_compare_takes_them(arrays):
    x, cache, weights = arrays
    assert weights.shape[1] == cache[0]["keys"].shape[1] + x.shape[1]
    assert compare(attend, attend, *arrays)
    assert not compare(attend, lambda *given: -attend(*given), *arrays)


def test_a_recording_keeps_nests_and_formulas(tmp_path):
    path = record(attend, *CACHED, to=tmp_path / "golden.safetensors")
    assert_parity(path, attend)
    assert_parity(path, attend, *CACHED)
    assert check(path, wrong_when_empty).shape["past"] == 0


def test_a_sample_must_nest_as_the_inputs_do():
    x, past = normal(1, 2, 4), normal(1, 3, 4)
    assert_parity(attend, attend, *CACHED, samples=[(x, [{"keys": past}, past], normal(1, 5))])
    with pytest.raises(ValueError, match="sample 0 must nest"):
        check(attend, attend, *CACHED, samples=[(x, [past, past], normal(1, 5))])


def test_a_nest_goes_by_one_keyword_or_each_input_by_its_own():
    def whole(*, cache):
        return cache[0] - 2 * cache[1]

    nest = [X.keyword("cache", "a"), X.keyword("cache", "b")]
    assert_parity(whole, lambda *, b, a: a - 2 * b, nest)
    assert_parity(whole, whole, [X.keyword("cache")] * 2)
    with pytest.raises(ValueError, match="one keyword, or each its own"):
        check(whole, whole, [*nest, X])


def test_a_dict_of_inputs_at_the_end_of_a_target_holds_no_options():
    assert model_and_inputs("", (attend, {"x": X})) == (attend, [{"x": X}], {})
    assert model_and_inputs("", (attend, [X], {"seed": 1})) == (attend, [[X]], {"seed": 1})


@pytest.mark.parametrize(
    "example",
    [(X, [PAST, PAST]), (normal(2, 3, 4), [normal(2, 5, 4, seed=1), normal(2, 5, 4, seed=2)])],
    ids=["inputs", "arrays"],
)
def test_transfer_takes_nests(example):
    class Source(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b = nn.Linear(4, 2), nn.Linear(4, 2)

        def forward(self, x, past):
            return self.a(torch.cat([past[0], x], 1)) - self.b(torch.cat([past[1], x], 1)).tanh()

    class Target(keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.one, self.two = keras.layers.Dense(2, "tanh"), keras.layers.Dense(2)

        def call(self, x, past):
            keys, values = (keras.ops.concatenate([each, x], 1) for each in past)
            return self.two(keys) - self.one(values)

    transfer(source := Source(), target := Target(), example=example)
    assert np.array_equal(target.two.kernel.numpy(), source.a.weight.detach().numpy().T)


@pytest.mark.parametrize(
    ("formula", "size"),
    [("2 * (time - 1) + 3", 9), ("(time + 1) // 2", 2), ("min(time, 3)", 3), (" max(time, 7)", 7)],
)
def test_a_size_follows_its_formula(formula, size):
    space = Space([Input(time=(1, 9)), Input(other=formula)])
    assert space.arrays(Case({"time": 4}))[1].shape == (size,)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("__import__('os').getpid()", "cannot be read"),
        ("time ** 2", "cannot be read"),
        ("time +", "cannot be read"),
        ("time * 1.5", "cannot be read"),
        ("tme + 1", "needs 'tme'"),
        ("time - 2", "can be -1"),
        ("9 // (time - 1)", "divide by 0"),
        ("time * 100000000", "memory limit"),
        ("time" + " + 1" * 50, "up to 80 characters"),
        ("7", "give it as an int"),
    ],
)
def test_a_bad_formula_is_refused(formula, message):
    with pytest.raises(ValueError, match=message):
        Space([Input(time=(1, 9)), Input(other=formula)])


def by_position(x, mask):
    return x + np.arange(x.shape[1], dtype="float32")


def by_count(x, mask):
    return x + (mask.cumsum(1) - 1).astype("float32")


@pytest.mark.parametrize("side", ["right", "left", "both"])
def test_positions_that_ignore_left_padding_are_caught(side):
    inputs = Input(batch=(1, 3), time=(2, 12)), Lengths(side=side).as_mask()
    assert check(by_count, by_position, *inputs).ok == (side == "right")
    report = assert_parity(by_count, lambda x, mask: by_count(x, mask) * mask.astype("f"), *inputs)
    assert any("padded" in note and side in note for note in report.notes)


def test_both_pads_on_each_side_and_on_the_two():
    space = Space([Input(batch=6, time=(2, 12)), Lengths(side="both", padding=0).as_mask()])
    x, mask = space.arrays(Case({"batch": 6, "time": 12}))
    assert {(row[0], row[-1]) for row in mask} == {(0, 1), (0, 0), (1, 0), (1, 1)}
    assert np.array_equal(x != 0, mask)


@pytest.mark.parametrize("slips", [False, True])
def test_only_real_frames_of_a_subsampled_output_count_when_padded_on_the_left(slips):
    def whole(x, lengths):
        return x[:, ::-2][:, ::-1] + 1

    def port(x, lengths):
        y = whole(x, lengths)
        real = np.arange(y.shape[1])[::-1] < (lengths[:, None] + 1) // 2
        return np.where(real & ~(slips & ~real[:, :1]), y, np.float32(7))

    report = check(whole, port, Input(batch=(2, 3), time=(2, 12)), Lengths(side="left"))
    assert report.ok != slips, report


def test_a_mask_over_the_past_and_the_present():
    def total(x, past, mask):
        return (np.concatenate([past, x], 1) * mask[..., None]).sum(1)

    inputs = X, PAST, Lengths(time="past + time", side="left").as_mask("float32")
    assert_parity(total, total, *inputs)
    assert not check(total, lambda x, past, mask: total(x, past, mask[:, ::-1]), *inputs)


def test_bad_sides_are_refused():
    with pytest.raises(ValueError, match="side must be one of"):
        Lengths(side="front")
    with pytest.raises(ValueError, match="as_mask"):
        Space([X, Lengths(side="both")])
