"""A stream whose step is a torch module, a Keras layer or a plain function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from parity_core import nesting
from parity_core.backends import loaded
from parity_core.backends.stepping import Leaves, first_state, streamed
from parity_core.errors import ModelError
from parity_core.operations import Tensors
from parity_core.side import Convention

# Parameters that many layers have, and that are never a state.
_NO_STATES = ("training", "mask", "kwargs")


@dataclass(frozen=True)
class LiveSteps:
    """`parameters` are the step's, by name. `call` runs it on arguments and keywords."""

    convention: Convention
    parameters: Sequence[str]
    call: Callable[[list[Any], dict[str, Any]], Any]

    def run(self, tensors: Tensors, as_own_tensor: Callable[[Any], Any]) -> Leaves:
        chunking = self.convention.chunking
        assert chunking is not None
        batch_size = chunking.batch_size([tuple(tensor.shape) for tensor in tensors])
        state = first_state(chunking.stream, batch_size, as_own_tensor)
        return streamed(chunking, tensors, state, self._step)

    def _step(self, chunk: list[Any], state: Any) -> tuple[Leaves, Any]:
        args, kwargs = self.convention.split(chunk)
        # The keywords of the whole model mean nothing to a plain `step(chunk, state)`.
        if {"kwargs", *kwargs}.isdisjoint(self.parameters):
            args, kwargs = [*args, *kwargs.values()], {}
        free = [x for x in self.parameters[len(args) :] if x not in (*kwargs, *_NO_STATES)]
        if state is None and not free:  # It keeps its state inside.
            output = self.call(args, kwargs)
        elif kwargs and free:
            output, state = _output_and_state(self.call(args, kwargs | {free[0]: state}), state)
        else:
            output, state = _output_and_state(self.call([*args, state], kwargs), state)
        return dict(nesting.leaves(output)), state


def _output_and_state(result: Any, given_state: Any) -> tuple[Any, Any]:
    if isinstance(result, tuple | list) and len(result) > 1:
        output, *rest = result  # A recurrent layer lists its states one by one.
        return output, rest[0] if len(rest) == 1 else rest
    if given_state is None and loaded.is_tensor(result):
        return result, None
    raise ModelError(f"the step returns a {type(result).__name__}; have it return (output, state)")
