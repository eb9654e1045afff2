"""Padding, convolution, pooling and resizing."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from layerparity.translation.writing.operands import Laid, NoRule, Tensor, listed, sequence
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
        cuts = [slice(f"-{a}" if a < 0 else None, b if b < 0 else None) for a, b in ends]
        code, ends = (
            f"({code})[{index_code(cuts)}]",
            [(a if a >= 0 else 0, b if b >= 0 else 0) for a, b in ends],
        )
    how = ", mode='reflect'" if mode == "reflect" else f", constant_values={value}" * bool(value)
    return x.then(f"ops.pad({code}, [{', '.join(map(sequence, ends))}]{how})")


def each_axis(setting: Any, rank: int) -> list[Any]:
    given = listed([setting])
    return given * rank if len(given) == 1 else given


def short(settings: Sequence[Any]) -> str:
    return f"{settings[0]}" if len(set(settings)) == 1 else sequence(settings)


def _padded(op: Context, x: Tensor, padding: Sequence[Any], value: Any = None) -> str:
    widths = [n for each in reversed(padding) for n in (each, each)]
    return pad(op, x, widths, value=value).code if any(padding) else x.code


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
    settings = f"{short(each_axis(stride, rank))}, dilation_rate={short(each_axis(dilation, rank))}"
    if isinstance(padding, str):
        padding, settings = 0, f"{settings}, padding={padding!r}"
    given = _padded(op, x, each_axis(padding, rank))
    if 1 < groups == x.shape[1] == weight.shape[0] and rank < 3:
        kernel = weight.laid((*range(2, weight.rank), 0, 1))
        code = f"ops.depthwise_conv({given}, {kernel}, {settings})"
    elif groups > 1:  # Keras would compile a grouped one for each shape, and LiteRT has none.
        parts = (
            f"zip(ops.split({given}, {groups}, -1), ops.split({kernel}, {groups}, -1), strict=True)"
        )
        code = f"ops.concatenate([ops.conv(*group, {settings}) for group in {parts}], -1)"
    else:
        code = f"ops.conv({given}, {kernel}, {settings})"
    return x.then(affine(code, None, bias))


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
    x, rank = x.channels_last(), x.rank - 2
    size, steps, ends = (
        each_axis(each, rank) for each in (kernel_size, stride or kernel_size, padding)
    )
    # One step less than a stride more lets a last, partial window in.
    more = [
        min(step - 1, n - 1 - end) * ceil_mode
        for step, n, end in zip(steps, size, ends, strict=True)
    ]
    widths = [
        n for end, extra in zip(ends[::-1], more[::-1], strict=True) for n in (end, end + extra)
    ]
    given = pad(op, x, widths, value="-math.inf").code if any(widths) else x.code
    return x.then(f"ops.max_pool({given}, {short(size)}, {short(steps)})")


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
    if ceil_mode or divisor_override:
        raise NoRule("with ceil_mode or divisor_override")
    x, rank = x.channels_last(), x.rank - 2
    size, steps, ends = (
        each_axis(each, rank) for each in (kernel_size, stride or kernel_size, padding)
    )
    ones = replace(x, code=f"ops.ones_like({x.code})")
    pooled = [
        f"ops.average_pool({_padded(op, y, ends)}, {short(size)}, {short(steps)})"
        for y in (x, ones)
    ]
    return x.then(pooled[0] if count_include_pad or not any(ends) else " / ".join(pooled))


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


for _rank in (1, 2):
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
    factors = [] if size else each_axis(scale_factor, len(axes))
    if antialias or not (mode == "nearest" or "linear" in mode) or any(f % 1 for f in factors):
        raise NoRule(f"in mode {mode!r} with these settings")
    sizes = (
        each_axis(size, len(axes))
        if size
        else [f"{x.size(a)} * {int(f)}" for a, f in zip(axes, factors, strict=True)]
    )
    code, how = (
        x.code,
        ", linear=True" * (mode != "nearest") + ", corners=True" * bool(align_corners),
    )
    for axis, new in zip(axes, sizes, strict=True):
        code = f"resized({code}, {new}, {x.order.index(axis)}{how})"
    return x.then(code)


@operation("pixel_shuffle")
def _pixel_shuffle(op: Context, x: Tensor, upscale_factor: Any) -> Laid:
    x, n = x.channels_last(), upscale_factor
    batch, height, width, depth = x.size(0), x.size(2), x.size(3), f"{x.size(1)} // {n} ** 2"
    cells = f"ops.reshape({x.code}, {sequence([batch, height, width, depth, n, n])})"
    shape = sequence([batch, f"{height} * {n}", f"{width} * {n}", depth])
    return x.then(f"ops.reshape(ops.transpose({cells}, (0, 1, 4, 2, 5, 3)), {shape})")
