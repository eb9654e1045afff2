"""Packed sequences as padded ones with their lengths, which Keras takes as a mask."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import rnn

_PACK, _UNPACK = rnn.pack_padded_sequence, rnn.pad_packed_sequence


@dataclass(frozen=True)
class Packed:
    """`padded` is (batch, time, features)."""

    padded: Tensor
    lengths: Tensor

    def through(self, layer: Any, *args: Any, **kwargs: Any) -> tuple["Packed", Any]:
        """What a recurrent layer gives for it."""
        packed = _PACK(self.padded, self.lengths.cpu(), batch_first=True, enforce_sorted=False)
        outputs, states = layer(packed, *args, **kwargs)
        padded = _UNPACK(outputs, batch_first=True, total_length=self.padded.shape[1])[0]
        return replace(self, padded=padded), states


def _packed(
    input: Tensor, lengths: Tensor, batch_first: bool = False, enforce_sorted: bool = True
) -> Packed:
    return Packed(input if batch_first else input.transpose(0, 1), torch.as_tensor(lengths))


def _unpacked(
    sequence: Packed,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    padded, lengths = sequence.padded, sequence.lengths
    time = lengths.max().item() if total_length is None else total_length
    padded = padded[:, :time]
    if padding_value:
        is_padding = torch.arange(time, device=lengths.device) >= lengths[:, None]
        padded = padded.masked_fill(is_padding[:, :, None], padding_value)
    return padded if batch_first else padded.transpose(0, 1), lengths


def stand_ins(names: dict[str, Any]) -> dict[str, Any]:
    """For a file with these global names."""
    found = ((_PACK, _packed), (_UNPACK, _unpacked))
    return {name: new for name, value in names.items() for old, new in found if value is old}
