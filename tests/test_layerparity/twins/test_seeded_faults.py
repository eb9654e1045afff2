"""Proof that the suite can fail: each fault is planted in a twin or the converter."""

from dataclasses import replace
from functools import wraps

import numpy as np
import pytest
import tensorflow as tf
import torch
from support import thorough_if

import impl_tf.norms
import impl_tf.stage
import impl_tf.subsampling
import impl_tf.tuning
import impl_torch.norms
import impl_torch.stage
import impl_torch.subsampling
import impl_torch.tuning
import weight_transfer.twins
from layerparity import check_twins
from layerparity.twins.search import PROPERTIES, search
from parity_core.backends.pytorch import layers as torch_layers

FAULTS = []


def fault(preset, prop, is_slow=False):
    def register(plant):
        FAULTS.append(thorough_if(is_slow, plant, preset, prop, id=plant.__name__))
        return plant

    return register


def wrap(patch, owner, name, wrapper):
    original = getattr(owner, name)
    patch.setattr(owner, name, wraps(original)(lambda *args, **kw: wrapper(original, *args, **kw)))


def build_with(patch, twin, change):
    wrap(patch, twin, "__init__", lambda init, self, spec, **kw: init(self, change(spec), **kw))


def with_norm(spec, **changes):
    stages = [replace(stage, norm=replace(stage.norm, **changes)) for stage in spec.stages]
    return replace(spec, stages=stages)


def dropping(role):
    def wrapper(fills, twin, weights):
        return [(slot, value) for slot, value in fills(twin, weights) if slot.role != role]

    return wrapper


@fault("sooftware", "equal in inference")
def kernel_axes_swapped(patch):
    wrap(patch, torch_layers, "_kernel_last", lambda last, w: last(w).swapaxes(0, 1))


@fault("sooftware", "equal in inference")
def flatten_order(patch):
    build_with(patch, impl_tf.ConvSubsampling, lambda spec: replace(spec, flatten="feature"))


@fault("tf1-batchnorm", "equal in inference")
def padding_one_for_same(patch):
    patch.setattr(impl_torch.stage, "_pads", lambda stage, size: (size * 0 + 1,) * 2)


@fault("tensorflowasr", "equal in inference")
def torch_default_epsilon(patch):
    build_with(patch, impl_torch.ConvSubsampling, lambda spec: with_norm(spec, epsilon=1e-5))


@fault("whisper", "equal in inference")
def tanh_gelu(patch):
    patch.setitem(impl_torch.stage._ACTIVATIONS, "gelu", lambda: torch.nn.GELU("tanh"))


@fault("sooftware", "round trips are bit-exact")
def lost_bias(patch):
    wrap(patch, weight_transfer.twins, "_fills", dropping("bias"))


@fault("tf1-batchnorm", "equal in inference")
def lost_statistics(patch):
    wrap(patch, weight_transfer.twins, "_fills", dropping("variance"))


@fault("whisper", "round trips are bit-exact")
def rounded_on_the_way(patch):
    def rounded(get, twin):
        return {name: w.astype(np.float16).astype(w.dtype) for name, w in get(twin).items()}

    wrap(patch, weight_transfer.twins, "get_weights", rounded)


@fault("sooftware", "length law")
def upstream_length_off_by_one(patch):
    def forward(original, self, x, lengths=None):
        return original(self, x, lengths)[0], torch.full(x.shape[:1], (x.shape[1] >> 2) - 1)

    wrap(patch, impl_torch.ConvSubsampling, "forward", forward)


@fault("nemo", "padding changes nothing")
def no_masking_between_stages(patch):
    patch.setattr(impl_tf.stage, "zero_past", lambda x, lengths: x)


@fault("sooftware", "padding changes nothing")
def masking_by_multiplying(patch):
    def times_mask(zero_past, x, lengths):
        return x * zero_past(tf.ones_like(x), lengths)

    wrap(patch, impl_tf.subsampling, "zero_past", times_mask)


@fault("tf1-batchnorm", "equal in training")
def momentum_the_wrong_way_round(patch):
    build_with(patch, impl_torch.ConvSubsampling, lambda spec: with_norm(spec, momentum=0.01))


@fault("tf1-batchnorm", "equal in training", is_slow=True)
def biased_variance(patch):
    build_with(patch, impl_tf.ConvSubsampling, lambda spec: with_norm(spec, unbiased=False))


@fault("tf1-batchnorm", "padding teaches nothing")
def padding_in_the_statistics(patch):
    norm = impl_torch.norms.MaskedBatchNorm
    wrap(patch, norm, "forward", lambda forward, self, x, real: forward(self, x))


@fault("sooftware", "gradients agree")
def detached_activation(patch):
    patch.setitem(impl_tf.stage._ACTIVATIONS, "relu", lambda x: tf.stop_gradient(tf.nn.relu(x)))


@fault("whisper", "SGD steps agree")
def frozen_bias(patch):
    def frozen(init, self, spec):
        init(self, spec)
        self.stages[0].conv.bias.requires_grad_(False)

    wrap(patch, impl_torch.ConvSubsampling, "__init__", frozen)


@fault("whisper", "pieces join up")
def torch_pieces_without_lead_in(patch):
    patch.setattr(impl_torch.tuning.Pieces, "lead_in", property(lambda s: 0, lambda s, v: 0), False)


@fault("whisper", "pieces join up")
def tensorflow_pieces_without_overlap(patch):
    patch.setattr(impl_tf.tuning.Pieces, "overlap", property(lambda s: 0, lambda s, v: 0), False)


@fault("sooftware", "both refuse alike")
def no_input_checks(patch):
    patch.setattr(impl_tf.ConvSubsampling, "_check", lambda self, x, lengths: None)


@fault("sooftware", "equal in inference")
def both_twins_share_a_mistake(patch):
    for twin in (impl_tf.ConvSubsampling, impl_torch.ConvSubsampling):
        build_with(patch, twin, lambda spec: replace(spec, flatten="feature"))


@pytest.mark.parametrize(("plant", "preset", "prop"), FAULTS)
def test_the_fault_is_caught(plant, preset, prop, monkeypatch):
    plant(monkeypatch)
    result = search(next(p for p in PROPERTIES if p.name == prop), preset, examples=25, seed=0)
    assert not result.ok
    # A crash in the planted code would prove nothing about the comparison.
    assert "raised" not in result.failure or prop == "both refuse alike"


def test_a_failure_gives_the_smallest_shape_and_its_command(monkeypatch):
    padding_one_for_same(monkeypatch)
    report = check_twins("tf1-batchnorm", seed=5)
    assert (report.verdict, report.shape["batch"], report.shape["time"]) == ("different", 1, 2)
    assert report.repeat == "layerparity check tf1-batchnorm --seed 5 --examples 25"
    assert "FAILED" in str(report)
