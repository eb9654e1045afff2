"""The files that hold a model's code, with some global names and constants replaced for one run."""

import ast
import inspect
import linecache
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from operator import is_
from types import CodeType, FunctionType
from typing import Any

import torch

from layerparity.translation.importers.pytorch import numbers, packing
from parity_core.source_lines import is_users
from parity_core.undoing import attribute_set, replaced, undone_by

Names = dict[str, Any]


class _File:
    def __init__(self, names: Names) -> None:
        self.__dict__ = names


@contextmanager
def followed_through(modules: Collection[Any], listener: numbers.Listener) -> Iterator[None]:
    classes = {base for module in modules for base in type(module).__mro__}
    methods = _users_among(value for each in (*classes, *modules) for value in vars(each).values())
    helpers = _users_among(each for names in _files_of(methods).values() for each in names.values())
    files = _files_of([*methods, *helpers])
    with ExitStack() as undo:
        for function in {*methods, *helpers}:
            if (code := _with_float_constants(function.__code__)) is not function.__code__:
                undo.enter_context(undone_by(setattr, function, "__code__", function.__code__))
                function.__code__ = code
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


def _users_among(values: Iterable[Any]) -> list[FunctionType]:
    plain = (
        getattr(each, "__func__", None) if type(each) is staticmethod else each for each in values
    )
    functions = (inspect.unwrap(each) for each in plain if inspect.isfunction(each))
    return [each for each in functions if inspect.isfunction(each) and is_users(each.__code__)]


def _files_of(functions: Iterable[FunctionType]) -> dict[str, Names]:
    return {function.__code__.co_filename: function.__globals__ for function in functions}


def _with_float_constants(code: CodeType) -> CodeType:
    """Itself, if it has none."""

    def changed(constant: Any) -> Any:
        if isinstance(constant, CodeType):
            return _with_float_constants(constant)
        return numbers.FloatConstant(constant) if type(constant) is float else constant

    constants = tuple(map(changed, code.co_consts))
    return code if all(map(is_, constants, code.co_consts)) else code.replace(co_consts=constants)


def _unscripted(file: str, names: Names) -> Names:
    """TorchScript shows no operations, so its functions are defined again from their source."""
    scripted = {name for name, each in names.items() if isinstance(each, torch.jit.ScriptFunction)}
    defined: Names = {}
    for node in ast.parse("".join(linecache.getlines(file))).body if scripted else ():
        if isinstance(node, ast.FunctionDef) and node.name in scripted:
            node.decorator_list = []
            exec(compile(ast.Module([node], []), file, "exec"), names, defined)
    return defined
