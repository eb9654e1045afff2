"""Padding, convolution, pooling and resizing."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

from layerparity.translation.writing.operands import (
    Laid,
    NoRule,
    Number,
    Tensor,
    listed,
    number,
    sequence,
)
from layerparity.translation.writing.rules.indexing import index_code
from layerparity.translation.writing.rules.networks import affine
from layerparity.translation.writing.rules.table import OPERATIONS, Context, operation


@operation("pad")
def pad(
    op: Context, x: Tensor, pad: Sequence[Any], mode: str = "constant", value: Any = None
) -> Laid:
    x = x.whole()
    widths = {x.rank - 1 - i // 2: (pad[i], pad[i + 1]) for i in range(0, len(pad), 2)}
    code = x.code
    if mode in ("replicate", "circular"):
        for axis, (left, right) in widths.items():
            places, size = f"ops.arange(-{left}, {x.size(axis)} + {right})", x.size(axis)
            places = (
                f"{places} % {size}" if mode == "circular" else f"ops.clip({places}, 0, {size} - 1)"
            )
            code = f"ops.take({code}, {places}, axis={x.axis(axis)})"
        return x.then(code)
    ends = [widths.get(axis, (0, 0)) for axis in x.order]
    if any(n < 0 for n in pad):
        cuts = [slice(_negated(a) if a < 0 else None, b if b < 0 else None) for a, b in ends]
        code, ends = (
            f"({code})[{index_code(cuts)}]",
            [(a if a >= 0 else 0, b if b >= 0 else 0) for a, b in ends],
        )
    if not any(n.is_free if isinstance(n, Number) and not n else n for end in ends for n in end):
        return x.then(code)
    how = ", mode='reflect'" if mode == "reflect" else f", constant_values={value}" * bool(value)
    return x.then(f"ops.pad({code}, [{', '.join(map(sequence, ends))}]{how})")


def _negated(n: Any) -> Any:
    return f"-{n}" if n.is_free else number(-n)


def each_axis(setting: Any, rank: int) -> list[Any]:
    given = listed([setting])
    return given * rank if len(given) == 1 else given


def short(settings: Sequence[Any]) -> str:
    return f"{settings[0]}" if len(set(settings)) == 1 else sequence(settings)


def _at_both_ends(padding: Sequence[Any]) -> list[Any]:
    """As `pad` takes it: the last axis first."""
    return [n for each in reversed(padding) for n in (each, each)]


@operation("conv1d conv2d conv3d")
def _conv(
    op: Context,
    x: Tensor,
    weight: Tensor,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: Any = 1,
) -> Laid:
    x, rank = x.channels_last(), weight.rank - 2
    if x.rank != weight.rank:
        raise NoRule("without a batch axis")
    kernel = weight.laid((*range(2, weight.rank), 1, 0))
    steps, gaps = each_axis(stride, rank), each_axis(dilation, rank)
    is_depthwise = 1 < groups == x.shape[1] == weight.shape[0] and rank < 3
    can_stride = keras_can_stride(steps, gaps, is_depthwise)
    settings = f"{short(steps) if can_stride else 1}, dilation_rate={short(gaps)}"
    if isinstance(padding, str):
        padding, settings = 0, f"{settings}, padding={padding!r}"
    given = pad(op, x, _at_both_ends(each_axis(padding, rank))).code
    if is_depthwise:
        kernel = weight.laid((*range(2, weight.rank), 0, 1))
        code = f"ops.depthwise_conv({given}, {kernel}, {settings})"
    else:
        code = _by_groups("conv", given, kernel, settings, groups)
    skipping = "" if can_stride else f"[:, {', '.join(f'::{step}' for step in steps)}]"
    return x.then(affine(code + skipping, None, bias))


def keras_can_stride(steps: Sequence[int], gaps: Sequence[int], is_depthwise: bool) -> bool:
    return 1 in (max(steps), max(gaps)) and not (is_depthwise and len(set(steps)) > 1)


def _by_groups(function: str, x: str, kernel: str, settings: str, groups: Any) -> str:
    """Keras would compile a grouped one for each shape, and LiteRT has none."""
    if groups == 1:
        return f"ops.{function}({x}, {kernel}, {settings})"
    parts = f"zip(ops.split({x}, {groups}, -1), ops.split({kernel}, {groups}, -1), strict=True)"
    return f"ops.concatenate([ops.{function}(*group, {settings}) for group in {parts}], -1)"


@operation("conv_transpose1d conv_transpose2d conv_transpose3d")
def _conv_transpose(
    op: Context,
    x: Tensor,
    weight: Tensor,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: Any = 1,
    dilation: Any = 1,
) -> Laid:
    x, rank = x.channels_last(), weight.rank - 2
    if x.rank != weight.rank or set(listed([dilation])) != {1}:
        raise NoRule("with dilation, or without a batch axis")
    kernel = weight.laid((*range(2, weight.rank), 1, 0))
    settings = f"{short(each_axis(stride, rank))}, output_padding=0"
    y = replace(x, code=_by_groups("conv_transpose", x.code, kernel, settings, groups))
    ends = zip(each_axis(padding, rank)[::-1], each_axis(output_padding, rank)[::-1], strict=True)
    widths = [number(n) for cut, extra in ends for n in (-cut, extra - cut)]
    return x.then(affine(pad(op, y, widths).code, None, bias))


def _window_of(
    x: Tensor, kernel_size: Any, stride: Any, padding: Any, ceil_mode: bool
) -> tuple[str | None, list[Any], list[Any]]:
    """Its size and steps as code, or None if it spans all. Then the padding, as `pad` takes it:
    what was asked for, and what lets a last, partial window in."""
    size, steps, ends = (
        each_axis(each, x.rank - 2) for each in (kernel_size, stride or kernel_size, padding)
    )
    more = [
        min(step - 1, n - 1 - end) * ceil_mode
        for step, n, end in zip(steps, size, ends, strict=True)
    ]
    if any(n.is_free for n in size):
        if tuple(size) != x.shape[2:] or any(ends):
            raise NoRule("with a window that varies, but is not the whole input")
        return None, [], []
    asked = _at_both_ends(ends)
    return f"{short(size)}, {short(steps)}", asked, [n for end in more[::-1] for n in (0, end)]


@operation("max_pool1d max_pool2d max_pool3d")
def _max_pool(
    op: Context,
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Laid:
    if set(listed([dilation])) != {1}:
        raise NoRule("with dilation")
    window, asked, more = _window_of(x, kernel_size, stride, padding, ceil_mode)
    if not window:
        return _adaptive("max", x.rank - 2, op, x, 1)
    widths = [end + extra if extra else end for end, extra in zip(asked, more, strict=True)]
    x = x.channels_last()
    return x.then(f"ops.max_pool({pad(op, x, widths, value='-math.inf').code}, {window})")


@operation("avg_pool1d avg_pool2d avg_pool3d")
def _avg_pool(
    op: Context,
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Any = None,
) -> Laid:
    if divisor_override:
        raise NoRule("with divisor_override")
    window, asked, more = _window_of(x, kernel_size, stride, padding, ceil_mode)
    if not window:
        return _adaptive("mean", x.rank - 2, op, x, 1)

    def pooled(y: Tensor, edge: int) -> str:
        y = replace(y, code=pad(op, y, asked, value=edge).code)
        return f"ops.average_pool({pad(op, y, more).code}, {window})"

    x = x.channels_last()
    if not any(more) and (count_include_pad or not any(asked)):
        return x.then(pooled(x, 0))
    ones = replace(x, code=f"ops.ones_like({x.code})")
    return x.then(f"{pooled(x, 0)} / {pooled(ones, int(count_include_pad))}")


def _adaptive(
    name: str, rank: int, op: Context, x: Tensor, output_size: Any, return_indices: bool = False
) -> Laid:
    x, sizes = x.whole(), each_axis(output_size, rank)
    axes = [x.order.index(axis) for axis in range(x.rank - rank, x.rank)]
    if set(sizes) == {1}:
        return x.then(f"ops.{name}({x.code}, axis={tuple(axes)}, keepdims=True)")
    if name == "max":
        raise NoRule("to a size other than 1")
    code = x.code
    for size, axis in zip(sizes, axes, strict=True):
        code = code if size is None else f"binned_mean({code}, {size}, {axis})"
    return x.then(code)


for _rank in (1, 2, 3):
    OPERATIONS[f"adaptive_avg_pool{_rank}d"] = partial(_adaptive, "mean", _rank)
    OPERATIONS[f"adaptive_max_pool{_rank}d"] = partial(_adaptive, "max", _rank)


@operation("interpolate")
def _interpolate(
    op: Context,
    x: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: Any = None,
    recompute_scale_factor: Any = None,
    antialias: bool = False,
) -> Laid:
    x, axes = x.whole(), range(2, x.rank)
    if antialias:
        raise NoRule("with antialias")
    factors = each_axis(scale_factor, len(axes))
    sizes = each_axis(size, len(axes)) if size else [*map(partial(_scaled, x), axes, factors)]
    if mode == "area":
        return _adaptive("mean", len(axes), op, x, sizes)
    how = {"nearest-exact": ", exact=True", "bicubic": ", cubic=True"}.get(mode, "")
    how += ", corners=True" * bool(align_corners)
    code, helper = x.code, "nearest" if mode.startswith("nearest") else "resized"
    for axis, new, factor in zip(axes, sizes, factors, strict=True):
        # The sizes are rounded down, so their ratio may not be the factor.
        own = f", {factor}" * bool(factor and factor % 1 and not recompute_scale_factor)
        code = f"{helper}({code}, {new}, {x.order.index(axis)}{own}{how})"
    return x.then(code)


def _scaled(x: Tensor, axis: int, factor: float) -> str:
    ratio = Fraction(float(factor)).limit_denominator()
    return f"{x.size(axis)} * {ratio.numerator}" + f" // {ratio.denominator}" * (factor % 1 > 0)


@operation("pixel_shuffle")
def _pixel_shuffle(op: Context, x: Tensor, upscale_factor: Any) -> Laid:
    x, n = x.channels_last(), upscale_factor
    batch, height, width, depth = x.size(0), x.size(2), x.size(3), f"{x.size(1)} // {n} ** 2"
    cells = f"ops.reshape({x.code}, {sequence([batch, height, width, depth, n, n])})"
    shape = sequence([batch, f"{height} * {n}", f"{width} * {n}", depth])
    return x.then(f"ops.reshape(ops.transpose({cells}, (0, 1, 4, 2, 5, 3)), {shape})")
