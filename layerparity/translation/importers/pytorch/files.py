"""The files that hold a model's code, with some global names and constants replaced for one run."""

import ast
import linecache
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from operator import is_
from types import CodeType
from typing import Any

import torch

from layerparity.translation.importers.files import File, Names, files_of, users_functions
from layerparity.translation.importers.pytorch import numbers, packing
from parity_core.undoing import attribute_set, replaced, undone_by


@contextmanager
def followed_through(modules: Collection[Any], listener: numbers.Listener) -> Iterator[None]:
    functions = users_functions(modules)
    files = files_of(functions)
    with ExitStack() as undo:
        for function in functions:
            if (code := _with_float_constants(function.__code__)) is not function.__code__:
                undo.enter_context(undone_by(setattr, function, "__code__", function.__code__))
                function.__code__ = code
        for names in (vars(torch.nn.utils.rnn), *files.values()):
            for name, function in packing.stand_ins(names).items():
                undo.enter_context(replaced(File(names), name, partial(_instead, function)))
        for file, names in files.items():
            # These give what the originals do, so other threads may meet them.
            harmless = numbers.stand_ins(names, listener) | _unscripted(file, names)
            for name, value in harmless.items():
                undo.enter_context(attribute_set(File(names), name, value))
        yield


def _instead(function: Any, original: Any) -> Any:
    return function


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
