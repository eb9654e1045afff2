"""What TensorFlow and Keras keep outside any model, and a run of ours must leave as it was."""

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.ops import stateful_random_ops

from parity_core.backends.tensorflow_keras.libraries import PACKAGES
from parity_core.undoing import attribute_set, undone_by

# What Keras 3 notes of the call in progress. The first holds its `training`.
_OF_A_CALL = (
    "current_call_ctx",
    "autocast_scope",
    "stateless_scope",
    "symbolic_scope",
    "tracking_on",
)


@contextmanager
def call_state_kept() -> Iterator[None]:
    """Keras clears these after a call, but not after one that is interrupted at the wrong moment.
    Every later model of the thread would then run in the mode of that call."""
    with ExitStack() as undo:
        eager = context.context()
        undo.enter_context(undone_by(setattr, eager, "scope_name", eager.scope_name))
        if (notes := _notes_of_keras_3()) is not None:
            for name in _OF_A_CALL:
                undo.enter_context(undone_by(setattr, notes, name, getattr(notes, name, None)))
            scopes = list(getattr(notes, "name_scope_stack", None) or ())
            undo.enter_context(undone_by(setattr, notes, "name_scope_stack", scopes))
        for package in PACKAGES:
            if keras_2 := sys.modules.get(f"{package}.src.engine.base_layer_utils"):
                call = vars(keras_2.call_context())
                undo.enter_context(undone_by(call.update, dict(call)))
        yield


@contextmanager
def without_tf32() -> Iterator[None]:
    """The switch is the whole process's, so it is touched only where it has an effect."""
    if not _has_a_gpu():
        yield
        return
    config = tf.config.experimental
    enable = config.enable_tensor_float_32_execution
    with undone_by(enable, config.tensor_float_32_execution_enabled()):
        enable(False)
        yield


@contextmanager
def generators_kept() -> Iterator[None]:
    with ExitStack() as undo:
        # Each seed that this gives out starts a stream inside TensorFlow, which cannot be wound
        # back. So our runs get other seeds.
        if "_rng" in vars(eager := context.context()):
            undo.enter_context(attribute_set(eager, "_rng", random.Random("layerparity")))
        undo.enter_context(_generator_kept(stateful_random_ops, "global_generator"))
        if (notes := _notes_of_keras_3()) is not None:
            undo.enter_context(_generator_kept(notes, "global_seed_generator"))
        yield


@contextmanager
def _generator_kept(owner: Any, name: str) -> Iterator[None]:
    """One that is made on first use."""
    generator = getattr(owner, name, None)
    if generator is None:
        kept = undone_by(setattr, owner, name, None)
    else:
        kept = undone_by(generator.state.assign, generator.state.numpy())
    with kept:
        yield


def _notes_of_keras_3() -> Any:
    module = sys.modules.get("keras.src.backend.common.global_state")
    return module and module.GLOBAL_STATE_TRACKER


@cache
def _has_a_gpu() -> bool:
    return bool(tf.config.list_physical_devices("GPU"))
