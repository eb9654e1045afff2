"""torch's norms, on (batch, channels, time, columns) with a mask of real frames."""

import torch
from torch import Tensor, nn

from conformer_spec import Norm


class MaskedBatchNorm(nn.BatchNorm2d):
    """Batch norm whose statistics use real frames only, in the spec's variance convention."""

    momentum: float
    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor

    def __init__(self, channels: int, norm: Norm) -> None:
        super().__init__(channels, eps=norm.epsilon, momentum=1 - norm.momentum)
        self.unbiased = norm.unbiased

    def forward(self, x: Tensor, real: Tensor | None = None) -> Tensor:
        if not self.training:
            return super().forward(x)
        # Sums over a whole batch overflow half precision.
        wide = x.to(torch.promote_types(x.dtype, torch.float32))
        share = torch.ones_like(wide[:, :1, :, :1]) if real is None else real.to(wide.dtype)
        count = share.sum() * x.shape[3]
        mean = (wide * share).sum((0, 2, 3)) / count
        centred = wide - mean[:, None, None]
        variance = (centred * share).square().sum((0, 2, 3)) / count
        with torch.no_grad():
            stored = variance * count / (count - 1).clamp(min=1) if self.unbiased else variance
            self.running_mean.lerp_(mean.to(self.running_mean.dtype), self.momentum)
            self.running_var.lerp_(stored.to(self.running_var.dtype), self.momentum)
            self.num_batches_tracked.add_(1)
        gain = self.weight * torch.rsqrt(variance + self.eps)
        return (centred * gain[:, None, None] + self.bias[:, None, None]).to(x.dtype)


class ChannelsFirstLayerNorm(nn.LayerNorm):
    """Layer norm over (channels,) or (columns, channels). Frames do not mix, so none is masked."""

    def forward(self, x: Tensor, real: Tensor | None = None) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
