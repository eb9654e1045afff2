"""The files that hold a model's code, whose global names an importer may replace for one run."""

import inspect
from collections.abc import Collection, Iterable
from types import FunctionType
from typing import Any

from parity_core.source_lines import is_users

Names = dict[str, Any]


class File:
    """Its attributes are a file's global names."""

    def __init__(self, names: Names) -> None:
        self.__dict__ = names


def users_functions(modules: Collection[Any]) -> list[FunctionType]:
    """The methods of these modules or layers, and the functions that their files have."""
    classes = {base for module in modules for base in type(module).__mro__}
    methods = _users_among(value for each in (*classes, *modules) for value in vars(each).values())
    helpers = _users_among(each for names in files_of(methods).values() for each in names.values())
    return [*dict.fromkeys([*methods, *helpers])]


def files_of(functions: Iterable[FunctionType]) -> dict[str, Names]:
    return {function.__code__.co_filename: function.__globals__ for function in functions}


def _users_among(values: Iterable[Any]) -> list[FunctionType]:
    plain = (
        getattr(each, "__func__", None) if type(each) is staticmethod else each for each in values
    )
    functions = (inspect.unwrap(each) for each in plain if inspect.isfunction(each))
    return [each for each in functions if inspect.isfunction(each) and is_users(each.__code__)]
