"""torch functions that need no rule, because others that have one can say the same.

Each is traced in place of the function of its name. `NotImplemented` leaves a call as it is.
A name that ends in `_` is for the form in place, where that takes other arguments.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from string import ascii_letters
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from layerparity.translation.importers.pytorch.numbers import Followed, plain
from parity_core.backends.pytorch.composites import undispatched

# torch writes these in Python.
_OWN_BODIES = "multi_head_attention_forward local_response_norm lp_pool1d softmin tanhshrink"


def _pairs(*settings: Any) -> list[Any]:
    return [each if isinstance(each, Sequence) else (each, each) for each in settings]


def _patches(
    x: Tensor, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Tensor:
    sizes, gaps, (rows, columns), steps = _pairs(kernel_size, dilation, padding, stride)
    x = functional.pad(x, (columns, columns, rows, rows)) if rows or columns else x
    for axis, size, gap, step in zip((2, 3), sizes, gaps, steps, strict=True):
        x = x.unfold(axis, (size - 1) * gap + 1, step) if gap > 1 else x.unfold(axis, size, step)
        x = x[..., ::gap] if gap > 1 else x
    return x.flatten(2, 3).movedim(2, -1).flatten(1, 3)


def _fold(
    x: Tensor,
    output_size: Any,
    kernel_size: Any,
    dilation: Any = 1,
    padding: Any = 0,
    stride: Any = 1,
) -> Any:
    """Overlapping patches are added up, as a transposed convolution does."""
    (height, width), size, gaps, ends, steps = _pairs(
        output_size, kernel_size, dilation, padding, stride
    )
    if max(gaps) > 1 or x.ndim != 3:
        return NotImplemented
    area, rows = size[0] * size[1], (height + 2 * ends[0] - size[0]) // steps[0] + 1
    patches = x.reshape(-1, area, rows, x.size(2) // rows)
    added = functional.conv_transpose2d(patches, torch.eye(area).view(area, 1, *size), None, steps)
    added = functional.pad(added, (0, steps[1], 0, steps[0]))
    added = added[..., ends[0] : ends[0] + height, ends[1] : ends[1] + width]
    return added.reshape(x.size(0), x.size(1) // area, height, width)


def _pixel_unshuffle(x: Tensor, downscale_factor: int) -> Tensor:
    (batch, depth, height, width), n = x.shape, downscale_factor
    cells = x.reshape(batch, depth, height // n, n, width // n, n)
    return cells.permute(0, 1, 3, 5, 2, 4).flatten(1, 3)


def _instance_norm(x: Tensor, running_mean: Any, weight: Any, bias: Any, eps: Any, **_: Any) -> Any:
    if running_mean is not None:
        return NotImplemented
    return functional.group_norm(x, x.size(1), weight, bias, eps)


def _cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    dim = dim - max(x1.ndim, x2.ndim) if dim >= 0 else dim
    a, b = (functional.normalize(x, dim=dim, eps=eps) for x in (x1, x2))
    return (a * b).sum(dim)


def _bilinear(x1: Tensor, x2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    y = (torch.einsum("...i,oij->...oj", x1, weight) * x2.unsqueeze(-2)).sum(-1)
    return y if bias is None else y + bias


def _tensordot(a: Tensor, b: Tensor, dims: Any = 2, out: None = None) -> Tensor:
    own, other = (range(-dims, 0), range(dims)) if isinstance(dims, int) else dims
    left, right = ascii_letters[: a.ndim], list(ascii_letters[-b.ndim :])
    for mine, theirs in zip(own, other, strict=True):
        right[theirs] = left[mine]
    both = left + "".join(right)
    kept = "".join(letter for letter in both if both.count(letter) == 1)
    return torch.einsum(f"{left},{''.join(right)}->{kept}", a, b)


def _diagonal(x: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Any:
    if offset:
        return NotImplemented
    others = [axis for axis in range(x.ndim) if axis not in (dim1 % x.ndim, dim2 % x.ndim)]
    places = torch.arange(torch.tensor([x.size(dim1), x.size(dim2)]).min().item())
    return x.permute(*others, dim1, dim2)[..., places, places]


def _diag_embed(x: Tensor) -> Tensor:
    return torch.where(torch.eye(x.size(-1), dtype=torch.bool), x.unsqueeze(-1), 0)


def _diff(x: Tensor, n: int = 1, dim: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    if not n:
        return x
    x = torch.cat([each for each in (prepend, x, append) if each is not None], dim)
    before = (slice(None),) * (dim % x.ndim)
    return reduce(lambda y, _: y[(*before, slice(1, None))] - y[(*before, slice(-1))], range(n), x)


def _nan_to_num(x: Tensor, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Tensor:
    largest = torch.finfo(x.dtype).max
    x = x.masked_fill(x.isnan(), nan or 0.0)
    x = x.masked_fill(x == math.inf, largest if posinf is None else posinf)
    return x.masked_fill(x == -math.inf, -largest if neginf is None else neginf)


def _index_add(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    places = index[(..., *[None] * (x.ndim - 1 - dim % x.ndim))]
    return x.scatter_add(dim, places.expand_as(source), source)


def _index_copy(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Any:
    if not (x.ndim and source.ndim):
        return NotImplemented
    places = index[(..., *[None] * (x.ndim - 1 - dim % x.ndim))]
    return x.scatter(dim, places.expand_as(source), source)


def _histc(x: Tensor, bins: Any = 100, min: Any = 0, max: Any = 0) -> Any:
    if plain(min) == plain(max):  # It takes its range from the values.
        return NotImplemented
    x = x.flatten()[:, None]
    places = ((x - min) * bins / (max - min)).floor().clamp_max(bins - 1)
    return ((places == torch.arange(bins, device=x.device)) & (x <= max)).sum(0).to(x.dtype)


def _var_mean(x: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
    variance = x.var(*args, **kwargs)
    # A bool in the place of the axis is `unbiased`.
    dim = args[0] if args and not isinstance(args[0], bool) else kwargs.get("dim")
    return variance, x.mean(dim, keepdim=variance.ndim == x.ndim)


def _clamp(x: Tensor, min: Any = None, max: Any = None) -> Any:
    """Tensors may cross as bounds. The upper one then wins, unlike in other frameworks."""
    if isinstance(min, Tensor) and isinstance(max, Tensor):
        return x.clamp_min(min).clamp_max(max)
    return NotImplemented


def _sinc(x: Tensor) -> Tensor:
    angles = math.pi * x.masked_fill(x == 0, 1.0)
    return (angles.sin() / angles).masked_fill(x == 0, 1.0)


def _sort(x: Tensor, dim: int = -1, descending: bool = False, stable: Any = None) -> Any:
    return x.topk(x.size(dim), dim, largest=descending)


def _bucketize(x: Tensor, boundaries: Tensor, right: bool = False, **_: Any) -> Tensor:
    return (x[..., None] >= boundaries if right else x[..., None] > boundaries).sum(-1)


def _loss(of_error: Callable[[Tensor], Tensor]) -> Callable[..., Any]:
    def loss(x: Tensor, target: Tensor, reduction: str = "mean", **others: Any) -> Any:
        if any(each is not None for each in others.values()):
            return NotImplemented
        each = of_error(x - target)
        return each if reduction == "none" else getattr(each, reduction)()

    return loss


def _broadcast(*tensors: Tensor) -> tuple[Tensor, ...]:
    zeros = reduce(torch.add, map(torch.zeros_like, tensors))
    return tuple(x.expand_as(zeros) for x in tensors)


def _new(x: Tensor, *given: Any) -> Tensor:
    return x.new_tensor(*given) if isinstance(given[0], list) else x.new_empty(*given)


def _pad(x: Tensor, pad: Any, mode: str = "constant", value: Any = None) -> Any:
    """A width that follows a size may cut at one size and pad at another, so a cut is a slice."""
    cuts = [isinstance(width, Followed) and plain(width) < 0 for width in pad]
    if not any(cuts):
        return NotImplemented
    for place, width in enumerate(pad):
        if cuts[place]:
            part = slice(width) if place % 2 else slice(-width, None)
            x = x[(*[slice(None)] * (x.ndim - 1 - place // 2), part)]
    return functional.pad(
        x, [0 if cut else n for n, cut in zip(pad, cuts, strict=True)], mode, value
    )


def _uniform(x: Tensor, low: Any = 0, high: Any = 1) -> Tensor:
    drawn = torch.rand(x.shape, device=x.device)
    return drawn if (plain(low), plain(high)) == (0, 1) else low + (high - low) * drawn


def _normal(mean: Any, std: Any = 1.0, size: Any = None, device: Any = None) -> Tensor:
    like = mean if isinstance(mean, Tensor) else std
    if size is not None:
        return mean + std * torch.randn(size, device=device)
    return mean + std * torch.randn(like.shape, device=like.device)


def _bernoulli(x: Tensor, p: Any = 0.5) -> Tensor:
    return (torch.rand(x.shape, device=x.device) <= p).to(x.dtype)


def _plain_cell(activation: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda x, state, w_x, w_h, b_x, b_h: activation(
        functional.linear(x, w_x, b_x) + functional.linear(state, w_h, b_h)
    )


EXPANSIONS: dict[str, Callable[..., Any]] = {
    **{name: undispatched(getattr(functional, name)) for name in _OWN_BODIES.split()},
    "_threshold": lambda x, threshold, value, inplace=False: x.masked_fill(x <= threshold, value),
    "addcdiv": lambda x, a, b, value=1: x + value * a / b,
    "addcmul": lambda x, a, b, value=1: x + value * a * b,
    "argsort": lambda x, *args, **kwargs: _sort(x, *args, **kwargs).indices,
    "bernoulli": lambda x, p=None: _bernoulli(x, x if p is None else p),
    "bernoulli_": _bernoulli,
    "bilinear": _bilinear,
    "broadcast_tensors": _broadcast,
    "bucketize": _bucketize,
    "cdist": lambda x1, x2, p=2, **_: (x1.unsqueeze(-2) - x2.unsqueeze(-3)).norm(p, -1),
    "celu": lambda x, alpha=1.0, inplace=False: alpha * functional.elu(x / alpha),
    "channel_shuffle": lambda x, groups: x.unflatten(1, (groups, -1)).transpose(1, 2).flatten(1, 2),
    "clamp": _clamp,
    "clip": _clamp,
    "cosine_similarity": _cosine_similarity,
    "data": lambda x: x.detach(),
    "diag": lambda x: _diag_embed(x) if x.ndim == 1 else _diagonal(x),
    "diag_embed": _diag_embed,
    "diagonal": _diagonal,
    "diff": _diff,
    "exp2": lambda x: 2.0**x,
    "fmod": lambda x, other: x - other * torch.div(x, other, rounding_mode="trunc"),
    "fold": _fold,
    "hardshrink": lambda x, lambd=0.5: x.masked_fill(x.abs() <= lambd, 0.0),
    "histc": _histc,
    "hstack": lambda tensors: torch.cat(tensors, int(tensors[0].ndim > 1)),
    "im2col": _patches,
    "index_add": _index_add,
    "index_copy": _index_copy,
    "instance_norm": _instance_norm,
    "l1_loss": _loss(torch.abs),
    "lerp": lambda x, end, weight: x + weight * (end - x),
    "logit": lambda x: (x / (1 - x)).log(),
    "mse_loss": _loss(torch.square),
    "nan_to_num": _nan_to_num,
    "new": _new,
    "normal": _normal,
    "normal_": lambda x, mean=0.0, std=1.0: _normal(mean, std, x.shape, x.device),
    "pad": _pad,
    "pairwise_distance": lambda a, b, p=2, eps=1e-6, keepdim=False: (a - b + eps).norm(
        p, -1, keepdim
    ),
    "pixel_unshuffle": _pixel_unshuffle,
    "rand_like": lambda x, **_: torch.rand(x.shape, device=x.device),
    "randn_like": lambda x, **_: torch.randn(x.shape, device=x.device),
    "rnn_relu_cell": _plain_cell(torch.relu),
    "rnn_tanh_cell": _plain_cell(torch.tanh),
    "sinc": _sinc,
    "softshrink": lambda x, lambd=0.5: x - x.clamp(-lambd, lambd),
    "sort": _sort,
    "tensordot": _tensordot,
    "uniform": _uniform,
    "var_mean": _var_mean,
    "vstack": lambda tensors: torch.cat([x if x.ndim > 1 else x[None] for x in tensors]),
}
