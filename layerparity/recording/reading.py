"""From a recording to a side, and to the space of its cases."""

import math
import os
import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from layerparity.recording.making import SIZE_LIMIT
from parity_core.arguments import Outline, mapped
from parity_core.arrays import Array, Arrays, numpy_dtype
from parity_core.axes import Shape
from parity_core.backends.recorded import Answer, RecordedSide
from parity_core.compact import spread_out, unpacked
from parity_core.errors import summary_of
from parity_core.graph.storing import Plain, restored_graph, restored_layers
from parity_core.inputs import Input, Lengths
from parity_core.memory import key_of
from parity_core.noise import KnownNoise
from parity_core.rounding import PRECISIONS
from parity_core.space import Case, Space


def is_recording(model: Any) -> bool:
    return isinstance(model, str | os.PathLike) and Path(model).suffix.lower() == ".safetensors"


class RecordedSpace(Space):
    """Its cases are the stored ones, array for array, whatever would be drawn today."""

    is_recorded = True

    def __init__(self, inputs: Sequence[Any], outline: Outline, roomy: Shape) -> None:
        super().__init__(mapped(inputs.__getitem__, outline) if inputs and outline else inputs)
        self.outline = outline
        self.cases: list[Case] = []
        self.calls: dict[str, list[Arrays]] = {}
        self._roomy = roomy

    def roomy_shape(self) -> Shape:
        return self._roomy

    def arrays(self, case: Case) -> Arrays:
        return self.calls[case.key][-1] if case.key in self.calls else super().arrays(case)

    def earlier_calls(self, case: Case) -> list[Arrays]:
        return self.calls[case.key][:-1] if case.key in self.calls else super().earlier_calls(case)


def opened(model: str | Path, inputs: Sequence[Any]) -> tuple[RecordedSide, RecordedSpace]:
    """`inputs` may restate the recorded ones, to give another `port_order` or `keyword`."""
    from layerparity.recording import file  # safetensors is not needed before.

    file.require_readable(path := Path(model).expanduser())
    try:
        contents = file.read(path)
        side, space = restored(path.name, contents.header, contents.arrays)
    except (ValueError, LookupError, TypeError, zlib.error) as error:
        raise ValueError(
            f"{path} is damaged ({summary_of(error)}); restore it, or record it again"
        ) from error
    if inputs:
        restated = Space(inputs)
        if [*map(_cases_of, restated.inputs)] != [*map(_cases_of, space.inputs)]:
            axes = ", ".join(f"{name}={ends}" for name, ends in space.ranges.items())
            raise ValueError(
                f"{path} holds other inputs ({axes}); leave yours out, or record it again"
            )
        space.inputs, space.outline = restated.inputs, restated.outline
    return side, space


def _cases_of(item: Any) -> object:
    if isinstance(item, Input):
        return [*item.axes.items()], item.vocabulary, item.bounds
    return replace(item, keywords=(None, None)) if isinstance(item, Lengths) else None


def restored(
    name: str, header: Plain, arrays: dict[str, Array]
) -> tuple[RecordedSide, RecordedSpace]:
    def fetch(reference: Plain) -> Array:
        name, shape, *form = reference
        if not form:
            return arrays[name].reshape(shape)
        if 4 * math.prod(shape) > SIZE_LIMIT:
            raise ValueError("an array is too large")
        if isinstance(form[0], str):
            return unpacked(arrays[name], shape, form[0])
        return spread_out(arrays[name], shape, form[0])

    inputs = [_input(each, fetch) for each in header["inputs"]]
    space = RecordedSpace(inputs, _outline(header.get("outline")) or (), header["roomy"])
    answers = {}
    for entry in header["cases"]:
        *earlier, given = calls = [[fetch(each) for each in call] for call in entry["calls"]]
        case = Case(**_with_tuples(entry["case"]))
        space.cases.append(replace(case, sample=given) if "sample" in case.shape else case)
        space.calls[case.key] = list(calls)
        answers[key_of(given, earlier)] = Answer(
            {tuple(path): fetch(y) for path, y in entry.get("outputs", ())},
            {name: _noise(entry, name, fetch) for name in entry.get("noise", {})},
            entry.get("error"),
            partial(restored_graph, entry["graph"], fetch) if "graph" in entry else None,
        )
    side = RecordedSide(name, answers, restored_layers(header["layers"]))
    side.own_name, side.parameter_names = header["own_name"], header["input_names"]
    side.dtype = numpy_dtype(header["dtype"])
    side.precision = PRECISIONS[header["precision"]]
    side.unreadable = {tuple(path): kind for path, kind in header["unreadable"]}
    side.checksums = [list(map(tuple, each)) for each in header.get("checksums", ())]
    side.most_values = header.get("most_values")
    return side, space


def _noise(entry: Plain, name: str, fetch: Any) -> KnownNoise:
    shared, *of_elements = entry["noise"][name]
    known = KnownNoise(shared, *map(fetch, of_elements))
    return known._replace(overall=entry.get("overall", {}).get(name, 0.0))


def _input(stored: Plain, fetch: Any) -> Any:
    if "lengths" in stored:
        return Lengths(**_with_tuples(stored["lengths"]))
    if "array" in stored:
        return fetch(stored["array"])
    fields = _with_tuples(stored["input"])
    item = Input(**dict(fields.pop("axes")))
    vars(item).update(fields)
    return item


def _outline(stored: Plain) -> Any:
    if not isinstance(stored, dict):
        return stored
    ((kind, items),) = stored.items()
    if kind == "dict":
        return {key: _outline(inner) for key, inner in items}
    return {"list": list, "tuple": tuple}[kind](map(_outline, items))


def _with_tuples(value: Plain) -> Plain:
    if isinstance(value, dict):
        return {name: _with_tuples(each) for name, each in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value
