"""Pairs of models with a known answer: correct ports, and ports with exactly one fault."""

from . import attention, convolution, dense, images, lengths, normalization, recurrent
from .entry import Entry

__all__ = ["ENTRIES", "Entry"]

ENTRIES = [
    entry
    for module in (attention, convolution, dense, images, lengths, normalization, recurrent)
    for entry in module.ENTRIES
]
