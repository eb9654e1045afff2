"""A model in a .keras or .h5 file, loaded by the Keras that saved it and with no code from it."""

import importlib
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py

from parity_core.backends.exported.damage import DAMAGED, require_content
from parity_core.errors import summary_of

_REMEDY = "build or load the model in Python, and pass that"
# Keras 2 has no safe mode for .h5 files. These classes of its would run code from one.
_WITH_CODE = ("Lambda", "__lambda__", "TensorFlowOpLayer")
# The parts of Keras 2 that a file may name. Any other could be any function.
_MODULES = (
    "layers",
    "initializers",
    "regularizers",
    "constraints",
    "activations",
    "mixed_precision",
    "src.engine",
    "src.layers",
)
# The functions of TensorFlow that a Keras 2 model may hold as layers: all that only compute.
_FAMILIES = ("__operators__.", "math.", "nn.", "linalg.", "signal.", "image.")
_FUNCTIONS = frozenset(
    """broadcast_to cast clip_by_value compat.v1.gather compat.v1.norm compat.v1.pad compat.v1.shape
    compat.v1.squeeze compat.v1.transpose concat convert_to_tensor einsum expand_dims fill identity
    one_hot ones ones_like range repeat reshape reverse roll sequence_mask slice split stack
    stop_gradient tensordot tile unstack where zeros zeros_like""".split()
)


def model_in(path: Path) -> Any:
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file in {Path.cwd()}; check the path")
    if (path / "saved_model.pb").is_file() or path.name == "saved_model.pb":
        raise ValueError(
            f"{path} is a SavedModel, which has lost its layers, its source and its training; "
            "save the model as a .keras file, or build it in Python and pass that"
        )
    if path.suffix.lower() not in (".keras", ".h5", ".hdf5") or not path.is_file():
        raise ValueError(f"{path} is no .keras or .h5 file; {_REMEDY}")
    require_content(path)
    version, config = _version_and_config(path)
    is_keras_3 = not version.startswith(("1.", "2."))
    if code := next(
        (each for each in _code_in(config) if not is_keras_3 or each in _WITH_CODE), None
    ):
        raise ValueError(
            f"loading {path} could run code from it ({code}); if you trust it, {_REMEDY}"
        )
    try:
        library = importlib.import_module("keras" if is_keras_3 else "tf_keras")
    except ModuleNotFoundError:
        raise ValueError(
            f"{path} is from Keras {version}; pip install tf-keras to load it"
        ) from None
    try:
        return library.models.load_model(str(path), compile=False, safe_mode=True)
    except Exception as error:  # Keras has its own kinds.
        raise ValueError(
            f"cannot load {path} ({summary_of(error)}); import the module that registers its "
            f"layers, or {_REMEDY}"
        ) from error


def _version_and_config(path: Path) -> tuple[str, Any]:
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                version = json.loads(archive.read("metadata.json"))["keras_version"]
                return version, json.loads(archive.read("config.json"))
        with h5py.File(path, "r") as file:
            version, config = file.attrs.get("keras_version"), file.attrs.get("model_config")
        if config is not None:
            return version.decode() if isinstance(version, bytes) else str(version), json.loads(
                config
            )
    except (OSError, KeyError, ValueError, zipfile.BadZipFile):
        raise ValueError(f"{path} {DAMAGED}") from None
    raise ValueError(f"{path} holds weights and no model; {_REMEDY}")


def _code_in(config: Any) -> Iterator[str]:
    if isinstance(config, dict):
        kind, module, inner = config.get("class_name"), config.get("module"), config.get("config")
        if kind in _WITH_CODE:
            yield kind
        elif kind in ("TFOpLambda", "SlicingOpLambda"):
            function = str(inner.get("function") if isinstance(inner, dict) else inner)
            if not (function.startswith(_FAMILIES) or function in _FUNCTIONS):
                yield f"tf.{function}"
        elif isinstance(module, str) and not _is_harmless(module, config):
            yield f"{module}.{kind}"
        config = [each for key, each in config.items() if key != "compile_config"]
    for each in config if isinstance(config, list) else ():
        yield from _code_in(each)


def _is_harmless(module: str, config: dict[str, Any]) -> bool:
    """Keras looks a registered class up by its name, and imports nothing for it."""
    package, _, rest = module.partition(".")
    if package in ("keras", "tf_keras"):
        return config.get("class_name") == "Sequential" or rest.startswith(_MODULES)
    registered = importlib.import_module("tf_keras").saving.get_custom_objects()
    return config.get("registered_name") in registered
