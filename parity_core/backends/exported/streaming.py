"""A stream whose step is an exported file. Its state is among the file's inputs and outputs.

The file takes the inputs of a chunk and then the tensors of the state, unless names or shapes say
otherwise. Its last outputs are the next state, in the order in which it takes that.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from parity_core.arguments import items_in, mapped, outline_of, own_names
from parity_core.arrays import Array, Arrays
from parity_core.backends.exported.inside import FileOperation, Inside
from parity_core.backends.loaded import to_numpy
from parity_core.backends.stepping import Leaves, first_state, streamed
from parity_core.errors import ModelError
from parity_core.specs import TensorSpec, matched
from parity_core.streams import Chunking


class FileSteps:
    """`has_order` says whether the file keeps the order of its outputs."""

    def __init__(self, chunking: Chunking, has_order: bool) -> None:
        self.chunking, self._has_order = chunking, has_order
        # The positions of the state's tensors, in the order in which the file takes them.
        self.state_order: list[int] = []
        # Whether only their order pairs the outputs with the state, in a file that keeps none.
        self.is_doubtful = False
        self._state_specs: list[TensorSpec] = []
        # For each tensor of the state, the output that gives the next. The first step tells.
        self._next: list[Any] | None = None

    def specs(self, given: Sequence[TensorSpec]) -> list[TensorSpec]:
        """Those of one step, from those of the whole inputs."""
        chunking, stream = self.chunking, self.chunking.stream
        smallest = [[low for low, _ in spec.sizes or ()] for spec in given]
        shortest = 1 if chunking.allows_short_last else stream.sizes[0]
        ends = (shortest + stream.lookahead, stream.sizes[-1] + stream.lookahead)
        specs = list(given)
        for position, axis in chunking.cut_axes(smallest).items():
            sizes = list(given[position].sizes or ())
            sizes[axis] = ends
            specs[position] = replace(given[position], sizes=tuple(sizes))
        state = self._first_state(smallest)
        names = own_names(outline_of([state]))
        self._state_specs = [
            TensorSpec.of(names.get(position, ""), np.asarray(tensor))
            for position, tensor in enumerate(items_in(state))
        ]
        return [*specs, *self._state_specs]

    def run(self, inputs: Arrays, call: Callable[[Arrays], Leaves]) -> Leaves:
        """`call` takes the arrays of a chunk, and then those of the state."""

        def step(chunk: list[Array], state: Any) -> tuple[Leaves, Any]:
            outputs = dict(call([*chunk, *map(np.asarray, items_in(state))]))
            following = iter([outputs.pop(path) for path in self._outputs_of_the_state(outputs)])
            return outputs, mapped(lambda tensor: next(following), state)

        return streamed(self.chunking, inputs, self._first_state([x.shape for x in inputs]), step)

    def inside(self, inputs: Arrays, read: Callable[[Arrays], Inside]) -> Inside:
        """All steps as one run, in which moves carry the state and join the outputs."""
        steps: list[Inside] = []

        def call(arrays: Arrays) -> Leaves:
            steps.append(step := _numbered(read(arrays), len(steps)))
            return {path: step.tensors[name] for path, name in step.outputs.items()}

        outputs = self.run(inputs, call)
        operations: list[FileOperation] = []
        given: list[Any] = []
        for before, step in zip([None, *steps], steps, strict=False):
            states = step.inputs[len(inputs) :] if before else ()
            given += step.inputs[: len(step.inputs) - len(states)]
            for path, taken in zip(self._next or (), states, strict=False):
                assert before is not None
                operations.append(
                    FileOperation("", "Identity", True, [before.outputs[path]], [taken])
                )
            operations += step.steps
        for path in outputs:
            pieces = [step.outputs[path] for step in steps]
            operations.append(FileOperation("", "Concat", True, pieces, [path]))
        tensors = {name: x for step in steps for name, x in step.tensors.items()} | outputs
        ranges = {name: ends for step in steps for name, ends in step.ranges.items()}
        return Inside(tensors, operations, given, {path: path for path in outputs}, ranges)

    def _first_state(self, shapes: Sequence[Sequence[int]]) -> Any:
        return first_state(self.chunking.stream, self.chunking.batch_size(shapes), to_numpy)

    def _outputs_of_the_state(self, outputs: Leaves) -> list[Any]:
        if self._next is None:
            count = len(self._state_specs)
            if len(outputs) <= count:
                raise ModelError(
                    f"the file gives {len(outputs)} outputs for a state of {count} tensors; have "
                    "it return its output and then the next state"
                )
            paths = list(outputs)[len(outputs) - count :] if self._has_order else list(outputs)
            own = [TensorSpec.of(str(path[-1]).strip("'"), outputs[path]) for path in paths if path]
            wanted = [self._state_specs[position] for position in self.state_order]
            if self._has_order:  # A cache grows, so its first sizes say nothing.
                wanted = [replace(spec, sizes=None) for spec in wanted]
            places, self.is_doubtful = matched(wanted, own, self._has_order)
            self._next = [paths[places[self.state_order.index(i)]] for i in range(count)]
        return self._next


def _numbered(inside: Inside, number: int) -> Inside:
    """With names for its tensors that no other step has."""

    def named(name: Any) -> Any:
        return f"{name} of step {number + 1}" if number else name

    return Inside(
        {named(name): array for name, array in inside.tensors.items()},
        [
            replace(each, inputs=[*map(named, each.inputs)], outputs=[*map(named, each.outputs)])
            for each in inside.steps
        ],
        [*map(named, inside.inputs)],
        {path: named(name) for path, name in inside.outputs.items()},
        {named(name): ends for name, ends in inside.ranges.items()},
    )
