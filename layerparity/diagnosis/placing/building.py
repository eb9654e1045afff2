"""The call in the user's source that builds a stock layer.

No framework notes where a layer was made, so the source is searched. A layer that one of the user's
classes holds is looked for in that class's constructor. One in a Sequential or a functional model
may be built anywhere, so every call of its class in the user's own files is a candidate, if the
arguments written there fit the layer. A wrong line is worse than none, so a call is given only if
nothing else fits as well.
"""

import ast
import inspect
import linecache
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from parity_core.layers import Layer
from parity_core.source_lines import (
    assignments_to,
    calls_within,
    is_in_the_project,
    running_frames,
)
from parity_core.vocabulary import argument_of

_PLAIN = (bool, int, float, str)


class Site(NamedTuple):
    call: ast.Call
    file: str
    # The lines of the file before the parsed part, and the function that the call lies in.
    offset: int = 0
    function: str = ""

    def line(self, setting: str | None) -> str:
        """That of the argument which gives this setting, if the call spans several."""
        named = (each for each in self.call.keywords if argument_of(each.arg or "") == setting)
        return f"{self.file}:{self.offset + next(named, self.call).lineno}"


def line_that_builds(layer: Layer, layers: Sequence[Layer], setting: str | None) -> str | None:
    for held in reversed(layer.lineage()):
        if not (held.parent and held.attributes):
            continue
        for value, file, offset in assignments_to(held.parent.native, held.attributes[0]):
            # One attribute may hold several layers of a class, as a Sequential does.
            alike = [x for x in _of_its_class(layer, layers) if _lies_in(x, held)]
            if calls := calls_within(value, layer.class_name):
                return Site(calls[alike.index(layer) % len(calls)], file, offset).line(setting)
            site = _anywhere(layer, layers)
            return site.line(setting) if site else f"{file}:{offset + value.lineno}"
    site = _anywhere(layer, layers)
    return site.line(setting) if site else None


def _of_its_class(layer: Layer, layers: Sequence[Layer]) -> list[Layer]:
    return [each for each in layers if type(each.native) is type(layer.native)]


def _lies_in(layer: Layer, held: Layer) -> bool:
    place = held.parent, held.attributes[:1]
    return any((each.parent, each.attributes[:1]) == place for each in layer.lineage())


def _anywhere(layer: Layer, layers: Sequence[Layer]) -> Site | None:
    fitting = [
        site for site in _calls_of_its_class(layer, layers) if _fits(site.call, layer.native)
    ]
    running = {(x.f_code.co_filename, x.f_code.co_name) for x in running_frames(bool, None)}
    fitting = [site for site in fitting if (site.file, site.function) in running] or fitting
    if len(fitting) == 1:
        return fitting[0]
    if len({(site.file, site.function) for site in fitting}) != 1:
        return None
    # One function that builds just as many such layers builds them in order.
    alike = _of_its_class(layer, layers)
    built = [x for x in alike if any(_fits(site.call, x.native) for site in fitting)]
    built.sort(key=_number_in_its_name)
    return fitting[built.index(layer)] if len(built) == len(fitting) else None


def _calls_of_its_class(layer: Layer, layers: Sequence[Layer]) -> Iterator[Site]:
    """A file that builds none of some layer beside this one has not built this model."""
    siblings = [each for each in layers if each.parent is layer.parent and each.weights]
    classes = {each.class_name for each in siblings if each.is_stock}
    for file, names in _files_of_the_project().items():
        text = "".join(linecache.getlines(file))
        if all(_sites_in(text, file, name) for name in classes):
            sites = _sites_in(text, file, layer.class_name)
            yield from (site for site in sites if _calls(site.call, type(layer.native), names))


def _number_in_its_name(layer: Layer) -> int:
    """Keras lists layers by their depth in a model, but numbers them as they are made."""
    name = getattr(layer.native, "name", "")
    _, _, last = name.rpartition("_") if isinstance(name, str) else ("", "", "")
    return int(last) if last.isdecimal() else 0


def _files_of_the_project() -> dict[str, Mapping[str, Any]]:
    """Each with its global names."""
    modules = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
    found = {names.get("__file__") or "": names for names in modules}
    found |= {frame.f_code.co_filename: frame.f_globals for frame in running_frames(bool, None)}
    return {file: names for file, names in found.items() if file and is_in_the_project(file)}


@lru_cache(maxsize=1024)
def _sites_in(text: str, file: str, class_name: str) -> list[Site]:
    if f"{class_name}(" not in text:
        return []
    try:
        tree = ast.parse(text)
    except SyntaxError:  # The file has changed since it was run.
        return []
    functions: dict[ast.Call, str] = {}
    for node in ast.walk(tree):  # Outer functions come first, so the innermost one stays.
        if isinstance(node, ast.FunctionDef):
            functions |= dict.fromkeys(calls_within(node, class_name), node.name)
    calls = calls_within(tree, class_name)
    return [Site(call, file, 0, functions.get(call, "<module>")) for call in calls]


def _calls(call: ast.Call, kind: type, names: Mapping[str, Any]) -> bool:
    """Both frameworks have a ReLU and an LSTM. A name that is not global may be either."""
    first, *attributes = ast.unparse(call.func).split(".")
    called = names.get(first)
    for attribute in attributes:
        called = getattr(called, attribute, None)
    return called is None or called is kind


def _fits(call: ast.Call, native: Any) -> bool:
    return all(
        _are_one_setting(written, getattr(native, name, None))
        for name, written in _written_arguments(call, type(native))
        if name != "axis"  # A layer counts it from the front once it is built.
    )


def _written_arguments(call: ast.Call, kind: type) -> Iterator[tuple[str, Any]]:
    """Those that are literals, and the defaults of those that are left out."""
    parameters = inspect.signature(kind).parameters
    given: dict[str | None, ast.expr] = {each.arg: each.value for each in call.keywords}
    is_starred = None in given or any(isinstance(each, ast.Starred) for each in call.args)
    if not is_starred:
        given |= dict(zip(parameters, call.args, strict=False))
        yield from ((name, each.default) for name, each in parameters.items() if name not in given)
    for name, value in given.items():
        with suppress(ValueError, TypeError):
            yield name or "", ast.literal_eval(value)


def _are_one_setting(written: Any, held: Any) -> bool:
    """True where that cannot be told. A layer holds one size once for each axis."""
    a, b = _plain_values(written), _plain_values(held)
    if a is None or b is None or isinstance(written, str) != isinstance(held, str):
        return True
    return a == b


def _plain_values(value: Any) -> set[Any] | None:
    if isinstance(value, tuple | list):
        parts = [_plain_values(each) for each in value]
        return None if None in parts else set().union(*filter(None, parts))
    if isinstance(value, str):
        return {value.lower()}
    return {value} if isinstance(value, _PLAIN) else None
