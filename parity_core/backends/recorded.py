"""A model's stored answers as a side. It knows nothing of any other input."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from parity_core import nesting
from parity_core.arrays import Array, Arrays
from parity_core.errors import ModelError, Unsupported
from parity_core.graph.nodes import Graph
from parity_core.layers import Layer
from parity_core.layers.checksums import Checksum
from parity_core.memory import key_of
from parity_core.noise import KnownNoise
from parity_core.side import PLAIN, Capability, Convention, Mode, Side


@dataclass(frozen=True)
class Answer:
    outputs: dict[nesting.Path, Array]
    noise: Mapping[str, KnownNoise]
    error: str | None = None
    graph: Callable[[], Graph] | None = None


class RecordedSide(Side):
    def __init__(self, name: str, answers: Mapping[bytes, Answer], layers: list[Layer]) -> None:
        super().__init__(Convention())
        self._name, self._answers, self._layers = name, answers, layers
        self.parameter_names: list[str] = []
        # Of the weights of each model that is known to give these answers.
        self.checksums: list[list[Checksum]] = []
        # The most values that it holds of any one output, if it has left some out.
        self.most_values: int | None = None
        if any(answer.graph for answer in answers.values()):
            self.capabilities = frozenset({Capability.TRACE})

    def impose_on(self, sides: Sequence[Side]) -> None:
        """Have them keep of each output what this one holds of it."""
        for side in sides if self.most_values else ():
            if isinstance(side, RecordedSide) and side.most_values != self.most_values:
                raise ValueError("the two recordings hold different parts of their outputs")
            side.convention.most_values = self.most_values

    def usage(self) -> str:
        return f"{self._name}(its own cases)"

    def input_names(self) -> list[str]:
        return self.parameter_names

    def layers(self) -> list[Layer]:
        return self._layers

    def run_raw(self, arrays: Arrays, mode: Mode = PLAIN) -> dict[nesting.Path, Array]:
        answer = self._answer(arrays, mode)
        if answer.error is not None:
            raise ModelError(answer.error)
        return answer.outputs

    def known_noise(self, arrays: Arrays, earlier: Sequence[Arrays]) -> Mapping[str, KnownNoise]:
        answer = self._answers.get(key_of(arrays, earlier))
        return answer.noise if answer else {}

    def trace(self, arrays: Arrays, mode: Mode = PLAIN) -> Graph:
        if not (restore := self._answer(arrays, mode).graph):
            raise Unsupported("it holds the inner values of other cases only")
        graph = restore()
        renamed = self.convention.output_names
        graph.outputs = {renamed.get(name, name): value for name, value in graph.outputs.items()}
        return graph

    def _answer(self, arrays: Arrays, mode: Mode) -> Answer:
        answer = self._answers.get(key_of(arrays, mode.earlier))
        if answer is None or mode.rounding:
            raise Unsupported("it holds no such run")
        return answer
