"""`layerparity record`"""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from layerparity.commands.elsewhere import recorded_by
from layerparity.commands.loading import recording_of
from layerparity.commands.options import Inputs, Model, Samples, given_options
from layerparity.commands.screen import Verbose
from layerparity.commands.targets import with_models
from layerparity.recording.making import Contents
from layerparity.views.progress import stage_progress
from layerparity.views.text import printable


def record(
    target: Model,
    out: Annotated[Path, Argument(help="Ends in .safetensors.")],
    python: Annotated[
        Path | None, Option(help="Another interpreter, with the model's framework and NumPy.")
    ] = None,
    examples: Annotated[int | None, Option(min=0, help="Random cases to add.")] = None,
    seed: Annotated[int | None, Option(min=0, help="Draws other values.")] = None,
    changes: Inputs = None,
    samples: Samples = None,
    force: Annotated[
        bool, Option("--force", help="Overwrite a file that is no recording.")
    ] = False,
    verbose: Verbose = False,
) -> int:
    """Store a model's answers, so that a port can be checked without it."""
    from layerparity.recording import file

    path = file.require_destination(out, force)
    given = given_options(examples=examples, seed=seed, samples=samples)
    if python:
        contents = recorded_by(python, target, given, changes or [])
    else:
        contents = with_models(
            [target], partial(_recording_of, target, given, changes or []), verbose
        )
    file.write(contents, path)
    cases = contents.header["cases"]
    print(
        f"Wrote {printable(path)}: {len(cases)} cases, {sum('graph' in case for case in cases)} "
        f"with their inner values, in {path.stat().st_size / 1e6:.2f} MB"
    )
    for each in contents.header["own_inputs"]:
        print(f"  input  {printable(each)}")
    return 0


def _recording_of(target: str, given: dict[str, Any], changes: list[str], value: Any) -> Contents:
    with stage_progress() as stage:
        stage("recording the model")
        return recording_of(target, given, changes, value)
