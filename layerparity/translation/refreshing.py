"""`refresh`: new weights for a translation whose source is now the user's, in either direction.

The port is built by its own `load()`, and filled by `transfer`, which needs no names to agree. Its
weights are written to a draft, read back from there and checked as a new translation's would be.
Only then do the weights and the recording take their places. The source is only ever read.
"""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import count
from os.path import lexists
from pathlib import Path
from typing import Any

from layerparity.recording import file, reading
from layerparity.report import Report
from layerparity.translation.directions import direction_of
from layerparity.translation.folder import (
    RECORDING,
    SOURCE,
    refreshed_if_equal,
    require_another_file,
)
from layerparity.translation.loading import port_in
from layerparity.translation.original import (
    in_inference,
    inputs_for,
    original_in,
    require_translatable,
    without_warnings,
)
from layerparity.translation.saving import require_weights_name, save_weights
from layerparity.translation.verifying import Verification
from layerparity.views.progress import stage_progress
from parity_core.backends import side_for
from parity_core.backends.generators import generators_kept
from parity_core.backends.loaded import framework_of
from parity_core.layers.checksums import Checksum, checksums_of
from parity_core.space import Space
from parity_core.undoing import exclusive, undone_by
from weight_transfer import TransferError, transfer


def refresh(
    model: Any,
    *inputs: Any,
    to: str | Path,
    back: str | Path | None = None,
    force: bool = False,
    samples: Any = (),
    examples: int | None = None,
    seed: int = 0,
) -> Report:
    """Put the original's weights into its translation in the folder `to`, and renew the recording.

    With `back`, the port's weights go the other way, and are written as the original's to that
    path, which is replaced only with `force`. With no inputs, the recorded ones are used. Nothing
    is changed unless the two are then equal, and model.py and `model` never are. The report is
    printed and returned.
    """
    folder = Path(to).expanduser().absolute()
    write = partial(
        write_refreshed, model, inputs, folder, samples=samples, examples=examples, seed=seed
    )
    destination = Path(back).expanduser() if back else None
    require_another_file(destination, model)
    return refreshed_if_equal(folder, destination, force, write)


@exclusive
def write_refreshed(
    model: Any,
    inputs: Sequence[Any],
    folder: Path,
    draft: Path,
    draft_of_the_original: Path | None,
    samples: Any = (),
    examples: int | None = None,
    seed: int = 0,
) -> Report:
    """Write what is meant for `folder` into `draft`. With a draft for the original's weights, they
    are the port's."""
    original, _ = original_in(model)
    require_translatable(original)
    if draft_of_the_original:
        require_weights_name(original, draft_of_the_original.name)
    recorded = _Recorded(folder / RECORDING)
    space, samples, _ = inputs_for(original, inputs or recorded.inputs, samples)
    with ExitStack() as undo:
        for state in (in_inference(original), without_warnings(), generators_kept()):
            undo.enter_context(state)
        stage = undo.enter_context(stage_progress())
        stage("copying the weights")
        notes: list[str] = []
        if draft_of_the_original:
            undo.enter_context(_weights_kept(original))
            _fill(port := port_in(folder), original, space)
        else:
            port, notes = _with_new_weights(original, space, folder, draft, recorded)
        verification = Verification(original, port, space, recorded.outside(space), {}, seed, stage)
        report = verification.report(samples, examples, recorded.trains)
        if report.ok:
            report = replace(report, notes=[*report.notes, *notes])
            file.write(verification.recording, draft / RECORDING)
        if report.ok and draft_of_the_original:
            save_weights(original, draft_of_the_original)
    print(report, flush=True)
    return report


class _Recorded:
    """What the folder's recording says of how the translation was checked."""

    def __init__(self, path: Path) -> None:
        self._side, self._space = reading.opened(path, ())
        self.inputs = self._space.nested(self._space.inputs)
        self.trains = bool(file.read(path).header.get("translation", {}).get("training"))

    def outside(self, space: Space) -> list[Any]:
        """The inputs that take each branch or lie beyond the ranges, if they still fit."""
        if not (space.drawn and space.ranges == self._space.ranges):
            return []
        return [case.sample for case in self._space.cases if case.sample is not None]

    def knows(self, checksums: Sequence[Checksum]) -> bool:
        return any(set(checksums) <= set(known) for known in self._side.checksums)


def _with_new_weights(
    original: Any, space: Space, folder: Path, draft: Path, recorded: _Recorded
) -> tuple[Any, list[str]]:
    """The port as it loads from the draft, and a note if its old weights are kept there too."""
    direction = direction_of(original)
    try:
        port = port_in(folder)
        before = _checksums(port)
    except ValueError:  # An edit may have left the old weights unfit, and they are not needed.
        port, before = port_in(folder, with_weights=False), None
    _fill(original, port, space)
    direction.port.save(port, draft)
    (weights,) = (each.name for each in draft.iterdir())
    notes = []
    is_known = before is not None and (recorded.knows(before) or before == _checksums(port))
    if not is_known and (folder / weights).is_file():
        kept = _name_for_a_copy(folder, weights)
        shutil.copy2(folder / weights, draft / kept)
        why = "no longer load" if before is None else "are not the recorded ones"
        notes.append(f"The port's earlier weights {why}, so they are kept as {kept}.")
    del port
    return port_in(folder, weights=draft / weights), notes


def _fill(source: Any, target: Any, space: Space) -> None:
    """Unverified, since the check that follows says much more of a port that differs."""
    if framework_of(source) is framework_of(target):
        raise ValueError("the model is of the same framework as the port; give the original")
    try:
        transfer(source, target, example=space.nested(space.inputs), verify=False)
    except TransferError as error:
        what_and_where = " ".join(map(str.strip, str(error).splitlines()[:2]))
        raise ValueError(
            f"the weights of the original no longer fit the port's ({what_and_where}); "
            f"if the original has changed, make the same change in {SOURCE}, or translate into a "
            "new folder"
        ) from error


def _checksums(model: Any) -> list[Checksum]:
    return list(checksums_of(side_for(model).weights()).values())


def _name_for_a_copy(folder: Path, name: str) -> str:
    names = (f"before-{number}.{name}" for number in count(1))
    return next(each for each in names if not lexists(folder / each))


@contextmanager
def _weights_kept(model: Any) -> Iterator[None]:
    saved = [(weight, weight.snapshot()) for weight in side_for(model).weights()]

    def put_back() -> None:
        for weight, values in saved:
            weight.write(values)

    with undone_by(put_back):
        yield
