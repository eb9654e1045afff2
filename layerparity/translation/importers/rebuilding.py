"""Calling the constructor of a module or a layer again. Its arguments are read off what it holds.

They may be wrong, so whoever uses the result compares it with the original.
"""

import copy
import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from layerparity.translation.importers import sources
from layerparity.translation.passes.arguments import FUNCTIONS
from parity_core.backends.framework import Framework
from parity_core.backends.generators import generators_kept
from parity_core.backends.loaded import framework_of, framework_of_tensor
from parity_core.backends.state import is_plain_object

log = logging.getLogger(__name__)

LARGEST_SOLVED = 10_000


def rebuilt(module: Any, changes: Mapping[str, float] = {}) -> Any:
    """None if that fails. `changes` are to its arguments, or to the fields of its config."""
    arguments = _arguments_of(module)
    try:
        arguments = copy.deepcopy(arguments)
        for name, value in changes.items():
            if config := next((c for c in _configs_among(arguments) if hasattr(c, name)), None):
                setattr(config, name, value)
            else:
                arguments[name] = value
        with generators_kept():
            return type(module)(**arguments)
    except Exception as error:  # It is the user's code, with arguments that are only likely.
        log.info("%s cannot be built again: %s", type(module).__name__, error)
        return None


def numbers_of(module: Any) -> dict[str, float]:
    """Those among its constructor's arguments, and among the fields of its config."""
    given = {each.name: each.default for each in sources.parameters_of(module)}
    given |= (found := _arguments_of(module))
    for config in _configs_among(found):
        given = vars(config) | given
    return {name: each for name, each in given.items() if type(each) in (int, float)}


def _configs_among(arguments: Mapping[str, Any]) -> list[Any]:
    return [each for each in arguments.values() if is_plain_object(each) and not callable(each)]


def _arguments_of(module: Any) -> dict[str, Any]:
    """One that nothing shows is left to its default."""
    names, uses = [each.name for each in sources.parameters_of(module)], list(_uses_in(module))
    noted = _framework(module).noted_arguments(module)
    found: dict[str, Any] = {name: noted[name] for name in names if name in noted}
    for hint, value in uses:
        if hint in names and not (framework_of(value) or framework_of_tensor(value)):
            found.setdefault(hint, value)
    for hint, value in uses:
        unknown = set(re.findall(r"[a-zA-Z_][\w.]*", hint)) - found.keys() - FUNCTIONS.keys()
        if type(value) is int and len(unknown) == 1 and unknown <= set(names):
            found |= _solved(hint, value, unknown.pop(), found)
    return found


def _uses_in(module: Any) -> Iterator[tuple[str, Any]]:
    """Code of the constructor, each with its value as the module shows it: in an attribute, in the
    size of a weight, in a count, or as an argument of a part."""
    framework = _framework(module)
    for name, value in vars(module).items():
        # A stock layer holds a size once for each axis.
        is_repeated = isinstance(value, tuple) and len(set(map(repr, value))) == 1
        yield name, value[0] if is_repeated and framework.is_stock(module) else value
    if framework.is_stock(module):
        return
    yield from ((sources.of_attribute(module, name), each) for name, each in vars(module).items())
    for weight in (each for each in framework.own_weights(module, "") if each.is_parameter):
        hints = sources.of_shape(module, weight.own_name, len(weight.shape))
        yield from zip(hints, weight.shape, strict=True)
    # A list of Keras layers is no layer itself, so the first of its items stands for it.
    children = {path[0]: child for _, path, child in framework.children(module)[::-1] if path}
    for attribute, child in reversed(children.items()):
        if hasattr(held := getattr(module, attribute, None), "__len__"):
            yield sources.of_count(module, attribute), len(held)  # type: ignore[arg-type]
        for part in _first_of_each_class(child):
            if of_part := sources.of_arguments(module, attribute, part):
                given = _arguments_of(part)
                yield from ((hint, given[name]) for name, hint in of_part.items() if name in given)


def _solved(hint: str, value: int, name: str, known: Mapping[str, Any]) -> dict[str, int]:
    """The least whole number that gives this value, as 19 does for `(bands - 3) // 4` and 4."""
    with suppress(ArithmeticError, TypeError, ValueError), np.errstate(all="ignore"):
        sizes = np.arange(1, LARGEST_SOLVED)
        fitting = sizes[eval(hint, dict(FUNCTIONS), {**known, name: sizes}) == value]
        if fitting.size:
            return {name: int(fitting[0])}
    return {}


def _first_of_each_class(holder: Any) -> list[Any]:
    found = {type(holder): holder}
    for _, _, child in _framework(holder).children(holder):
        for part in _first_of_each_class(child):
            found.setdefault(type(part), part)
    return list(found.values())


def _framework(module: Any) -> Framework:
    framework = framework_of(module)
    assert framework is not None
    return framework
