"""Speed and memory, and nothing that changes a result.

Most of a plain forward pass goes to moving the first stage's huge output through main memory.
The twin therefore works through pieces that stay in the cache.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.jit import is_tracing  # type: ignore[attr-defined]

from impl_torch.stage import ConvStage

Subsample = Callable[[Tensor, Tensor | None], tuple[Tensor, Tensor]]

# Values in the largest intermediate of one piece. A GPU wants more work per kernel launch.
PIECE_VALUES = 4_000_000
GPU_PIECE_FACTOR = 32
# An input below this share of a piece is short.
SHORT_SHARE = 0.15


class Pieces:
    def __init__(self, stages: Sequence[ConvStage], min_length: int) -> None:
        self.stages, self.min_length, self.factor = tuple(stages), min_length, 1
        # How far one output frame reads, in input frames: back into padding, and forward.
        back, self.reach, per_frame = 0, 1, 1.0
        for built in stages:
            stage = built.stage
            back += self.factor * (
                stage.kernel // 2 if stage.padding == "same" else stage.padding[0]
            )
            self.reach += self.factor * (stage.kernel - 1)
            self.factor *= stage.stride
            per_frame = max(per_frame, stage.channels * built.out_columns / self.factor)
        self.lead_in = math.ceil(back / self.factor)
        # Input frames in a piece. The floor keeps the overlap between pieces a small share.
        self.time = max(int(PIECE_VALUES / per_frame), 16 * self.reach)

    def in_fastest_format(self, x: Tensor) -> Tensor:
        """Takes a channels-last tensor. On a CPU that is faster forward, but slower backward, and
        on a short input slower by the reordering of the kernels."""
        plain = torch.is_grad_enabled() or is_tracing()  # A trace is checked in both grad modes.
        if not (plain or torch.compiler.is_compiling()):
            plain = x.shape[0] * x.shape[2] < self.time * SHORT_SHARE
        return x.clone(memory_format=torch.contiguous_format) if plain else x

    def suit(self, module: nn.Module, x: Tensor) -> bool:
        """Not where a loop would be unrolled, or where batch norm needs every frame at once."""
        if torch.compiler.is_compiling() or is_tracing():
            return False
        return x.shape[0] * x.shape[1] > self._budget(x) and not any(
            isinstance(part, nn.BatchNorm2d) and part.training for part in module.modules()
        )

    def run(self, subsample: Subsample, x: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor]:
        batch, time, _ = x.shape
        full = torch.full((batch,), time, device=x.device)
        counts, group = self._frames(full if lengths is None else lengths), self._budget(x) // time
        if torch.is_grad_enabled():
            # Writing into one buffer would make the backward pass copy all of it for each piece.
            return torch.cat(list(self._groups(subsample, x, lengths, group or 1))), counts
        out = x.new_empty(0)
        for item, first, piece in self._pieces(subsample, x, lengths, group):
            if not out.numel():  # Under autocast, only a result tells the dtype.
                out = piece.new_empty(batch, self._frames(time), piece.shape[2])
            out[item : item + len(piece), first : first + piece.shape[1]] = piece
        for item, count in enumerate(counts.tolist() if lengths is not None else ()):
            out[item, count:] = 0
        return out, counts

    def _groups(
        self, subsample: Subsample, x: Tensor, lengths: Tensor | None, group: int
    ) -> Iterator[Tensor]:
        for index, items in enumerate(x.split(group)):
            start = index * group
            yield subsample(items, None if lengths is None else lengths[start : start + group])[0]

    def _pieces(
        self, subsample: Subsample, x: Tensor, lengths: Tensor | None, group: int
    ) -> Iterator[tuple[int, int, Tensor]]:
        """(first item, first frame, outputs): several short items, or part of a long one."""
        batch, time, _ = x.shape
        if group > 1:
            for index, piece in enumerate(self._groups(subsample, x, lengths, group)):
                yield index * group, 0, piece
            return
        for item, length in enumerate([time] * batch if lengths is None else lengths.tolist()):
            frames = self._frames(length)
            step = math.ceil(frames / math.ceil(length / self._budget(x)))
            for first in range(0, frames, step):
                start, stop = self._window(first, first + step, length)
                skipped = first - start // self.factor
                piece = subsample(x[item : item + 1, start:stop], None)[0]
                yield item, first, piece[:, skipped : skipped + step]

    def _window(self, first: int, end: int, length: int) -> tuple[int, int]:
        """The input frames for outputs [first, end). Whole factors are cut from either side, so
        that strides line up and SAME pads as it would the whole item."""
        latest = (length - self.min_length) // self.factor
        start = max(min(first - self.lead_in, latest), 0) * self.factor
        needed = max((end - 1) * self.factor + self.reach, start + self.min_length)
        return start, length - max(length - needed, 0) // self.factor * self.factor

    def _budget(self, x: Tensor) -> int:
        return self.time * (1 if x.is_cpu else GPU_PIECE_FACTOR)

    def _frames(self, size: Any) -> Any:
        for stage in self.stages:
            size = stage.frames(size)
        return size
