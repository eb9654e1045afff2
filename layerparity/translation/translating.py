"""`translate`: write a translation, check what was written, and only then give it its name."""

import inspect
import runpy
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import torch

from layerparity.recording.file import record
from layerparity.report import Report
from layerparity.search.planning import DEFAULT_EXAMPLES
from layerparity.translation.draft import Draft, refusal
from layerparity.translation.verifying import verified
from layerparity.translation.writing import WEIGHTS_FILE, formatted
from parity_core.backends.exported.keras_file import archive_of
from parity_core.backends.framework import attribute_set
from parity_core.backends.loaded import foreign_keras_backend, wrong_backend
from parity_core.backends.pytorch import FRAMEWORK
from parity_core.backends.pytorch.signatures import name_of
from parity_core.inputs import Input, Lengths
from parity_core.space import Space
from weight_transfer.staging import require_writable, staged

RECORDING = "golden.safetensors"
TEST = f'''"""The port against a recording of the original. Run it with pytest."""

import runpy
from pathlib import Path

from layerparity import assert_parity

HERE = Path(__file__).parent


def test_the_port_matches_the_original():
    model = runpy.run_path(str(HERE / "model.py"))["load"]()
    assert_parity(HERE / "{RECORDING}", model)
'''


class _NotEqual(Exception):
    """Leaves `staged`, so that the draft is dropped."""


def translate(
    module: Any,
    *inputs: Any,
    to: str | Path,
    force: bool = False,
    rules: Mapping[Any, Callable[..., str]] | None = None,
    samples: Sequence[Any] = (),
    examples: int = DEFAULT_EXAMPLES,
    seed: int = 0,
) -> Report:
    """Write the Keras port of a torch module into the folder `to`, if a check finds it equal.

    The report is printed and returned. `rules` gives Keras code for torch functions that have none.
    What cannot be translated raises `TranslationError`. The other options are those of `check`.
    """
    folder = Path(to).expanduser().absolute()
    _require_translatable(module, inputs, folder, force)
    inputs = tuple(map(_as_the_original_takes_it, inputs))
    named = {
        key if isinstance(key, str) else name_of(key)[0]: rule
        for key, rule in (rules or {}).items()
    }
    options: dict[str, Any] = {"examples": examples, "seed": seed}
    with _in_inference(module), warnings.catch_warnings(action="ignore"):
        draft = Draft(module, Space(inputs), named)
        with suppress(_NotEqual), staged(folder, force, is_folder=True) as path:
            path.mkdir()
            (path / "model.py").write_text(formatted(draft.source), encoding="utf-8")
            with zipfile.ZipFile(archive_of(draft.model)) as archive:
                archive.extract(WEIGHTS_FILE, path)
            port = runpy.run_path(str(path / "model.py"))["load"]()
            report = verified(draft, module, port, inputs, [*samples], options)
            if not report.ok:
                raise _NotEqual
            record(module, *inputs, to=path / RECORDING, samples=samples, **options)
            (path / "test_parity.py").write_text(TEST, encoding="utf-8")
    print(report, flush=True)
    if report.verdict == "different" and draft.program.suspects:
        raise refusal(draft.program.suspects)
    return report


def _require_translatable(module: Any, inputs: Sequence[Any], folder: Path, force: bool) -> None:
    if not isinstance(module, torch.nn.Module) or FRAMEWORK.is_opaque(module):
        raise TypeError(f"expected a torch module with Python source, got {type(module).__name__}")
    if not inputs:
        raise ValueError("there is nothing to run; pass an Input for each argument of the module")
    if foreign_keras_backend():
        raise wrong_backend()
    if any(p.is_floating_point() and p.dtype != torch.float32 for p in module.parameters()):
        raise ValueError("only float32 models are translated; call .float() on it first")
    require_writable(folder, force, is_folder=True)
    files = [Path.cwd(), *(Path(frame.filename) for frame in inspect.stack(0))]
    with suppress(TypeError):
        files.append(Path(inspect.getfile(type(module))))
    if any(file.exists() and file.resolve().is_relative_to(folder.resolve()) for file in files):
        raise ValueError(f"{folder} holds the current folder or the model's source; choose another")


def _as_the_original_takes_it(item: Any) -> Any:
    if isinstance(item, Input):
        item = item.port_order(*item.axes)
    return (
        item.keyword(item.keywords[0], item.keywords[0])
        if isinstance(item, Input | Lengths)
        else item
    )


@contextmanager
def _in_inference(module: Any) -> Iterator[None]:
    with ExitStack() as undo:
        for each in module.modules():
            undo.enter_context(attribute_set(each, "training", False))
        yield
