"""Importing what `path/file.py:name` or `package.module:name` names. NumPy is enough."""

import importlib
import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from layerparity.own_inputs import OwnInputs
from layerparity.own_inputs.written import parsed
from layerparity.recording.making import Contents, recorded
from parity_core.arguments import items_in
from parity_core.backends.loaded import framework_of, is_tensor
from parity_core.errors import model_error
from parity_core.inputs import describes_inputs


class TargetError(ValueError):
    """`trace` is a traceback that is safe to print, or empty."""

    trace = ""
    # Whether its line breaks are ours, and not a user's.
    is_a_list = False

    @property
    def lines(self) -> list[str]:
        return str(self).split("\n") if self.is_a_list else [str(self)]


def place_and_name(target: str) -> tuple[str, str]:
    place, _, name = target.rpartition(":")
    if not (place and name.isidentifier()) or place.endswith(":"):
        raise TargetError(
            f"{target} names nothing; write it as path/to/file.py:name or package.module:name"
        )
    is_module = not place.endswith(".py") and all(map(str.isidentifier, place.split(".")))
    if not (is_module or Path(place).is_file()):
        raise TargetError(f"{place}: no such file; check the path")
    return place, name


def value_of(place: str, name: str) -> Any:
    if Path(place).is_file():
        sys.path.append(str(Path.cwd()))
        module = _from_file(Path(place).resolve())
    else:
        sys.path.insert(0, str(Path.cwd()))
        module = _imported(place)
    if not hasattr(module, name):
        raise TargetError(f"{name} is not defined in {place}; check the name")
    value = getattr(module, name)
    return value() if callable(value) and framework_of(value) is None else value


def _imported(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # Something that the module imports.
        raise TargetError(
            f"{name}: no such module; install it, or run this from the folder that holds it"
        ) from None


def _from_file(file: Path) -> ModuleType:
    root = _import_root(file)
    sys.path.insert(0, str(root))
    parts = file.relative_to(root).with_suffix("").parts
    if root != file.parent and file.suffix == ".py" and "." not in "".join(parts):
        # Last, because a package may well have a torch.py or a keras.py.
        sys.path.append(str(file.parent))
        return _imported(".".join(parts).removesuffix(".__init__"))
    sys.path.insert(0, str(file.parent))
    module = ModuleType("__target__" if file.stem in sys.modules else file.stem)
    module.__file__ = str(file)
    sys.modules[module.__name__] = module  # dataclasses and pickle look it up there.
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module


def _import_root(file: Path) -> Path:
    """The folder from which `python -m` would run the file."""
    # A package needs no __init__.py, so the file's relative imports count as well.
    dots = re.findall(rb"^\s*from +(\.+)[\w. ]*\bimport\b", file.read_bytes(), re.MULTILINE)
    root = file.parents[min(max(map(len, dots), default=0), len(file.parents) - 1)]
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    return root


def without_options(items: Sequence[Any]) -> tuple[Sequence[Any], dict[str, Any]]:
    """A dict at the end holds options, unless it holds inputs."""
    if items and isinstance(items[-1], dict) and not describes_inputs(items[-1]):
        return items[:-1], items[-1]
    return items, {}


def model_and_inputs(target: str, value: Any) -> tuple[Any, list[Any], dict[str, Any]]:
    """And the options, from a dict at its end. Of a pair, the model is the reference."""
    if not isinstance(value, tuple | list):
        value = [value]
    if not value or not _may_be_a_model(value[0]):
        raise TargetError(f"{target} must be (model, Input(...)), or a function that returns that")
    (model, *inputs), options = without_options(value)
    is_pair = inputs and not (
        describes_inputs(inputs[0]) or all(map(is_tensor, items_in(inputs[0])))
    )
    return model, inputs[1:] if is_pair else inputs, options


def _may_be_a_model(value: Any) -> bool:
    return not (value is None or isinstance(value, int | float | dict) or describes_inputs(value))


def of_the_cases(options: dict[str, Any]) -> dict[str, Any]:
    """One target serves several commands, and these are the options that all of them take."""
    return {name: x for name, x in options.items() if name in ("samples", "examples", "seed")}


def with_changes(inputs: Sequence[Any], changes: Sequence[str]) -> Sequence[Any]:
    """`changes` are what --input gave."""
    if not changes:
        return inputs
    if inputs:
        raise ValueError("--input changes a model's own inputs; change yours in your file instead")
    return [OwnInputs(parsed(changes))]


def recording_of(
    target: str, given: dict[str, Any], changes: Sequence[str], value: Any
) -> Contents:
    model, inputs, options = model_and_inputs(target, value)
    return recorded(model, *with_changes(inputs, changes), **of_the_cases(options | given))


def record_here(target: str, options: str, folder: str) -> None:
    """What another interpreter runs. The last line of its stderr is the error."""
    sys.argv = [target]
    try:
        given, changes = json.loads(options)
        contents = recording_of(target, given, changes, value_of(*place_and_name(target)))
    except Exception as error:  # Users' code has its own kinds.
        sys.exit(str(error if isinstance(error, TargetError) else model_error(error)))
    np.savez(Path(folder, "arrays.npz"), **contents.arrays)  # type: ignore[arg-type]
    Path(folder, "header.json").write_text(json.dumps(contents.header))
