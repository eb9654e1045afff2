"""An input as the Python that makes it, and back. The text is parsed, and never run as code."""

import ast
import re
from collections.abc import Iterable
from typing import Any

from parity_core.inputs import Input, Lengths

Described = Input | Lengths

_CLASSES = {"Input": Input, "Lengths": Lengths}
_METHODS = ("tokens", "within", "port_order", "keyword", "as_mask")
# Far longer than any real one. It bounds how deep the text can nest.
LONGEST_TEXT = 2000
_EXAMPLE = "x=Input(batch=(1, 3), time=(1, 64)).tokens(1000)"


def written(item: Described) -> str:
    text = _written_input(item) if isinstance(item, Input) else _written_lengths(item)
    keywords = dict.fromkeys(item.keywords)
    return text + _call(".keyword", *keywords) if any(keywords) else text


def _written_input(item: Input) -> str:
    axes = {n: x[0] if isinstance(x, tuple) and x[0] == x[1] else x for n, x in item.axes.items()}
    text = _call("Input", **axes)
    if item.vocabulary:
        text += _call(".tokens", item.vocabulary)
    if item.bounds:
        text += _call(".within", *item.bounds)
    if item.order_in_port != tuple(range(len(axes))):
        text += _call(".port_order", *(list(axes)[axis] for axis in item.order_in_port))
    return text


def _written_lengths(item: Lengths) -> str:
    names = ("batch", "time", "padding", "isolated", "side")
    changed = {n: getattr(item, n) for n in names if getattr(item, n) != getattr(Lengths, n)}
    text = _call("Lengths", **changed)
    if item.mask:
        text += _call(".as_mask", *(() if item.mask == ("int64", True) else item.mask))
    return text


def _call(name: str, /, *arguments: Any, **keywords: Any) -> str:
    parts = [*map(repr, arguments), *(f"{key}={value!r}" for key, value in keywords.items())]
    return f"{name}({', '.join(parts)})".replace("'", '"')  # So that a shell's quotes can hold it.


def parsed(texts: Iterable[str]) -> dict[str, Described]:
    """Each is NAME=DESCRIPTION, as a report prints it."""
    found = {}
    for text in texts:
        match = re.fullmatch(r"\s*(.+?)\s*=\s*((?:Input|Lengths)\s*\(.*)", text, re.DOTALL)
        if not match or len(text) > LONGEST_TEXT:
            raise ValueError(f"cannot read the input {text[:80]!r}; write it as '{_EXAMPLE}'")
        name, description = match.groups()
        if name in found:
            raise ValueError(f"the input {name} is described twice; keep one")
        try:
            found[name] = _made_by(ast.parse(description.strip(), mode="eval").body)
        except (SyntaxError, TypeError, ValueError, AttributeError) as error:
            raise ValueError(f"cannot read the input {name}: {_why_not(error)}") from None
    return found


def _why_not(error: Exception) -> str:
    if isinstance(error, SyntaxError):
        return f"{error.msg}; write it as '{_EXAMPLE}'"
    return str(error)


def _made_by(call: ast.expr) -> Any:
    match call:
        case ast.Call(func=ast.Name(id=name)) if name in _CLASSES:
            function: Any = _CLASSES[name]
        case ast.Call(func=ast.Attribute(value=owner, attr=method)) if method in _METHODS:
            function = getattr(_made_by(owner), method)
        case _:
            raise ValueError(f"use only Input, Lengths and their methods {', '.join(_METHODS)}")
    if function is Input and call.args:
        raise ValueError(f"give each axis a name, as in '{_EXAMPLE}'")
    keywords = {each.arg or "": _literal(each.value) for each in call.keywords}
    return function(*map(_literal, call.args), **keywords)


def _literal(value: ast.expr) -> Any:
    try:
        return ast.literal_eval(value)
    except ValueError:
        text = ast.unparse(value)
        raise ValueError(f"put a number, a pair or a text in quotes in place of {text}") from None
