"""What every direction of translation does between an importer and a writer.

`prepare` runs the passes that change a program: `decomposition` and then `layout`. A writer then
prints each step as one line, and hands those to the passes that work on Python's own syntax:
`statements` inlines variables, `naming` names them, `loops` rolls up repeats, and `classes` merges
the instances of a class, with `arguments` for wherever they differ, of which `pruning` takes the
untrue ones away. All that they know of a framework is in its `Target`.
"""

from layerparity.translation.ir.program import Program
from layerparity.translation.ir.verifying import verify
from layerparity.translation.passes.decomposition import decompose
from layerparity.translation.passes.layout import lay_out
from layerparity.translation.passes.target import Target


def prepare(program: Program, target: Target) -> None:
    """In place."""
    verify(program)
    for rewrite in (decompose, lay_out):
        rewrite(program, target)
        verify(program)
