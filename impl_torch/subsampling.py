"""The front end as a torch module."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from conformer_spec import Spec, refusals
from impl_torch.stage import ConvStage, real_frames
from impl_torch.tuning import Pieces


class ConvSubsampling(nn.Module):
    """Maps (batch, time, features) to (batch, frames, width), and lengths to frame counts.

    With `lengths`, each item gives what it would give alone, and frames past its end are zero.
    """

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.spec = spec
        channels, columns = (1, spec.features) if spec.layout == "image" else (spec.features, 1)
        stages = []
        for stage in spec.stages:
            stages.append(ConvStage(spec, stage, channels, columns))
            channels, columns = stage.out_channels, stages[-1].out_columns
        self.stages: Sequence[ConvStage] = nn.ModuleList(stages)  # type: ignore[assignment]
        self.projection = (
            nn.Linear(channels * columns, spec.projection) if spec.projection else None
        )
        self.min_length = 1
        for built in reversed(stages):
            self.min_length = built.fewest_frames(self.min_length)
        self.pieces = Pieces(stages, self.min_length)

    def forward(
        self, x: Tensor, lengths: Tensor | Sequence[int] | None = None
    ) -> tuple[Tensor, Tensor]:
        if not isinstance(x, Tensor):
            raise TypeError(f"expected a torch tensor, got {type(x).__name__}")
        lengths = None if lengths is None else torch.as_tensor(lengths, device=x.device)
        self._check(x, lengths)
        lengths = None if lengths is None else lengths.long()
        if self.pieces.suit(self, x):
            return self.pieces.run(self._subsample, x, lengths)
        return self._subsample(x, lengths)

    def _subsample(self, x: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor]:
        if lengths is not None:
            # Selected, not multiplied: 0 * NaN is NaN, in the gradients too.
            x = torch.where(real_frames(lengths, x.shape[1])[:, :, None], x, 0)
        x = self.pieces.in_fastest_format(
            x.unsqueeze(3 if self.spec.layout == "image" else 2).permute(0, 3, 1, 2)
        )
        for stage in self.stages:
            x, lengths = stage(x, lengths)
        x = x.permute((0, 2, 1, 3) if self.spec.flatten == "channel" else (0, 2, 3, 1)).flatten(2)
        if self.projection is not None:
            # With a dynamic time axis, Inductor miscompiles one row through a matrix this small.
            if torch.compiler.is_compiling() and x.shape[2] <= 16:
                x = self.projection(nn.functional.pad(x, (0, 0, 0, 1)))[:, :-1]
            else:
                x = self.projection(x)
        x = x.contiguous()
        if lengths is None:
            return x, torch.full(x.shape[:1], x.shape[1], device=x.device)
        return torch.where(real_frames(lengths, x.shape[1])[:, :, None], x, 0), lengths

    def _check(self, x: Tensor, lengths: Tensor | None) -> None:
        if x.ndim != 3 or x.shape[2] != self.spec.features:
            raise ValueError(refusals.wrong_shape(x.shape, self.spec.features))
        if x.shape[0] == 0:
            raise ValueError(refusals.EMPTY_BATCH)
        if x.shape[1] < self.min_length:
            raise ValueError(refusals.too_short(self.min_length))
        if lengths is None:
            return
        integers = not (lengths.is_floating_point() or lengths.dtype == torch.bool)
        if lengths.shape != x.shape[:1] or not integers:
            dtype = str(lengths.dtype).removeprefix("torch.")
            raise ValueError(refusals.wrong_lengths(lengths.shape, dtype))
        # Branching on values would break a compiled graph.
        if not torch.compiler.is_compiling():
            lengths = lengths.long()
            if ((lengths < self.min_length) | (lengths > x.shape[1])).any():
                raise ValueError(refusals.length_out_of_range(self.min_length))
