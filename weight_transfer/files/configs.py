"""Settings files: parsing them inertly, and finding those that lie beside the weights."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from weight_transfer.errors import CheckpointError
from weight_transfer.files.checkpoint import SETTINGS_LIMIT, brief, require_within

JSON_CONFIG, NEMO_CONFIG, NEMO_WEIGHTS = "config.json", "model_config.yaml", "model_weights.ckpt"
SIDECARS = ("config.yaml", "config.yml", "train.yaml", "hyperparams.yaml")


def config_beside(weights: Path) -> Any:
    """One that is there must be readable: without it, the weights could pass for another model."""
    names = (JSON_CONFIG, NEMO_CONFIG)
    for name in reversed(names) if weights.name == NEMO_WEIGHTS else names:
        path = weights.with_name(name)
        if path.is_file():
            return _read(path)
        if path.is_symlink():
            raise CheckpointError(f"{name} is a link to a missing file; restore or remove it")
    return None


def sidecars_beside(weights: Path) -> dict[str, Any]:
    """These names are common, so a file that cannot be parsed may be any program's."""
    sidecars = {}
    for path in map(weights.with_name, SIDECARS):
        with suppress(CheckpointError, OSError):
            if path.is_file():
                sidecars[path.name] = _read(path)
    return sidecars


def parse_config(name: str, size: int, read: Callable[[], bytes]) -> Any:
    require_within(size, SETTINGS_LIMIT, name)
    text = read()
    try:
        return json.loads(text) if name.endswith(".json") else _parse_yaml(text)
    except Exception as error:
        raise CheckpointError(f"{name} cannot be parsed ({brief(error)}); mend it") from error


def _read(path: Path) -> Any:
    return parse_config(path.name, path.stat().st_size, path.read_bytes)


def _parse_yaml(text: bytes) -> Any:
    import yaml

    class Loader(yaml.SafeLoader):
        """Keeps what it has no type for, such as a Python object, as a dict with its tag."""

    def tagged(loader: Loader, node: Any) -> dict[Any, Any]:
        if isinstance(node, yaml.MappingNode):
            return {**loader.construct_mapping(node), "!tag": node.tag}
        content = loader.construct_sequence(node) if node.id == "sequence" else node.value
        return {"!tag": node.tag, "!value": content}

    Loader.add_constructor(None, tagged)
    # YAML gives a bare = a type of its own, but in a vocabulary it is a label like the others.
    Loader.add_constructor("tag:yaml.org,2002:value", lambda loader, node: node.value)
    return yaml.load(text, Loader)
