"""Fourier transforms. A complex tensor is a foreign step that holds its two parts, so it is refused
wherever something else than these readers takes it."""

from dataclasses import replace
from typing import Any

from layerparity.translation.importers.keras.calls import Call, NotDescribed
from layerparity.translation.importers.keras.operations.table import reads
from layerparity.translation.ir.program import Value
from layerparity.translation.passes.layout.placement import rearranged
from parity_core.vocabulary import Op

_COMPLEX = "as a complex tensor"


def _complex(call: Call, parts: list[Value]) -> Value:
    return call.gives(Op.FOREIGN, args=tuple(parts), kwargs={}, why=_COMPLEX)


def _parts_of(spectrum: Any) -> list[Value]:
    step = getattr(spectrum.meaning, "step", None)
    if step is None or step.arguments.get("why") != _COMPLEX:
        raise NotDescribed("of this complex tensor")
    return list(step.arguments["args"])


@reads("Complex")
def _from_parts(call: Call, real: Any, imag: Any, **_: Any) -> Value:
    parts = [call.tensor(real), call.tensor(imag)]
    if parts[0].rank != parts[1].rank:
        raise NotDescribed("of parts of unlike ranks")
    return _complex(call, parts)


@reads("RFFT")
def _of_real_values(call: Call, x: Any, length: Any, **_: Any) -> Value:
    part, (count,) = replace(call.result, dtype=x.dtype.name), call.numbers(length)
    return _complex(
        call, call.steps.step(Op.RFFT, [part, part], x=call.tensor(x), length=count).outputs
    )


@reads("FFT", "FFT2D")
def _transformed(call: Call, spectrum: Any, **_: Any) -> Value:
    """Along two axes, it is one along each."""
    steps, parts, rank = call.steps, _parts_of(spectrum), call.result.rank
    parts = steps.step(Op.FFT, parts, real=parts[0], imag=parts[1]).outputs
    if steps.spelling == "FFT2D":
        swapped = [*range(rank - 2), rank - 1, rank - 2]
        real, imag = (steps.permuted(each, swapped) for each in parts)
        parts = [
            steps.permuted(x, swapped)
            for x in steps.step(Op.FFT, [real, imag], real=real, imag=imag).outputs
        ]
    return _complex(call, parts)


@reads("Real", "Imag")
def _part(call: Call, spectrum: Any, **_: Any) -> Value:
    return _parts_of(spectrum)[call.steps.spelling == "Imag"]


@reads("ComplexAbs")
def _magnitude(call: Call, spectrum: Any, **_: Any) -> Value:
    parts = _parts_of(spectrum)
    like = rearranged(parts[0], [None, *range(parts[0].rank)])
    both = call.steps.add(Op.STACK, like, tensors=parts, axis=0)
    return call.gives(Op.NORM, x=both, axes=[0], keepdims=False, order=2)
