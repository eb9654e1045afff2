"""The user's own pairs on the command line: two models, or Python that names a whole pair."""

import inspect
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import layerparity
from conformer_spec import PRESETS
from layerparity.commands.loading import (
    TargetError,
    model_and_inputs,
    with_changes,
    without_options,
)
from layerparity.commands.targets import is_target, with_models
from layerparity.recording.reading import is_recording
from layerparity.report import Report, Summary
from layerparity.views import github
from layerparity.views.text import printable
from parity_core.inputs import describes_inputs

# One target, or two models.
Words = tuple[str, ...]


def pairs_among(subjects: Sequence[str]) -> list[Words]:
    """Empty if they are presets."""
    targets = [word for word in subjects if is_target(word)]
    models = [word for word in subjects if word not in targets and _is_a_model(word)]
    if not (targets or models):
        return []
    if len(targets) == len(subjects):
        return [(target,) for target in dict.fromkeys(targets)]
    if not models:
        raise ValueError(
            "pairs of your own take no presets and no --runtime; write each as file.py:name"
        )
    if len(subjects) != 2:
        raise ValueError(
            "give two models, as in layerparity check model.keras model.tflite; got "
            f"{len(subjects)}"
        )
    return [tuple(subjects)]


def _is_a_model(word: str) -> bool:
    """A bare word that names nothing here is taken for a mistyped preset."""
    return word not in PRESETS and (os.path.lexists(word) or any(mark in word for mark in "./\\"))


def check_pairs(pairs: Sequence[Words], given: dict[str, Any], verbose: bool) -> Report | Summary:
    if len(pairs) == 1:
        return _shown_check(pairs[0], given, verbose)
    reports = {}
    for (target,) in pairs:
        print(printable(target), flush=True)
        reports[target] = _shown_check((target,), given, verbose)
        print()
    print(summary := Summary(reports), flush=True)
    return summary


def _shown_check(words: Words, given: dict[str, Any], verbose: bool) -> Report:
    try:
        report = with_models(words, partial(_check, words, given), verbose)
        print(report, flush=True)
    except TargetError as error:
        print(f"{error.trace}error: {printable(error)}", file=sys.stderr, flush=True)
        report = Report("could not run", finding=str(error), cause="unknown")
    github.tell(report, _command(words, given))
    return report


def _check(words: Words, given: dict[str, Any], *values: Any) -> Report:
    models, inputs, options = (
        _of_a_pair(*words, *values) if len(words) == 1 else _of_two(words, values)
    )
    options = options | given
    inputs = with_changes(inputs, options.pop("input", ()))
    report = layerparity.check(*models, *inputs, **options)
    if report.more_cases:
        given = {**given, "seconds": 0, "more_cases": report.more_cases}
    if report.repeat or not report.ok:
        return replace(report, repeat=_command(words, given))
    return report


Arguments = tuple[Sequence[Any], Sequence[Any], dict[str, Any]]


def _of_a_pair(target: str, pair: Any) -> Arguments:
    arguments, options = without_options(pair) if isinstance(pair, tuple | list) else ((), {})
    if len(arguments) < 2 or describes_inputs(arguments[1]):
        raise ValueError(
            f"{target} is not a pair; make it (reference, port, Input(...)), or return that, or "
            "name the other model after it"
        )
    if unknown := [name for name in options if name not in _options_of_check()]:
        known = ", ".join(_options_of_check())
        raise ValueError(f"{target} has the option {unknown[0]!r}; check takes only {known}")
    return arguments[:2], arguments[2:], options


def _options_of_check() -> list[str]:
    parameters = inspect.signature(layerparity.check).parameters.values()
    return [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]


def _of_two(words: Words, values: Sequence[Any]) -> Arguments:
    """At most one is a target, which may bring the inputs."""
    models, inputs, options = zip(*map(model_and_inputs, words, values), strict=True)
    # A target that is written for translate has other options, and another `training`.
    of_checks = _options_of_check()
    own = {n: x for n, x in (options[0] | options[1]).items() if n in of_checks and n != "training"}
    return models, [] if any(map(is_recording, models)) else inputs[0] or inputs[1], own


def _command(words: Words, given: dict[str, Any]) -> str:
    return printable(shlex.join(["layerparity", "check", *words, *_flags(given)]))


def _flags(given: dict[str, Any]) -> Iterator[str]:
    for name, value in given.items():
        flag = f"--{name.replace('_', '-')}"
        if value is True:
            yield flag
        elif value or name == "seed":
            for each in value if isinstance(value, list) else [value]:
                yield from (flag, str(each))
