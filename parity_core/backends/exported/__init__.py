"""Exported models as sides, from a path or from the loaded object.

Each format has its own file, which gives `opened`, the `REMEDY` for a model that fails to open, and
`require_whole`, which raises if such a file is damaged.
"""

import importlib
import os
import sys
import zipfile
from pathlib import Path
from typing import Any

from parity_core.backends.exported.damage import DAMAGED, require_content
from parity_core.errors import NoSuchSignature, summary_of
from parity_core.side import Convention, Side

# A format's module -> the classes of its loaded objects, as (module, name).
_LOADED = {
    "litert": [
        (module, name)
        for module in ("ai_edge_litert.interpreter", "tensorflow.lite.python.interpreter")
        for name in ("Interpreter", "SignatureRunner")
    ],
    "onnx_runtime": [("onnxruntime", "InferenceSession"), ("onnx", "ModelProto")],
    "exported_program": [("torch.export", "ExportedProgram")],
    "saved_model": [
        ("tensorflow.python.saved_model.function_deserialization", "RestoredFunction"),
        ("tensorflow.python.eager.polymorphic_function.concrete_function", "ConcreteFunction"),
    ],
}
_SUFFIXES = {
    ".tflite": "litert",
    ".onnx": "onnx_runtime",
    ".pt2": "exported_program",
    ".keras": "keras_file",
}


def exported_side(model: Any, convention: Convention, training: bool | None) -> Side | None:
    """None for what is no exported model."""
    if isinstance(model, str | os.PathLike):
        model = Path(model).expanduser()
        model = model.parent if model.name.lower() == "saved_model.pb" else model
    if not (name := _format_of_path(model) if isinstance(model, Path) else _format_of(model)):
        return None
    module = importlib.import_module(f"{__name__}.{name}")
    what = model if isinstance(model, Path) else f"this {type(model).__name__}"
    try:
        return module.opened(model, convention, training)
    except NoSuchSignature as error:
        raise ValueError(f"{what} {error}") from None
    except Exception as error:  # Each runtime has its own kinds.
        if isinstance(model, Path):
            module.require_whole(model)
        raise ValueError(f"cannot load {what} ({summary_of(error)}); {module.REMEDY}") from error


def _format_of(model: Any) -> str | None:
    if isinstance(model, bytes) and model[4:8] == b"TFL3":
        return "litert"
    if hasattr(model, "signatures") and hasattr(model, "graph_debug_info"):
        return "saved_model"  # What it loads as has no class to import.
    for name, classes in _LOADED.items():
        if isinstance(model, tuple(getattr(sys.modules.get(m), c, ()) for m, c in classes)):
            return name
    return None


def _format_of_path(path: Path) -> str:
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file in {Path.cwd()}; check the path")
    if (path / "saved_model.pb").is_file():
        return "saved_model"
    if path.is_file():
        require_content(path)
    if name := _SUFFIXES.get(path.suffix.lower()):
        return name
    if path.is_file() and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith("/constants.pkl") for name in archive.namelist()):
                return "torchscript"
    elif path.is_file() and _starts_as_an_archive(path):
        raise ValueError(f"{path} {DAMAGED}")
    raise ValueError(
        f"{path} is not a model that can be run. "
        f"Give a {', '.join(_SUFFIXES)} or TorchScript file, "
        "a SavedModel or a recording; for weights alone, build the model and load them"
    )


def _starts_as_an_archive(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"PK"
