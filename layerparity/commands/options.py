"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Model = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="A model's file, a hub name, or FILE.py:NAME for (model, *inputs) or a function that "
        "returns that.",
    ),
]
Inputs = Annotated[
    list[str] | None,
    Option(
        "--input",
        metavar="NAME=INPUT",
        help="Describes one of the model's own inputs anew, in the form that a report prints.",
    ),
]
Samples = Annotated[
    list[Path] | None,
    Option("--samples", metavar="FILE.npz", help="Real inputs to run as well. It may be repeated."),
]


def given_options(**options: Any) -> dict[str, Any]:
    """Those that were typed. They take the place of those in the user's own file."""
    return {name: x for name, x in options.items() if x is not None and x is not False}
