"""TorchScript files. They run as modules that show none of their operations."""

from pathlib import Path

import torch

from parity_core.backends.exported.damage import require_whole_archive
from parity_core.backends.live import LiveSide
from parity_core.side import Convention, Side

REMEDY = "save it again with torch.jit.save"
require_whole = require_whole_archive


def opened(path: Path, convention: Convention, training: bool | None) -> Side:
    return LiveSide(torch.jit.load(path, map_location="cpu").eval(), convention, training)
