"""Recording in another interpreter, which borrows this package's source and nothing else."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import layerparity
from layerparity.commands.loading import TargetError, place_and_name
from layerparity.recording.making import Contents

# Our packages may lie among this interpreter's others, which the other one must not see.
_START = """
import sys
if sys.version_info < (3, 10):
    sys.exit("it is Python %d.%d, and 3.10 or later is needed" % sys.version_info[:2])
from importlib.machinery import PathFinder

class Borrowed:
    root = sys.argv[1]

    @classmethod
    def find_spec(cls, name, path=None, target=None):
        ours = name in ("layerparity", "parity_core")
        return PathFinder.find_spec(name, [cls.root]) if ours else None

sys.meta_path.insert(0, Borrowed)
sys.dont_write_bytecode = True
from layerparity.commands.loading import record_here
record_here(*sys.argv[2:])
"""


def recorded_by(
    python: Path, target: str, options: dict[str, Any], changes: Sequence[str]
) -> Contents:
    place_and_name(target)
    if not (program := shutil.which(python.expanduser())):
        raise TargetError(f"{python} is no program; give an interpreter, such as .venv/bin/python")
    root = str(Path(layerparity.__file__).parent.parent)
    inherited = {n: v for n, v in os.environ.items() if n not in ("PYTHONPATH", "PYTHONHOME")}
    with tempfile.TemporaryDirectory() as folder:
        command = [
            program,
            "-c",
            _START,
            root,
            target,
            json.dumps([options, changes], default=str),
            folder,
        ]
        done = subprocess.run(
            command, stderr=subprocess.PIPE, text=True, errors="replace", env=inherited, check=False
        )
        if (header := Path(folder, "header.json")).exists():
            with np.load(Path(folder, "arrays.npz")) as arrays:
                return Contents(json.loads(header.read_text()), dict(arrays))
    if done.returncode < 0:
        why = f"it was killed by signal {-done.returncode}; run the model there alone to see why"
    else:
        said = done.stderr.strip().splitlines()[-1:] if done.returncode else []
        why = "".join(said)[:600] or f"it exited with status {done.returncode} before it finished"
        if "ModuleNotFoundError" in why:
            why += "; install that module there"
    raise TargetError(f"{python} could not record {target}: {why}")
