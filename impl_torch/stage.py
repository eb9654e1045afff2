"""One stage, on (batch, channels, time, columns). There is one column unless it is an image."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from conformer_spec import Spec, Stage
from impl_torch.norms import ChannelsFirstLayerNorm, MaskedBatchNorm

_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": lambda: nn.ReLU(inplace=True),
    "relu6": nn.ReLU6,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "gelu_tanh": lambda: nn.GELU("tanh"),
    "swish": nn.SiLU,
    "hard_swish": nn.Hardswish,
    "mish": nn.Mish,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "glu": lambda: nn.GLU(dim=1),
    "none": nn.Identity,
}


def real_frames(lengths: Tensor, time: int) -> Tensor:
    """A (batch, time) mask."""
    return torch.arange(time, device=lengths.device) < lengths[:, None]


def _pads(stage: Stage, size: Any) -> tuple[Any, Any]:
    """(before, after) for an axis of `size`: an int, or a tensor of lengths."""
    if stage.padding != "same":
        return stage.padding
    total = stage.kernel - 1 - (size - 1) % stage.stride
    if stage.kernel < stage.stride:
        total = (total + abs(total)) // 2  # max(total, 0), for ints and tensors alike
    return total // 2, total - total // 2


def _outputs(stage: Stage, size: Any) -> Any:
    if stage.padding == "same":
        return (size - 1) // stage.stride + 1
    return (size + sum(stage.padding) - stage.kernel) // stage.stride + 1


class ConvStage(nn.Module):
    def __init__(self, spec: Spec, stage: Stage, channels: int, columns: int) -> None:
        super().__init__()
        self.stage, self.layout = stage, spec.layout
        across = stage.along_features
        self.out_columns = _outputs(across, columns) if spec.layout == "image" else 1
        self.column_pads = (0, 0) if spec.layout == "sequence" else _pads(across, columns)
        # torch's convolutions can pad, without a copy, only with zeros and on both sides alike.
        even = stage.padding != "same" and stage.padding[0] == stage.padding[1]
        self.conv_pads = even and stage.pad_mode == "zeros" and across.padding == stage.padding
        stride: Any = (stage.stride, across.stride) if spec.layout == "image" else stage.stride
        self.conv = (nn.Conv1d if spec.layout == "sequence" else nn.Conv2d)(
            channels,
            stage.channels,
            stage.kernel,
            stride,
            padding=stage.padding[0] if self.conv_pads else 0,
            groups=channels if stage.depthwise else 1,
        )
        if spec.init == "orthogonal":
            nn.init.orthogonal_(self.conv.weight)
            nn.init.zeros_(self.conv.get_parameter("bias"))
        self.norm: nn.Module | None = None
        if stage.norm and stage.norm.kind == "batch":
            self.norm = MaskedBatchNorm(stage.channels, stage.norm)
        elif stage.norm:
            leading = [self.out_columns] if stage.norm.kind == "frame" else []
            self.norm = ChannelsFirstLayerNorm([*leading, stage.channels], stage.norm.epsilon)
        self.activation = (
            nn.LeakyReLU(stage.slope, inplace=True)
            if stage.activation == "leaky_relu"
            else _ACTIVATIONS[stage.activation]()
        )
        self.dropout = nn.Dropout(stage.dropout) if stage.dropout else None

    def frames(self, size: Any) -> Any:
        return _outputs(self.stage, size)

    def fewest_frames(self, outputs: int) -> int:
        size = 1 + max(_pads(self.stage, 1)) if self.stage.pad_mode == "reflect" else 1
        while self.frames(size) < outputs:
            size += 1
        return size

    def forward(self, x: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor | None]:
        x = self._pad(x, lengths)
        if self.layout == "sequence":
            x = self.conv(x.squeeze(3)).unsqueeze(3)
        elif self.layout == "row":
            x = self.conv(x.transpose(2, 3)).transpose(2, 3)
        else:
            x = self.conv(x)
        lengths = None if lengths is None else self.frames(lengths)
        if self.norm is not None:
            real = None if lengths is None else real_frames(lengths, x.shape[2])[:, None, :, None]
            x = self.norm(x, real)
        x = self.activation(x)
        return x if self.dropout is None else self.dropout(x), lengths

    def _pad(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        """Give each item the padding that it would get alone."""
        reflect = self.stage.pad_mode == "reflect"
        time_pads = _pads(self.stage, x.shape[2])
        if lengths is not None and (reflect or self.stage.padding == "same"):
            x, time_pads = self._pad_each_item(x, lengths), (0, 0)
        elif lengths is not None and time_pads[1]:
            x = torch.where(real_frames(lengths, x.shape[2])[:, None, :, None], x, 0)
        if self.conv_pads:
            return x
        return functional.pad(
            x, (*self.column_pads, *time_pads), "reflect" if reflect else "constant"
        )

    def _pad_each_item(self, x: Tensor, lengths: Tensor) -> Tensor:
        """Where SAME padding starts, and what a mirror shows, depend on the item's own length."""
        span = (self.frames(x.shape[2]) - 1) * self.stage.stride + self.stage.kernel
        last = lengths[:, None] - 1
        source = torch.arange(span, device=x.device) - _pads(self.stage, lengths[:, None])[0]
        if self.stage.pad_mode == "reflect":
            source = last - (last - source.abs()).abs()
        items = torch.arange(x.shape[0], device=x.device)[:, None]
        picked = x.permute(0, 2, 3, 1)[items, source.clamp(min=0).minimum(last)]
        picked.masked_fill_(((source < 0) | (source > last))[:, :, None, None], 0)
        return picked.permute(0, 3, 1, 2)
