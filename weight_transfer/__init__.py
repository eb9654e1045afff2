"""Weights between modules, and in and out of checkpoint files. Importing it loads no framework."""

from weight_transfer.errors import CheckpointError, TransferError
from weight_transfer.models import transfer
from weight_transfer.pairing import Pairing
from weight_transfer.reading import FrontEnd, read_front_end
from weight_transfer.twins import get_weights, set_weights

__all__ = [
    "CheckpointError",
    "FrontEnd",
    "Pairing",
    "TransferError",
    "get_weights",
    "read_front_end",
    "set_weights",
    "transfer",
]
