"""`translate`: write a translation, check what was written, and only then give it its name."""

import inspect
import runpy
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch

from layerparity.recording.file import record
from layerparity.report import Report
from layerparity.search.planning import DEFAULT_EXAMPLES
from layerparity.translation.draft import Draft, refusal
from layerparity.translation.folder import (
    ABOUT_THE_TEST,
    RECORDING,
    SOURCE,
    TEST,
    WEIGHTS,
    require_apart,
    written_if_equal,
)
from layerparity.translation.verifying import verified
from layerparity.translation.writers.keras import formatted
from parity_core.backends.exported.keras_file import archive_of
from parity_core.backends.generators import generators_kept
from parity_core.backends.loaded import foreign_keras_backend, wrong_backend
from parity_core.backends.pytorch import FRAMEWORK
from parity_core.backends.pytorch.signatures import name_of
from parity_core.inputs import Input, Lengths
from parity_core.space import Space
from parity_core.undoing import attribute_set, exclusive, undone_by
from weight_transfer.staging import write_errors_named

TEST_SOURCE = f'''"""{ABOUT_THE_TEST}"""

import runpy
from pathlib import Path

from layerparity import assert_parity

HERE = Path(__file__).parent


def test_the_port_matches_the_original():
    model = runpy.run_path(str(HERE / "model.py"))["load"]()
    assert_parity(HERE / "{RECORDING}", model)
'''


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

    >>> import torch
    >>> from layerparity import Input, translate
    >>> module = torch.nn.Sequential(torch.nn.Linear(4, 2), torch.nn.Tanh())
    >>> report = translate(module, Input(batch=(1, 3), width=4), to="port")  # doctest: +ELLIPSIS
    EQUAL in ...
    >>> "layers.Dense(" in open("port/model.py").read()
    True
    """
    folder = Path(to).expanduser().absolute()
    options: dict[str, Any] = {
        "rules": rules,
        "samples": samples,
        "examples": examples,
        "seed": seed,
    }
    return written_if_equal(
        folder, force, partial(write_checked, module, inputs, folder, **options)
    )


@exclusive
def write_checked(
    module: Any,
    inputs: Sequence[Any],
    folder: Path,
    draft_folder: Path,
    rules: Mapping[Any, Callable[..., str]] | None = None,
    samples: Sequence[Any] = (),
    examples: int = DEFAULT_EXAMPLES,
    seed: int = 0,
) -> Report:
    """Write the files that are meant for `folder` into `draft_folder`, and check them there."""
    _require_translatable(module, inputs)
    require_apart(folder, _sources_of(module))
    inputs = tuple(map(_as_the_original_takes_it, inputs))
    named = {
        key if isinstance(key, str) else name_of(key)[0]: rule
        for key, rule in (rules or {}).items()
    }
    options: dict[str, Any] = {"examples": examples, "seed": seed}
    with _in_inference(module), _without_warnings(), generators_kept(), write_errors_named(folder):
        draft = Draft(module, Space(inputs), named)
        (draft_folder / SOURCE).write_text(formatted(draft.source), encoding="utf-8")
        with zipfile.ZipFile(archive_of(draft.model)) as archive:
            archive.extract(WEIGHTS, draft_folder)
        port = runpy.run_path(str(draft_folder / SOURCE))["load"]()
        report = verified(draft, module, port, inputs, [*samples], options)
        if report.ok:
            record(module, *inputs, to=draft_folder / RECORDING, samples=samples, **options)
            (draft_folder / TEST).write_text(TEST_SOURCE, encoding="utf-8")
    print(report, flush=True)
    if report.verdict == "different" and draft.program.suspects:
        raise refusal(draft.program.suspects)
    return report


def _require_translatable(module: Any, inputs: Sequence[Any]) -> None:
    if not isinstance(module, torch.nn.Module) or FRAMEWORK.is_opaque(module):
        raise TypeError(f"expected a torch module with Python source, got {type(module).__name__}")
    if not inputs:
        raise ValueError("there is nothing to run; pass an Input for each argument of the module")
    if foreign_keras_backend():
        raise wrong_backend()
    if any(p.is_floating_point() and p.dtype != torch.float32 for p in module.parameters()):
        raise ValueError("only float32 models are translated; call .float() on it first")


def _sources_of(module: Any) -> Iterator[Path]:
    """The files of its classes, and of the code that has called us."""
    yield from (Path(frame.filename) for frame in inspect.stack(0))
    for each in {base for part in module.modules() for base in type(part).__mro__}:
        with suppress(TypeError, OSError):  # It is built in, or was typed at a prompt.
            yield Path(inspect.getfile(each))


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


@contextmanager
def _without_warnings() -> Iterator[None]:
    with undone_by(setattr, warnings, "filters", warnings.filters):
        warnings.filters = list(warnings.filters)
        warnings.simplefilter("ignore")
        yield
