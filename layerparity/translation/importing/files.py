"""The files that hold a model's code, with some of their global names replaced for one run."""

import ast
import inspect
import linecache
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from layerparity.translation.importing import numbers, packing
from parity_core.backends.framework import attribute_set
from parity_core.source_lines import is_users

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
        for name, value in packing.stand_ins(vars(torch.nn.utils.rnn)).items():
            undo.enter_context(attribute_set(torch.nn.utils.rnn, name, value))
        for file, names in files.items():
            own = numbers.stand_ins(names, listener) | packing.stand_ins(names)
            for name, value in (own | _unscripted(file, names)).items():
                undo.enter_context(attribute_set(_File(names), name, value))
        yield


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
