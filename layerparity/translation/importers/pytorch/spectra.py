"""Complex tensors as their real and imaginary parts, since Keras has no complex numbers.

Each expansion gets `Parts` for a complex operand, and gives them for a complex result.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import wrap_torch_function

from layerparity.translation.importers.pytorch.numbers import plain

_EACH_PART = """view reshape transpose permute unsqueeze squeeze flatten contiguous clone expand
narrow sum mean neg flip roll repeat tile unflatten unfold movedim swapaxes select index_select
cumsum detach"""
_transform: Any = wrap_torch_function(lambda x, *_: (x,))


@dataclass(frozen=True)
class Parts:
    real: Tensor
    imag: Tensor

    def each(self, function: Callable[[Tensor], Tensor]) -> "Parts":
        return Parts(function(self.real), function(self.imag))


# These three are steps of their own, with rules. They work along the last axis.
@_transform
def rfft_parts(x: Tensor, length: int) -> tuple[Tensor, ...]:
    return torch.view_as_real(torch.fft.rfft(x, length)).unbind(-1)


@_transform
def fft_parts(real: Tensor, imag: Tensor) -> tuple[Tensor, ...]:
    return torch.view_as_real(torch.fft.fft(torch.complex(real, imag))).unbind(-1)


@_transform
def irfft_parts(real: Tensor, imag: Tensor, length: int) -> Tensor:
    return torch.fft.irfft(torch.complex(real, imag), length)


def _gain(length: Any, norm: str | None) -> Any:
    """Of the forward transform, against no scaling."""
    return length ** (-0.5 if norm == "ortho" else -1.0) if norm in ("ortho", "forward") else None


def _forward(y: Parts, dim: int, length: Any, norm: str | None) -> Parts:
    gain = _gain(length, norm)
    return y.each(lambda part: (part if gain is None else part * gain).movedim(-1, dim))


def _rfft(x: Tensor, n: Any = None, dim: int = -1, norm: str | None = None) -> Parts:
    n = x.size(dim) if n is None else n
    return _forward(Parts(*rfft_parts(x.movedim(dim, -1), n)), dim, n, norm)


def _fft(x: Any, dim: int = -1, norm: str | None = None) -> Parts:
    x = _parts_of(x)
    moved = (part.movedim(dim, -1) for part in (x.real, x.imag))
    return _forward(Parts(*fft_parts(*moved)), dim, x.real.size(dim), norm)


def _fftn(x: Any, *, dim: Any = (-2, -1), norm: str | None = None) -> Parts:
    for axis in dim:
        x = _fft(x, axis, norm)
    return x


def _irfft(x: Parts, n: Any = None, dim: int = -1, norm: str | None = None) -> Tensor:
    n = 2 * (x.real.size(dim) - 1) if n is None else n
    y = irfft_parts(x.real.movedim(dim, -1), x.imag.movedim(dim, -1), n).movedim(-1, dim)
    return y if (gain := _gain(n, norm)) is None else y / gain


def _window(window: Tensor | None, length: Any, n_fft: Any) -> Tensor:
    """In the middle of a frame."""
    window = torch.ones(length or n_fft) if window is None else window
    spare = n_fft - window.size(0)
    return functional.pad(window, (spare // 2, spare - spare // 2)) if spare else window


def _stft(
    x: Tensor,
    n_fft: Any,
    hop_length: Any,
    win_length: Any,
    window: Any,
    center: bool,
    pad_mode: str,
    normalized: bool,
    onesided: bool | None,
    return_complex: bool,
    align_to_window: bool | None = None,
) -> Any:
    if onesided is False or align_to_window:
        return NotImplemented
    if center:
        x = functional.pad(x.unsqueeze(-2), (n_fft // 2, n_fft // 2), pad_mode).squeeze(-2)
    frames = x.unfold(-1, n_fft, hop_length or n_fft // 4) * _window(window, win_length, n_fft)
    y = _rfft(frames, n_fft, norm="ortho" if normalized else None).each(lambda part: part.mT)
    return y if return_complex else torch.stack([y.real, y.imag], -1)


def _istft(
    x: Parts,
    n_fft: Any,
    hop_length: Any = None,
    win_length: Any = None,
    window: Any = None,
    center: bool = True,
    normalized: bool = False,
    length: Any = None,
) -> Tensor:
    hop, window = hop_length or n_fft // 4, _window(window, win_length, n_fft)[:, None]
    frames = _irfft(x, n_fft, -2, "ortho" if normalized else None) * window
    total, start = n_fft + hop * (frames.size(-1) - 1), n_fft // 2 if center else 0
    length = total - 2 * start if length is None else length
    summed, weights = (
        functional.fold(each, (1, total), (1, n_fft), stride=(1, hop))[:, 0, 0, start:][:, :length]
        for each in (frames, window.square().expand_as(frames[:1]))
    )
    return functional.pad(summed / weights, (0, length))[:, :length]


def _product(a: Any, b: Any) -> Parts:
    a, b = (a, b) if isinstance(a, Parts) else (b, a)
    if not isinstance(b, Parts | complex):
        return a.each(lambda part: part * b)
    return Parts(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def _sum(a: Any, b: Any) -> Parts:
    a, b = (a, b) if isinstance(a, Parts) else (b, a)
    if not isinstance(b, Parts | complex):
        return Parts(real := a.real + b, a.imag.expand_as(real))
    return Parts(a.real + b.real, a.imag + b.imag)


def _difference(a: Any, b: Any) -> Parts:
    return _sum(a, b.each(torch.neg) if isinstance(b, Parts) else -b)


def _quotient(a: Any, b: Any) -> Parts:
    if not isinstance(b, Parts | complex):
        return a.each(lambda part: part / b)
    squares = b.real * b.real + b.imag * b.imag
    conjugate = Parts(b.real, -b.imag) if isinstance(b, Parts) else b.conjugate()
    return _product(a, conjugate).each(lambda part: part / squares)


def _parts_of(x: Any) -> Parts:
    return x if isinstance(x, Parts) else Parts(x, torch.zeros_like(x))


def _joined(function: Callable[..., Tensor], tensors: Any, dim: int = 0) -> Parts:
    parts = list(map(_parts_of, tensors))
    return Parts(function([x.real for x in parts], dim), function([x.imag for x in parts], dim))


def _bilinear(function: Callable[[Tensor, Tensor], Tensor], a: Any, b: Any) -> Parts:
    a, b = _parts_of(a), _parts_of(b)
    real = function(a.real, b.real) - function(a.imag, b.imag)
    return Parts(real, function(a.real, b.imag) + function(a.imag, b.real))


def _pad(x: Parts, pad: Any, mode: str = "constant", value: Any = None) -> Parts:
    return Parts(functional.pad(x.real, pad, mode, value), functional.pad(x.imag, pad, mode))


def _where(condition: Tensor, a: Any, b: Any) -> Parts:
    a, b = (_parts_of(each) if isinstance(each, Tensor) else each for each in (a, b))
    return Parts(torch.where(condition, a.real, b.real), torch.where(condition, a.imag, b.imag))


def _exp(x: Parts) -> Parts:
    size = x.real.exp()
    return Parts(size * x.imag.cos(), size * x.imag.sin())


def _ifft(x: Any, *, dim: int = -1, norm: str | None = None) -> Parts:
    """Swapping the two parts before and after turns the transform round."""
    x, norms = _parts_of(x), {"forward": None, "ortho": "ortho"}
    y = _fft(Parts(x.imag, x.real), dim, norms.get(norm or "", "forward"))
    return Parts(y.imag, y.real)


def _rfftn(x: Tensor, *, dim: Any = (-2, -1), norm: str | None = None) -> Parts:
    return _fftn(_rfft(x, None, dim[-1], norm), dim=dim[:-1], norm=norm)


def _irfftn(x: Parts, s: Any = None, dim: Any = (-2, -1), norm: str | None = None) -> Any:
    for axis, size in zip(dim[:-1], s or (), strict=False):
        if plain(size) != plain(x.real.size(axis)):
            return NotImplemented
    for axis in dim[:-1]:
        x = _ifft(x, dim=axis, norm=norm)
    return _irfft(x, s and s[-1], dim[-1], norm)


def _on_each_part(name: str, x: Parts, *args: Any, **kwargs: Any) -> Parts:
    return x.each(lambda part: getattr(part, name)(*args, **kwargs))


OF_COMPLEX: dict[str, Callable[..., Any]] = {
    **{name: partial(_on_each_part, name) for name in _EACH_PART.split()},
    "getitem": partial(_on_each_part, "__getitem__"),
    "real": lambda x: x.real,
    "imag": lambda x: x.imag,
    "abs": lambda x: torch.stack([x.real, x.imag], -1).norm(dim=-1),
    "angle": lambda x: torch.atan2(x.imag, x.real),
    "conj": lambda x: Parts(x.real, -x.imag),
    "view_as_real": lambda x: torch.stack([x.real, x.imag], -1),
    "add": _sum,
    "sub": _difference,
    "mul": _product,
    "div": _quotient,
    "matmul": partial(_bilinear, torch.matmul),
    "einsum": lambda equation, a, b: _bilinear(partial(torch.einsum, equation), a, b),
    "exp": _exp,
    "cat": partial(_joined, torch.cat),
    "stack": partial(_joined, torch.stack),
    "pad": _pad,
    "where": _where,
    "mT": lambda x: x.each(lambda part: part.mT),
    "fft_irfft2": _irfftn,
    "fft_irfft": _irfft,
    "istft": _istft,
}
TO_COMPLEX: dict[str, Callable[..., Any]] = {
    "complex": Parts,
    "polar": lambda size, angle: Parts(size * angle.cos(), size * angle.sin()),
    "view_as_complex": lambda x: Parts(*x.unbind(-1)),
    "stft": _stft,
    "fft_rfft": _rfft,
    "fft_fft": lambda x, *, dim=-1, norm=None: _fft(x, dim, norm),
    "fft_ifft": _ifft,
    "fft_fft2": _fftn,
    "fft_rfft2": _rfftn,
    "fft_fftn": lambda x, *, dim, norm=None: _fftn(x, dim=dim, norm=norm),
}
