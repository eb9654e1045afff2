"""The files that hold a model's code, with some of their global names replaced for one run."""

import ast
import inspect
import linecache
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch

from layerparity.translation.importers.pytorch import numbers, packing
from parity_core.source_lines import is_users
from parity_core.undoing import attribute_set, replaced

Names = dict[str, Any]


class _File:
    def __init__(self, names: Names) -> None:
        self.__dict__ = names


@contextmanager
def followed_through(modules: Collection[Any], listener: numbers.Listener) -> Iterator[None]:
    classes = {base for module in modules for base in type(module).__mro__}
    own = _files_of(value for each in (*classes, *modules) for value in vars(each).values())
    files = own | _files_of(value for names in own.values() for value in names.values())
    with ExitStack() as undo:
        for names in (vars(torch.nn.utils.rnn), *files.values()):
            for name, function in packing.stand_ins(names).items():
                undo.enter_context(replaced(_File(names), name, partial(_instead, function)))
        for file, names in files.items():
            # These give what the originals do, so other threads may meet them.
            harmless = numbers.stand_ins(names, listener) | _unscripted(file, names)
            for name, value in harmless.items():
                undo.enter_context(attribute_set(_File(names), name, value))
        yield


def _instead(function: Any, original: Any) -> Any:
    return function


def _files_of(values: Iterable[Any]) -> dict[str, Names]:
    functions = (inspect.unwrap(value) for value in values if inspect.isfunction(value))
    users = (f for f in functions if inspect.isfunction(f) and is_users(f.__code__))
    return {function.__code__.co_filename: function.__globals__ for function in users}


def _unscripted(file: str, names: Names) -> Names:
    """TorchScript shows no operations, so its functions are defined again from their source."""
    scripted = {name for name, each in names.items() if isinstance(each, torch.jit.ScriptFunction)}
    defined: Names = {}
    for node in ast.parse("".join(linecache.getlines(file))).body if scripted else ():
        if isinstance(node, ast.FunctionDef) and node.name in scripted:
            node.decorator_list = []
            exec(compile(ast.Module([node], []), file, "exec"), names, defined)
    return defined
