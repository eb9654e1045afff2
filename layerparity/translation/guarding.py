"""What the test in a translation's folder calls. It needs neither the original nor torch.

Beside its cases, the recording of a translation has under "translation" in its header:

    in_a_graph   the cases that run under tf.function too, by position, or none if it cannot
    training     None, or {"cases", "most_values"} as in the header, with "dropout", the arguments
                 of the hook that held it, and "sizes" and "share", for `learning.changes`
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from layerparity.checking import check
from layerparity.checks.dropout import FixedDropout
from layerparity.checks.outputs import output_gaps
from layerparity.checks.padding import Framing
from layerparity.recording.file import read
from layerparity.recording.making import Contents
from layerparity.recording.reading import RecordedSpace, restored
from layerparity.report import Report
from layerparity.translation.graphs import graph_of
from layerparity.translation.learning import changes
from layerparity.views import github
from parity_core.backends import side_for
from parity_core.backends.generators import generators_kept
from parity_core.backends.recorded import RecordedSide
from parity_core.errors import ModelError, summary_of
from parity_core.gaps import worst
from parity_core.pair import Pair
from parity_core.side import Side
from parity_core.space import Case
from parity_core.undoing import exclusive, undone_by

MOST_LISTED = 5


@exclusive
def assert_translation(recording: str | Path, port: Any) -> Report:
    """`assert_parity` against the recording in a translation's folder, and then all else that
    `translate` has checked: the port under `tf.function`, and in training.

    It gives the report of the first part.
    """
    __tracebackhide__ = True  # So that pytest points at the caller.
    report = check(recording, port)
    if not report.ok:
        github.tell(report)
        raise AssertionError(str(report))
    contents = read(Path(recording).expanduser())
    checked = contents.header.get("translation", {})
    with generators_kept():
        found = [*_in_a_graph(contents, port, checked.get("in_a_graph", []))]
        found += (
            _in_training(contents, port, checked["training"]) if checked.get("training") else []
        )
    if found:
        lines = ["The port is equal in eager inference, but", *found]
        github.tell(Report("different", finding=" ".join(map(str.strip, lines))))
        raise AssertionError("\n".join(lines))
    github.tell(report)
    return report


def _in_a_graph(contents: Contents, port: Any, positions: list[int]) -> Iterator[str]:
    if not positions:
        return
    recorded, space = restored("the recording", contents.header, contents.arrays)
    cases = [space.cases[position] for position in positions]
    try:
        graph = graph_of(port, space, [space.arrays(case) for case in cases])
    except Exception as error:  # TensorFlow has its own kinds.
        yield f"  it cannot be traced by tf.function with unknown sizes: {summary_of(error)}"
        return
    with _beside(recorded, side_for(graph)) as pair:
        if difference := _first_difference(pair, space, cases):
            # A graph cannot show its own noise, so it may still agree with the port, which can.
            eager = side_for(port, space.conventions()[1])
            with _beside(recorded, eager):
                if _first_difference(Pair(eager, pair.port), space, cases):
                    yield f"  under tf.function, {difference}"


def _in_training(contents: Contents, port: Any, stored: dict[str, Any]) -> Iterator[str]:
    recorded, space = restored("the recording", contents.header | stored, contents.arrays)
    with _beside(recorded, side_for(port, space.conventions()[1], training=True)) as pair:
        pair.hooks = [FixedDropout(*arguments) for arguments in stored["dropout"]]
        if difference := _first_difference(pair, space, space.cases):
            yield f"  in training, with each dropout held fixed, {difference}"
            return
        arrays = space.arrays(space.cases[0])
        try:
            changed = changes(pair.port, arrays, pair.mode(), stored["sizes"], stored["share"])
            yield from (f"  in training, {each}" for each in islice(changed, MOST_LISTED))
        except ModelError as error:
            yield f"  it has no gradients: {error}"


@contextmanager
def _beside(recorded: RecordedSide, side: Side) -> Iterator[Pair]:
    with undone_by(side.close):
        recorded.impose_on([side])
        yield Pair(recorded, side)


def _first_difference(pair: Pair, space: RecordedSpace, cases: list[Case]) -> str | None:
    framing = None
    for index, case in enumerate(cases):
        arrays = space.arrays(case)
        try:
            if not index:  # Only a run shows which outputs are no tensors.
                pair.port.run(arrays, pair.mode())
                pair.skip_unreadable()
                framing = Framing(pair, space, arrays) if space.lengths else None
            gap = worst(output_gaps(pair, arrays, framing=framing))
        except ModelError as error:
            return f"it raises at the sizes {case.shape}: {error}"
        if not gap.ok:
            return f"it differs at the sizes {case.shape}: {gap}"
    return None
