"""PyTorch."""

from parity_core.backends.pytorch.framework import PyTorch

FRAMEWORK = PyTorch()
