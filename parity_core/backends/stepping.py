"""Running a stream: cut the inputs, call the step on each chunk, and join what it gives.

It is done in the side's own tensors, so that gradients and traces pass through a whole stream as
through any model. Each chunk and each piece of output is a copy, since a step may write into its
chunk, or return a buffer that it fills again in the next call.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from parity_core import nesting
from parity_core.arguments import mapped
from parity_core.backends import loaded
from parity_core.errors import ModelError, model_error
from parity_core.streams import Chunking, Stream

Leaves = dict[nesting.Path, Any]
# (the inputs of one chunk, the state) -> (its outputs, the next state)
Step = Callable[[list[Any], Any], tuple[Leaves, Any]]


def streamed(chunking: Chunking, inputs: Sequence[Any], state: Any, step: Step) -> Leaves:
    stream, shapes = chunking.stream, [tuple(each.shape) for each in inputs]
    axes, sizes = chunking.cut_axes(shapes), chunking.sizes_now(chunking.length(shapes))
    inputs = [
        _with_silence(x, axes[i], stream.silent_frames) if i in axes else x
        for i, x in enumerate(inputs)
    ]
    pieces = _Pieces(chunking.joined_axis(shapes))
    start = 0
    for number, size in enumerate(sizes, 1):
        span = slice(start, start + size + stream.lookahead)
        chunk = [_copy_of(_cut(x, axes[i], span)) if i in axes else x for i, x in enumerate(inputs)]
        try:
            outputs, state = step(chunk, state)
            pieces.add(outputs)
        except ModelError as error:
            raise type(error)(f"in chunk {number} of {len(sizes)}, {error}") from error
        start += size
    if callable(stream.flush):
        pieces.add_by_order(_called(stream.flush, state))
    chunking.frames = pieces.frames
    return pieces.joined(stream.delay)


def first_state(stream: Stream, batch_size: int, convert: Callable[[Any], Any]) -> Any:
    """A fresh one. `convert` makes any tensor or array in it one that the step takes."""
    if callable(stream.state):
        state = _called(stream.state, batch_size)
    else:
        state = _called(mapped, _independent, stream.state)
    return mapped(lambda item: convert(item) if loaded.is_tensor(item) else item, state)


class _Pieces:
    """The outputs of each chunk so far. A step may give none, while it waits for more input."""

    def __init__(self, axis: int) -> None:
        self._axis, self._count = axis, 0
        self._pieces: dict[nesting.Path, list[Any]] = {}
        self.frames: dict[nesting.Path, list[int]] = {}

    def add(self, outputs: Mapping[nesting.Path, Any]) -> None:
        for path, piece in outputs.items():
            if not (loaded.is_tensor(piece) and -len(piece.shape) <= self._axis < len(piece.shape)):
                raise ModelError(
                    f"the step's {nesting.name_of(path)} has no axis {self._axis} to be joined "
                    "along; return only frames as the output, or set output_axis"
                )
            self._pieces.setdefault(path, []).append(_copy_of(piece))
            self.frames.setdefault(path, [0] * self._count).append(piece.shape[self._axis])
        for path in self.frames.keys() - outputs.keys():
            self.frames[path].append(0)
        self._count += 1

    def add_by_order(self, outputs: Any) -> None:
        """A file names its outputs, which a function of the user's need not know."""
        found = dict(nesting.leaves(outputs))
        if len(found) == len(self._pieces) and found.keys() != self._pieces.keys():
            found = dict(zip(self._pieces, found.values(), strict=True))
        self.add(found)

    def joined(self, delay: int) -> Leaves:
        found = {}
        for path, pieces in self._pieces.items():
            # An empty piece may have any other sizes, and any type.
            pieces = [piece for piece in pieces if piece.shape[self._axis]] or pieces[:1]
            try:
                whole = _joined(pieces, self._axis)
            except Exception as error:  # Each framework has its own kinds.
                shapes = list(dict.fromkeys(tuple(piece.shape) for piece in pieces))
                raise ModelError(
                    f"the step gives outputs of the shapes {shapes[:3]}, which cannot be joined "
                    f"along axis {self._axis}; set output_axis"
                ) from error
            found[path] = _cut(whole, self._axis, slice(delay, None)) if delay else whole
        return found


def _called(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:  # It runs the user's code.
        raise model_error(error) from error


def _independent(item: Any) -> Any:
    return _copy_of(item) if loaded.is_tensor(item) else copy.deepcopy(item)


def _copy_of(tensor: Any) -> Any:
    framework = loaded.framework_of_tensor(tensor)
    return framework.copied(tensor) if framework else np.array(tensor, order="C")


def _cut(tensor: Any, axis: int, span: slice) -> Any:
    return tensor[(*[slice(None)] * (axis % len(tensor.shape)), span)]


def _joined(tensors: Sequence[Any], axis: int) -> Any:
    framework = loaded.framework_of_tensor(tensors[0])
    return framework.joined(tensors, axis) if framework else np.concatenate(tensors, axis)


def _with_silence(tensor: Any, axis: int, frames: int) -> Any:
    if not frames:
        return tensor
    shape = [frames if each == axis else size for each, size in enumerate(tensor.shape)]
    zeros = np.zeros(shape, loaded.to_numpy(_cut(tensor, axis, slice(0))).dtype)
    framework = loaded.framework_of_tensor(tensor)
    return _joined([tensor, framework.to_tensor(zeros, tensor) if framework else zeros], axis)
