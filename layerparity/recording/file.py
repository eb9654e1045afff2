"""A recording on disk: a safetensors file, with all that is no array as JSON in one of them."""

import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from layerparity.recording.making import SIZE_LIMIT, Contents, digest_of, recorded
from parity_core.backends.exported.damage import require_content
from weight_transfer.staging import require_writable, staged

# Version 2 has packed inputs, thinned outputs, and what else a translation was checked for.
# Version 3 has inputs that nest, sizes that follow from others, and padding on the left.
FORMAT_VERSION = 3
MARK, HEADER = "layerparity.recording", "header"
HEADER_LIMIT = 200_000_000


def record(model: Any, *inputs: Any, to: str | Path, force: bool = False, **options: Any) -> Path:
    """Store `model`'s answers on the cases of a check, so that the file can stand in for it.

    `options` are `samples`, `examples` and `seed`, as for `check`. An earlier recording is
    replaced, and any other file only with `force`.

    >>> import numpy as np
    >>> from layerparity import Input, check, record
    >>> path = record(np.square, Input(time=(2, 9)), to="square.safetensors")
    >>> check(path, lambda x: x * x).verdict
    'equal'
    """
    path = require_destination(to, force)
    write(recorded(model, *inputs, **options), path)
    return path


def require_destination(to: str | Path, force: bool) -> Path:
    path = Path(to).expanduser()
    if path.suffix.lower() != ".safetensors":
        raise ValueError(f"a recording's name must end in .safetensors, and {path} does not")
    require_writable(path, force=True)
    if path.exists() and not force and _version(path) is None:
        raise ValueError(f"{path} exists and is no recording; choose another name, or pass --force")
    return path


def write(contents: Contents, path: Path) -> None:
    # One array for each type, since an entry's name costs more than most small arrays do.
    pools: dict[str, list[Any]] = {}
    places = {}
    for name, array in contents.arrays.items():
        pool = pools.setdefault(array.dtype.name, [[], 0])
        places[name] = [array.dtype.name, pool[1], array.size]
        pool[0].append(array)
        pool[1] += array.size
    header = zlib.compress(json.dumps({**contents.header, "places": places}).encode())
    tensors = {name: np.concatenate(pool[0]).view(np.uint8) for name, pool in pools.items()}
    data = save(tensors | {HEADER: np.frombuffer(header, np.uint8)}, {MARK: str(FORMAT_VERSION)})
    with staged(path, force=True) as draft:
        draft.write_bytes(data)


def read(path: Path) -> Contents:
    """It raises whatever damage causes. Each array's name is its checksum."""
    with safe_open(path, "numpy") as file:
        names = file.keys()
        tensors = {name: file.get_tensor(name) for name in names}
    inflater = zlib.decompressobj()
    header = json.loads(inflater.decompress(tensors.pop(HEADER).tobytes(), HEADER_LIMIT))
    pools = {name: pool.view(name) for name, pool in tensors.items()}
    places = header["places"].items()
    arrays = {name: pools[kind][start : start + size] for name, (kind, start, size) in places}
    if sum(array.nbytes for array in arrays.values()) > SIZE_LIMIT or not inflater.eof:
        raise ValueError("its header is not whole")
    if any(digest_of(array) != name for name, array in arrays.items()):
        raise ValueError("an array has changed")
    return Contents(header, arrays)


def require_readable(path: Path) -> None:
    if not path.is_file():
        raise FileNotFoundError(f"{path}: no such file in {Path.cwd()}; check the path")
    if path.stat().st_size > SIZE_LIMIT + HEADER_LIMIT:
        raise ValueError(f"{path} is over a recording's limit of {SIZE_LIMIT // 10**6:,} MB")
    require_content(path)
    if (version := _version(path)) is None:
        raise ValueError(
            f"{path} is damaged, or holds weights and no recording; restore it, or make one with "
            "layerparity record"
        )
    if version not in map(str, range(1, FORMAT_VERSION + 1)):
        raise ValueError(f"{path} has format version {version[:9]!r}; upgrade layerparity")


def _version(path: Path) -> str | None:
    try:
        with safe_open(path, "numpy") as file:
            return (file.metadata() or {}).get(MARK)
    except SafetensorError:
        return None
