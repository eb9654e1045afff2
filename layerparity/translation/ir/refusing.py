"""The one error of a model that cannot be translated."""

import linecache
from collections.abc import Iterable

from layerparity.translation.ir.program import Problem, Step, TranslationError
from layerparity.views.text import printable, short_source

MOST_LISTED = 40
_REMEDY = "Rewrite these, or supply rules of your own; see docs/translation.md."


def refusal(problems: Iterable[Problem]) -> TranslationError:
    distinct, lines = list(dict.fromkeys(problems)), []
    for problem in distinct[:MOST_LISTED]:
        lines.append(f"  {short_source(problem.line) or 'the model'} {printable(problem.what)}")
        if code := code_at(problem.line):
            lines.append(f"    {printable(code)}")
    if len(distinct) > MOST_LISTED:
        lines.append(f"  and {len(distinct) - MOST_LISTED} more")
    return TranslationError("\n".join(["the model cannot be translated:", *lines, _REMEDY]))


def cannot_run(cause: Exception) -> TranslationError:
    error = TranslationError(
        f"the model cannot run these inputs ({cause}); describe what it takes, with "
        ".keyword() where it needs one"
    )
    error.__cause__ = cause
    return error


def foreign_problem(step: Step) -> Problem:
    return Problem(step.line, f"has no rule for {step.spelling} {step.arguments['why']}".strip())


def code_at(line: str) -> str:
    file, _, number = (line or ":0").rpartition(":")
    return linecache.getline(file, int(number)).strip()
