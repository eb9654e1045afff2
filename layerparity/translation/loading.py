"""The port in a translation's folder, by its own `load()`, however the user has edited that."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from layerparity.translation.folder import SOURCE
from parity_core.errors import model_error
from parity_core.undoing import attribute_set, replaced

# The methods by which a port reads its weights: the module, the class and the name.
_READERS = (("keras", "Model", "load_weights"), ("torch.nn", "Module", "load_state_dict"))


def port_in(folder: Path, weights: Path | None = None, with_weights: bool = True) -> Any:
    """With `weights`, it finds that file in place of its own of the same name."""
    source = folder.absolute() / SOURCE
    module = ModuleType("layerparity_port")
    with ExitStack() as undo:
        home = undo.enter_context(_folder_with(weights, source)) if weights else source.parent
        module.__file__ = str(home / SOURCE)
        undo.enter_context(attribute_set(sys, "path", [*sys.path, str(source.parent)]))
        sys.modules[module.__name__] = module  # dataclasses and inspect look it up there.
        try:
            exec(compile(source.read_bytes(), source, "exec"), vars(module))
            for name, kind, method in () if with_weights else _READERS:
                if name in sys.modules:
                    owner = getattr(sys.modules[name], kind)
                    undo.enter_context(replaced(owner, method, lambda original: _read_nothing))
            return module.load()
        except Exception as error:  # Users' code has its own kinds.
            raise ValueError(
                f"load() in {source} fails with {model_error(error)}; mend it. If you have renamed "
                "a layer, layerparity refresh writes the original's weights under the new name"
            ) from error


def _read_nothing(*arguments: Any, **keywords: Any) -> None:
    return None


@contextmanager
def _folder_with(weights: Path, source: Path) -> Iterator[Path]:
    """And with the other files that the source names, such as its tables."""
    text = source.read_bytes()
    with tempfile.TemporaryDirectory(dir=weights.parent.parent) as name:
        for each in source.parent.iterdir():
            if each.is_file() and each.name != weights.name and each.name.encode() in text:
                shutil.copy(each, name)
        shutil.copy(weights, name)
        yield Path(name)
