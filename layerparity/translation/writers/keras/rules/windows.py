"""Convolution, pooling and resizing. The layout has put the channels last."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from layerparity.translation.writers.keras.operands import Tensor
from layerparity.translation.writers.keras.rules.shapes import Widths, padded
from layerparity.translation.writers.keras.rules.table import Context, through, writes, writes_layer
from layerparity.translation.writers.operands import (
    NoRule,
    number,
    sequence,
    short,
    unless_all,
)
from layerparity.translation.writers.table import affine, call, false_if_absent
from parity_core.vocabulary import Op

_RESIZING = {
    "nearest": ("nearest", ""),
    "nearest-exact": ("nearest", ", exact=True"),
    "linear": ("resized", ""),
    "cubic": ("resized", ", cubic=True"),
}


def _padded(x: Tensor, widths: Widths, mode: str = "constant", value: Any = 0) -> Tensor:
    """Along the axes of the window."""
    return x.with_code(padded(x, [(0, 0), *widths, (0, 0)], mode, value))


def _is_same(kernel: Any, padding: Widths, strides: list[Any], dilations: list[Any]) -> bool:
    """Whether Keras's "same" pads just so, and pads at all."""
    reaches = [(size - 1) * gap for size, gap in zip(kernel.shape[2:], dilations, strict=True)]
    same = [(reach // 2, reach - reach // 2) for reach in reaches]
    is_fixed = all(getattr(width, "is_literal", True) for ends in padding for width in ends)
    return is_fixed and any(reaches) and set(strides) == {1} and [*map(tuple, padding)] == same


def _can_stride(strides: Sequence[int], dilations: Sequence[int], is_depthwise: bool) -> bool:
    return 1 in (max(strides), max(dilations)) and not (is_depthwise and len(set(strides)) > 1)


def _by_groups(function: str, x: Tensor, kernel: Tensor, settings: str, groups: Any) -> str:
    """Keras would compile a grouped one for each shape, and LiteRT has none."""
    kernel = kernel.rearranged((*range(2, kernel.rank), 1, 0))
    if groups == 1:
        return f"ops.{function}({x}, {kernel}, {settings})"
    parts = f"zip(ops.split({x}, {groups}, -1), ops.split({kernel}, {groups}, -1), strict=True)"
    return f"ops.concatenate([ops.{function}(*group, {settings}) for group in {parts}], -1)"


@writes(Op.CONV)
def _conv(
    op: Context,
    x: Tensor,
    kernel: Tensor,
    bias: Tensor | None,
    strides: list[Any],
    padding: Widths,
    dilations: list[Any],
    groups: Any,
    padding_mode: str,
    **_: Any,
) -> str:
    is_depthwise = 1 < groups == x.shape[-1] == kernel.shape[0] and x.rank < 5
    can_stride = _can_stride(strides, dilations, is_depthwise)
    settings = f"{short(strides) if can_stride else 1}, dilation_rate={short(dilations)}"
    if padding_mode == "constant" and _is_same(kernel, padding, strides, dilations):
        settings += ", padding='same'"
    else:
        x = _padded(x, padding, padding_mode)
    if is_depthwise:
        by_channel = kernel.rearranged((*range(2, kernel.rank), 0, 1))
        code = f"ops.depthwise_conv({x}, {by_channel}, {settings})"
    else:
        code = _by_groups("conv", x, kernel, settings, groups)
    if not can_stride:
        code += f"[:, {', '.join(f'::{step}' for step in strides)}]"
    return affine(code, None, bias)


def _has_conv_layer(
    x: Any, groups: int, strides: list[int], dilations: list[int], **_: Any
) -> bool:
    is_depthwise = groups == x.shape[1] and x.rank < 5
    return (groups == 1 or is_depthwise) and _can_stride(strides, dilations, groups > 1)


@writes_layer(Op.CONV, when=_has_conv_layer)
def _conv_layer(
    op: Context,
    x: Tensor,
    kernel: Any,
    bias: Any,
    strides: list[int],
    padding: Widths,
    dilations: list[int],
    groups: int,
    padding_mode: str,
    **_: Any,
) -> str:
    (filters, _in, *window), rank = kernel.shape, x.rank - 2
    is_same = padding_mode == "constant" and _is_same(kernel, padding, strides, dilations)
    if padding_mode != "constant":
        x = _padded(x, padding, padding_mode)
    elif any(map(any, padding)) and not is_same:
        widths = short([before for before, _ in padding])
        x = x.with_code(f"{op.layer(f'layers.ZeroPadding{rank}D({widths})', 'padding')}({x})")
    size = op.size("kernel_size", window[0]) if rank == 1 < window[0] else short(window)
    settings = {
        "strides": unless_all(1, strides),
        "padding": "'same'" if is_same else None,
        "dilation_rate": unless_all(1, dilations),
        "use_bias": false_if_absent(bias),
    }
    if groups == 1:
        return through(op, x, f"layers.Conv{rank}D", op.size("filters", filters), size, **settings)
    times = unless_all(1, [filters // groups])
    return through(op, x, f"layers.DepthwiseConv{rank}D", size, depth_multiplier=times, **settings)


def _cropped_by(padding: Widths, output_padding: list[Any]) -> list[tuple[int, int]]:
    pairs = zip(padding, output_padding, strict=True)
    return [(before, after - extra) for (before, after), extra in pairs]


@writes(Op.CONV_TRANSPOSE)
def _conv_transpose(
    op: Context,
    x: Tensor,
    kernel: Tensor,
    bias: Tensor | None,
    strides: list[Any],
    padding: Widths,
    dilations: list[Any],
    groups: Any,
    output_padding: list[Any],
    **_: Any,
) -> str:
    if set(dilations) != {1}:
        raise NoRule("with dilation")
    settings = f"{short(strides)}, output_padding=0"
    whole = x.with_code(_by_groups("conv_transpose", x, kernel, settings, groups))
    widths = [[number(-cut) for cut in ends] for ends in _cropped_by(padding, output_padding)]
    return affine(_padded(whole, widths).code, None, bias)


def _has_transposed_layer(x: Any, kernel: Any, groups: int, **window: Any) -> bool:
    only_crops = all(
        min(ends) >= 0 for ends in _cropped_by(window["padding"], window["output_padding"])
    )
    covers = all(n >= step for n, step in zip(kernel.shape[2:], window["strides"], strict=True))
    return x.rank < 5 and only_crops and covers and groups == 1 == max(window["dilations"])


@writes_layer(Op.CONV_TRANSPOSE, when=_has_transposed_layer)
def _conv_transpose_layer(op: Context, x: Tensor, kernel: Any, bias: Any, **window: Any) -> str:
    rank, kind = x.rank - 2, f"layers.Conv{x.rank - 2}DTranspose"
    sizes = op.size("filters", kernel.shape[1]), short(kernel.shape[2:]), short(window["strides"])
    whole = through(op, x, kind, *sizes, use_bias=false_if_absent(bias))
    if not any(map(any, window["padding"])):
        return whole
    cuts = tuple(_cropped_by(window["padding"], window["output_padding"]))
    cropping = op.layer(f"layers.Cropping{rank}D({cuts if rank > 1 else cuts[0]})", "cropping")
    return f"{cropping}({whole})"


def _room_for_a_last_window(
    size: list[Any], strides: list[Any], padding: Widths, ceil_mode: bool
) -> list[int]:
    """The padding that lets a partial window in, as long as it starts inside the input."""
    windows = zip(size, strides, padding, strict=True)
    return [min(step - 1, n - 1 - ends[1]) if ceil_mode else 0 for n, step, ends in windows]


@writes(Op.MAX_POOL)
def _max_pool(
    op: Context,
    x: Tensor,
    size: list[Any],
    strides: list[Any],
    padding: Widths,
    dilations: list[Any],
    ceil_mode: bool,
    **_: Any,
) -> str:
    if set(dilations) != {1}:
        raise NoRule("with dilation")
    more = _room_for_a_last_window(size, strides, padding, ceil_mode)
    widths = [(a, b + extra if extra else b) for (a, b), extra in zip(padding, more, strict=True)]
    return f"ops.max_pool({_padded(x, widths, value='-math.inf')}, {short(size)}, {short(strides)})"


@writes(Op.AVG_POOL)
def _avg_pool(
    op: Context,
    x: Tensor,
    size: list[Any],
    strides: list[Any],
    padding: Widths,
    ceil_mode: bool,
    counts_padding: bool,
    **_: Any,
) -> str:
    more = _room_for_a_last_window(size, strides, padding, ceil_mode)

    def pooled(y: Tensor, edge: int) -> str:
        y = _padded(_padded(y, padding, value=edge), [(0, extra) for extra in more])
        return f"ops.average_pool({y}, {short(size)}, {short(strides)})"

    if not any(more) and (counts_padding or not any(map(any, padding))):
        return pooled(x, 0)
    return f"{pooled(x, 0)} / {pooled(x.with_code(f'ops.ones_like({x})'), int(counts_padding))}"


def _has_pooling_layer(padding: Widths, dilations: list[int], ceil_mode: bool, **_: Any) -> bool:
    return set(dilations) == {1} and not (ceil_mode or any(map(any, padding)))


@writes_layer(Op.MAX_POOL, Op.AVG_POOL, when=_has_pooling_layer)
def _pooling_layer(op: Context, x: Tensor, size: list[int], strides: list[int], **_: Any) -> str:
    kind = f"layers.{'Max' if op.op is Op.MAX_POOL else 'Average'}Pooling{x.rank - 2}D"
    return through(op, x, kind, short(size), short(strides))


@writes(Op.ADAPTIVE_MAX_POOL, Op.ADAPTIVE_AVG_POOL)
def _adaptive(op: Context, x: Tensor, axes: list[int], sizes: list[Any]) -> str:
    is_max = op.op is Op.ADAPTIVE_MAX_POOL
    if set(sizes) == {1}:
        return f"ops.{'max' if is_max else 'mean'}({x}, axis={tuple(axes)}, keepdims=True)"
    if is_max and sizes:
        raise NoRule("to a size other than 1")
    code = x.code
    for size, axis in zip(sizes, axes, strict=True):
        code = f"binned_mean({code}, {size}, {axis})"
    return code


@writes(Op.RESIZE)
def _resize(
    op: Context,
    x: Tensor,
    axes: list[int],
    sizes: list[Any],
    factors: list[Any],
    mode: str,
    align_corners: bool,
    exact_factors: bool,
) -> str:
    sizes = sizes or [_scaled(x, axis, factor) for axis, factor in zip(axes, factors, strict=True)]
    if mode == "area":
        return _adaptive(op, x, axes, sizes)
    if mode not in _RESIZING:
        raise NoRule(f"in the mode {mode}")
    (helper, how), code = _RESIZING[mode], x.code
    if align_corners:
        how += ", corners=True"
    for axis, size, factor in zip(axes, sizes, factors or [1] * len(axes), strict=True):
        # The sizes are rounded down, so their ratio may not be the factor.
        exact = f", {factor}" if exact_factors and factor % 1 else ""
        code = f"{helper}({code}, {size}, {axis}{exact}{how})"
    return code


def _scaled(x: Tensor, axis: int, factor: float) -> str:
    ratio = Fraction(float(factor)).limit_denominator()
    code = f"{x.size(axis)} * {ratio.numerator}"
    return code if ratio.denominator == 1 else f"{code} // {ratio.denominator}"


@writes(Op.GRID_SAMPLE)
def _grid_sample(
    op: Context,
    x: Tensor,
    grid: Tensor,
    mode: str,
    padding_mode: str,
    align_corners: bool,
    **_: Any,
) -> str:
    flags = {
        "corners": align_corners,
        "border": padding_mode == "border",
        "snap": mode == "nearest",
    }
    return call("sampled", x, grid, **{name: each or None for name, each in flags.items()})


@writes(Op.PIXEL_SHUFFLE)
def _pixel_shuffle(op: Context, x: Tensor, factor: Any, **_: Any) -> str:
    batch, height, width, depth = x.size(0), x.size(1), x.size(2), f"{x.size(3)} // {factor} ** 2"
    cells = f"ops.reshape({x}, {sequence([batch, height, width, depth, factor, factor])})"
    shape = sequence([batch, f"{height} * {factor}", f"{width} * {factor}", depth])
    return f"ops.reshape(ops.transpose({cells}, (0, 1, 4, 2, 5, 3)), {shape})"
