"""`translate`: write a translation, check what was written, and only then give it its name."""

import gc
import inspect
import runpy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from layerparity.recording import file
from layerparity.report import Report
from layerparity.translation.directions import Direction, direction_of
from layerparity.translation.draft import Draft
from layerparity.translation.folder import (
    ABOUT_THE_TEST,
    RECORDING,
    SOURCE,
    TABLES,
    TEST,
    place_for_a_draft,
    require_apart,
    written_if_equal,
)
from layerparity.translation.losses import other_losses
from layerparity.translation.original import (
    in_inference,
    inputs_for,
    original_in,
    parts_of,
    require_translatable,
    without_warnings,
)
from layerparity.translation.plans import is_large
from layerparity.translation.verifying import Verification
from layerparity.translation.writers.text import formatted
from layerparity.views.progress import stage_progress
from parity_core.backends.generators import generators_kept
from parity_core.memory import release_freed_memory
from parity_core.undoing import exclusive
from weight_transfer.staging import write_errors_named

TEST_SOURCE = f'''"""{ABOUT_THE_TEST}"""

import runpy
import sys
from pathlib import Path

from layerparity import assert_translation

HERE = Path(__file__).parent


def pytest_generate_tests():
    """Give up the module's name, so that pytest can collect other ports' tests too."""
    sys.modules.pop(__name__, None)


def test_the_port_matches_the_original():
    model = runpy.run_path(str(HERE / "model.py"))["load"]()
    assert_translation(HERE / "{RECORDING}", model)
'''
# What a report calls the folder of a draft that is not kept.
DROPPED = "<draft>"


def translate(
    module: Any,
    *inputs: Any,
    to: str | Path,
    force: bool = False,
    training: bool = True,
    keep_draft: bool = False,
    rules: Mapping[Any, Callable[..., str]] | None = None,
    samples: Any = (),
    examples: int | None = None,
    seed: int = 0,
) -> Report:
    """Write a model's port in the other framework into the folder `to`, if it is found equal.

    The model is a torch module or a function that uses some, a Keras model or layer, a hub name,
    or the path of a .keras or .h5 file. With no inputs, they are taken from the model. The report
    is printed and returned. `rules` gives the port's code for functions that have no rule.
    What cannot be translated raises `TranslationError`. With `training=False`, training is not
    checked, and the port raises when it trains. With `keep_draft`, a port that is not equal is kept
    beside `to`, under a name that ends in ".draft". The other options are those of `check`, but a
    large model gets random cases only if `examples` asks for them.

    >>> import torch
    >>> from layerparity import Input, translate
    >>> module = torch.nn.Sequential(torch.nn.Linear(4, 2), torch.nn.Tanh())
    >>> report = translate(module, Input(batch=(1, 3), width=4), to="port")  # doctest: +ELLIPSIS
    EQUAL in ...
    >>> "layers.Dense(" in open("port/model.py").read()
    True
    """
    folder = Path(to).expanduser().absolute()
    kept_at = place_for_a_draft(folder) if keep_draft else None
    options: dict[str, Any] = {
        "training": training,
        "rules": rules,
        "samples": samples,
        "examples": examples,
        "seed": seed,
    }
    write = partial(write_checked, module, inputs, folder, kept_at, **options)
    return written_if_equal(folder, force, write, kept_at)


@exclusive
def write_checked(
    module: Any,
    inputs: Sequence[Any],
    folder: Path,
    kept_at: Path | None,
    draft_folder: Path,
    training: bool = True,
    rules: Mapping[Any, Callable[..., str]] | None = None,
    samples: Any = (),
    examples: int | None = None,
    seed: int = 0,
) -> Report:
    """Write the files that are meant for `folder` into `draft_folder`, and check them there.
    `kept_at` is where they will go if they are not equal."""
    module, files = original_in(module)
    require_translatable(module)
    require_apart(folder, [*files, *_sources_of(module)])
    space, samples, own_inputs = inputs_for(module, inputs, samples)
    with (
        in_inference(module),
        without_warnings(),
        generators_kept(),
        write_errors_named(folder),
        stage_progress() as stage,
    ):
        stage("translating the model")
        draft = Draft(module, space, rules or {}, training=training)
        stage("writing the port and loading it")
        _write(draft, draft_folder)
        outside, held = list(draft.importer.outside), dict(draft.importer.held)
        program, trains = draft.program, draft.importer.trains
        has_losses = program.has_added_loss or program.has_penalties
        refusals = [] if trains else [each for each in program.untrainable if training]
        del draft, program
        if is_large(space, module):
            gc.collect()  # The draft's model holds a copy of the weights, and refers to itself.
            release_freed_memory()
        port = _loaded(draft_folder, direction_of(module), is_held=bool(held) and training)
        verification = Verification(module, port, space, outside, held, seed, stage)
        report = verification.report(samples, examples, trains, refusals)
        if report.ok and has_losses:
            stage("checking the losses")
            of_losses = other_losses(module, port, space, trains, seed)
            report = report if of_losses is None else of_losses
        if report.ok:
            file.write(verification.recording, draft_folder / RECORDING)
            (draft_folder / TEST).write_text(TEST_SOURCE, encoding="utf-8")
    report = replace(report, inputs=own_inputs)
    if not report.ok:
        report = _pointing_to(kept_at, draft_folder, report)
    print(report, flush=True)
    return report


def _write(draft: Draft, folder: Path) -> None:
    (folder / SOURCE).write_text(formatted(draft.source), encoding="utf-8")
    tables: Mapping[str, Any] = draft.tables
    if tables:
        np.savez(folder / TABLES, **tables)
    draft.direction.port.save(draft.model, folder)


def _loaded(folder: Path, direction: Direction, is_held: bool) -> Any:
    """A user may delete the refusal to train, so what is then left must have been checked."""
    load = runpy.run_path(str(folder / SOURCE))["load"]
    if is_held:
        load.__globals__["refuse_training"] = lambda *arguments: None
    with direction.loading():
        return load()


def _pointing_to(kept_at: Path | None, draft_folder: Path, report: Report) -> Report:
    note = (
        f"The draft is kept in {kept_at}. It is not equal to the original."
        if kept_at
        else "To keep the draft and look into it, pass keep_draft=True or --keep-draft."
    )
    report = _renamed(report, str(draft_folder), str(kept_at or DROPPED))
    return replace(report, notes=[*report.notes, note])


def _renamed(value: Any, old: str, new: str) -> Any:
    """In every text within it."""
    if isinstance(value, str):
        return value.replace(old, new)
    if isinstance(value, list):
        return [_renamed(item, old, new) for item in value]
    if is_dataclass(value) and not isinstance(value, type):
        names = [each.name for each in fields(value) if each.init]
        return replace(value, **{n: _renamed(getattr(value, n), old, new) for n in names})
    return value


def _sources_of(module: Any) -> Iterator[Path]:
    """The files of its classes, and of the code that has called us."""
    yield from (Path(frame.filename) for frame in inspect.stack(0))
    for each in {base for part in parts_of(module) for base in type(part).__mro__}:
        with suppress(TypeError, OSError):  # It is built in, or was typed at a prompt.
            yield Path(inspect.getfile(each))
