"""From what the user gives to sides and the space of their inputs.

A model may be given by a path or a hub name, its inputs may be left to the model itself, and
samples may lie in files. `check`, `record`, `translate` and `refresh` all resolve those here.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from layerparity import hub
from layerparity.own_inputs import OwnInputs, Untold, inputs_of
from layerparity.own_inputs.merging import merged
from layerparity.own_inputs.samples import files_among, samples_in
from layerparity.own_inputs.written import written
from parity_core.backends import side_for, transformers_models
from parity_core.backends.exported.side import ExportedSide
from parity_core.errors import ModelError
from parity_core.side import Convention, Side
from parity_core.space import Space
from parity_core.streams import Stream
from parity_core.undoing import undone_by


@dataclass
class Opened:
    sides: list[Side]
    inputs: Sequence[Any]
    samples: Sequence[Any]
    space: Space
    # Those that were taken from the models, each as NAME=DESCRIPTION.
    own_inputs: list[str] = field(default_factory=list)


def opened(
    undo: ExitStack,
    models: Sequence[Any],
    inputs: Sequence[Any],
    samples: Any = (),
    training: bool = False,
    signature: str | None = None,
) -> Opened:
    """Of a reference, or of a reference and a port. The sides stay open until `undo` ends."""
    files = files_among(samples)
    own = _own_inputs_among(inputs, has_arrays=not files and len(samples) > 0)
    if own is None:
        space = Space(inputs, samples=() if files else samples)
        conventions: Sequence[Convention] = space.conventions()
    else:
        conventions = [Convention() for _ in models]
    sides = [
        opened_side(undo, model, replace(convention, signature=signature), training)
        for model, convention in zip(models, conventions, strict=False)
    ]
    described = []
    if own is None:
        names = _names_of(sides[0], len(space.inputs)) if files else []
    else:
        names, inputs = _taken_from(sides, own, has_samples=bool(files))
        described = [f"{name}={written(x)}" for name, x in zip(names, inputs, strict=False)]
        space = Space(inputs)
        for side, convention in zip(sides, space.conventions(), strict=False):
            side.convention = replace(convention, signature=signature)
    if any(isinstance(side, ExportedSide) for side in sides):  # A port must return every output.
        for model, side in zip(models, sides, strict=True):
            is_of_transformers = transformers_models.is_one(getattr(side, "model", None))
            side.has_optional_outputs = hub.is_on_the_hub(model) or (
                is_of_transformers and bool(own)
            )
    if files:
        samples = [space.nested(each) for each in samples_in(files, names, space.inputs)]
        _require_runnable(sides[0], space, samples)
    return Opened(sides, inputs, samples, space, described)


def opened_side(undo: ExitStack, model: Any, convention: Convention, training: bool) -> Side:
    file = model.step if isinstance(model, Stream) else model
    if isinstance(file, str | Path) and Path(file).suffix.lower() == ".keras":
        import impl_tf  # noqa: F401  Registers our own layer with Keras.
    side = side_for(hub.resolved(model), convention, training or None)
    undo.enter_context(undone_by(side.close))
    return side


def _own_inputs_among(inputs: Sequence[Any], has_arrays: bool) -> OwnInputs | None:
    """None if the user has said what to run."""
    if inputs:
        return inputs[0] if isinstance(inputs[0], OwnInputs) else None
    return None if has_arrays else OwnInputs()


def _taken_from(
    sides: Sequence[Side], own: OwnInputs, has_samples: bool
) -> tuple[list[str], list[Any]]:
    """The inputs' names, and the inputs. Where the models do not tell, samples alone will do."""
    if any(side.convention.chunking for side in sides):
        raise ValueError("a Stream does not say what it takes; pass an Input for each argument")
    try:
        inputs = inputs_of(sides, own.changes)
    except Untold:
        if not has_samples or own.changes:
            raise
        return [each.name for each in merged(sides)], []
    return list(inputs), list(inputs.values())


def _require_runnable(reference: Side, space: Space, samples: Sequence[Any]) -> None:
    """A case on which both sides raise is excused, so a wrong file of samples would pass unseen."""
    for index, sample in enumerate(() if reference.convention.chunking else samples):
        case = space.sample_case(index, sample)
        space.introduce([reference], case)
        try:
            reference.run(arrays := space.arrays(case))
        except ModelError as error:
            shapes = ", ".join(str(array.shape) for array in arrays)
            raise ValueError(
                f"{reference.usage()} raises on your samples of the shapes {shapes} ({error}); "
                "save inputs that it takes"
            ) from None


def _names_of(side: Side, count: int) -> list[str]:
    declared = [each.name for each in side.declared_inputs()]
    names = side.convention.names(count, declared or side.input_names())
    return [names.get(index, "") for index in range(count)]
