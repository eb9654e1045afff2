"""A check changes nothing: not after an interrupt, not in other threads, and no generator."""

import gc
import random
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
import torch
from keras.src.backend.common import global_state
from support import normal
from tensorflow.python.eager import def_function, execute, record
from torch import nn

from layerparity import Input, check, compare
from parity_core.backends import side_for
from parity_core.rounding import Upcast
from parity_core.side import Mode
from parity_core.undoing import attribute_set, exclusive
from weight_transfer import transfer

FRAMES, X = Input(batch=(2, 3), features=4), normal(3, 4)


def in_keras(library=keras):
    layers = library.layers
    norm = layers.BatchNormalization(momentum=0.9, epsilon=1e-5)
    return library.Sequential([library.Input((4,)), layers.Dense(6), norm, layers.Dropout(0.2)])


def pair():
    reference = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Dropout(0.2)).eval()
    transfer(reference, port := in_keras(), example=FRAMES)
    return reference, port


def everything(reference, *models):
    """What a check touches, and what these models then give."""
    patched = [nn.Module.__call__, keras.Layer.__call__, tf_keras.layers.Layer.__call__]
    patched += [execute.execute, def_function.Function.__call__, signal.getsignal(signal.SIGINT)]
    settings = [torch.is_grad_enabled(), torch._C._len_torch_function_stack()]
    settings += [torch.backends.mha.get_fastpath_enabled(), record.could_possibly_record()]
    values = [each.numpy() for each in reference.state_dict().values()]
    values += [variable.numpy() for model in models for variable in model.variables]
    values += [model(X).numpy() for model in models]
    modes = [each.training for each in reference.modules()]
    return patched, settings, modes, [each.tobytes() for each in values]


def interrupted(work, at):
    """Raises at the `at`th call or return in our backends or contextlib, and counts them."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        name = frame.f_globals.get("__name__", "")
        if not name.startswith(("parity_core.backends", "parity_core.undoing", "contextlib")):
            return None
        frame.f_trace_lines = False
        if (count := count + 1) == at:
            raise KeyboardInterrupt
        return trace

    before = sys.gettrace()
    try:
        sys.settrace(trace)
        work()
    except KeyboardInterrupt:
        pass
    finally:
        sys.settrace(before)
    return count


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupt_at_any_moment_leaves_nothing_behind():
    (reference, port), others = pair(), (in_keras(), in_keras(tf_keras))

    def work():
        assert compare(reference, port, X, training=True, gradients=True)

    work()
    before, moments = everything(reference, port, *others), interrupted(work, at=0)
    for at in random.Random(0).sample(range(1, moments), 40):
        interrupted(work, at)
        assert everything(reference, port, *others) == before, at
    gc.collect()  # A block that was cut off must not undo anything late.
    assert everything(reference, port, *others) == before


def test_a_block_that_is_never_left_is_undone_further_out():
    module, blocks = nn.Tanh(), []

    @exclusive
    def cut_off():
        blocks.append(attribute_set(module, "training", False))
        blocks[0].__enter__()

    cut_off()
    assert module.training
    module.eval()
    blocks.clear()
    assert not module.training


def test_an_interrupt_that_a_library_swallows_is_no_verdict():
    def port(x):
        try:
            raise KeyboardInterrupt
        except BaseException:
            raise TypeError("something else") from None

    with pytest.raises(KeyboardInterrupt):
        check(np.tanh, port, FRAMES)


def test_ctrl_c_waits_until_tensorflow_has_returned():
    finished = []

    def port(x):
        tf.nest.map_structure(signal.raise_signal, [signal.SIGINT])
        finished.append(True)
        return x

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            check(np.tanh, port, FRAMES)
        assert finished and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)


def test_checks_in_several_threads():
    pairs = [pair() for _ in range(3)]
    pairs[1][1].layers[-1].rate = 0.4
    before = everything(*pairs[0])
    with ThreadPoolExecutor(3) as pool:
        reports = pool.map(lambda two: check(*two, FRAMES, training=True, examples=0), pairs)
    assert [report.verdict for report in reports] == ["equal", "different", "equal"]
    assert everything(*pairs[0]) == before


def test_another_threads_models_run_as_they_always_do():
    other, compiled_runs = in_keras(), []
    traced = tf.function(lambda: tf.constant(tf.executing_eagerly()), autograph=False)

    def backend(graph, example):
        return lambda *given: compiled_runs.append(1) or graph(*given)

    compiled = torch.compile(lambda x: x + 1, backend=backend, fullgraph=True)

    def observed():
        compiled_runs.clear()
        compiled(torch.ones(2))
        modes = torch.ones(1).dtype, torch.backends.mha.get_fastpath_enabled(), bool(traced())
        return other(X).numpy().tobytes(), modes, len(compiled_runs)

    def watched(x):
        thread = threading.Thread(target=lambda: seen.append(observed()))
        thread.start()
        thread.join()
        return torch.tanh(x)

    usual, seen = observed(), []
    side = side_for(watched, training=True)
    side.run([X], Mode(Upcast()))
    assert seen and set(seen) == {usual} and not side.layers()


def next_draws(port):
    drawn = [random.random(), np.random.rand(), torch.rand(1), tf.random.uniform(())]
    drawn += [keras.random.uniform(()), tf.random.get_global_generator().uniform(())]
    return [*map(float, drawn), port(X, training=True).numpy().tobytes()]


@pytest.mark.parametrize("training", [False, True])
def test_a_seeded_program_draws_the_same_with_a_check_in_it(training):
    def drawing(model):
        def run(x):
            random.random(), np.random.rand(), torch.rand(()), tf.random.uniform(())
            keras.random.uniform(()), tf.random.get_global_generator().uniform(())
            return model(x)

        return run

    def program(is_checked):
        port = in_keras()
        port.layers[-1].seed_generator.state.assign([1, 0])
        transfer(first[0], port, example=FRAMES)
        keras.utils.set_random_seed(1)
        global_state.set_global_attribute("global_seed_generator", None)  # Keras 3.12 keeps it.
        torch.manual_seed(1)
        tf.random.get_global_generator().reset_from_seed(1)
        if is_checked:
            assert check(drawing(first[0]), port, FRAMES, training=training, examples=0)
        return next_draws(port)

    first = pair()
    assert program(is_checked=True) == program(is_checked=False)


def test_inputs_go_to_the_device_of_any_buffer():
    class Table(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("ids", torch.arange(4, device="meta"), persistent=False)

        def forward(self, x):
            return torch.tensor(x.is_meta)

    assert side_for(Table()).run([X])["output"]


def test_inputs_go_to_the_device_that_a_program_was_exported_for():
    program = torch.export.export(
        nn.Linear(4, 2, device="meta"), (torch.ones(3, 4, device="meta"),)
    )
    assert [each.device.type for each in side_for(program)._flat([X])] == ["meta"]
