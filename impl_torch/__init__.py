"""The PyTorch twin."""

from impl_torch.subsampling import ConvSubsampling

__all__ = ["ConvSubsampling"]
