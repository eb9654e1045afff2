"""A program as text, to look at while working on an importer, a pass or a writer.

    Net(%0: float32[2?, 4])
      %1: float32[2?, 3] = linear(x=%0, kernel=<weight>, bias=<bias>) as dense
      %2: float32[2?, 3] = relu(x=%1)
      return %2

A size with a question mark follows the inputs'.
"""

from collections.abc import Iterator
from typing import Any

from layerparity.translation.ir.program import Program, Scope, Step, Stored, Value, mapped


def printed(program: Program) -> str:
    """Only the steps that the output needs."""
    printer = _Printer(set(program.live_steps()))
    inputs = ", ".join(map(printer.declared, program.root.arguments))
    lines = [f"{program.root.module.class_name}({inputs})", *printer.lines(program.root, "  ")]
    return "\n".join([*lines, f"  return {printer.shown(program.output)}"])


class _Verbatim(str):
    __repr__ = str.__str__


class _Printer:
    def __init__(self, live: set[Step]) -> None:
        self._live, self._numbers = live, dict[Value, int]()

    def lines(self, scope: Scope, indent: str) -> Iterator[str]:
        for item in scope.items:
            if isinstance(item, Scope):
                if inner := list(self.lines(item, indent + "  ")):
                    yield f"{indent}in {'.'.join(item.path)}: {item.module.class_name}"
                    yield from inner
            elif item in self._live:
                yield indent + self._line(item)
                for block in item.blocks:
                    yield from self.lines(block, indent + "  ")
                    yield f"{indent}  give {self.shown(block.results)}"

    def _line(self, step: Step) -> str:
        named = (pair for pair in step.arguments.items() if not isinstance(pair[1], Scope))
        given = ", ".join(f"{name}={self.shown(each)}" for name, each in named)
        line = f"{step.op.name.lower()}({given})"
        if step.outputs:
            line = f"{', '.join(map(self.declared, step.outputs))} = {line}"
        return f"{line} as {'.'.join(step.layer.path)}" if step.layer else line

    def declared(self, value: Value) -> str:
        if value.shape is None:
            return f"{self.shown(value)}: {value.number}{'?' if value.free else ''}"
        sizes = (f"{n}?" if axis in value.free else f"{n}" for axis, n in enumerate(value.shape))
        return f"{self.shown(value)}: {value.dtype}[{', '.join(sizes)}]"

    def shown(self, argument: Any) -> str:
        return repr(mapped(self._leaf, argument))

    def _leaf(self, leaf: Any) -> Any:
        if isinstance(leaf, Value):
            return _Verbatim(f"%{self._numbers.setdefault(leaf, len(self._numbers))}")
        return _Verbatim(f"<{leaf.name}>") if isinstance(leaf, Stored) else leaf
