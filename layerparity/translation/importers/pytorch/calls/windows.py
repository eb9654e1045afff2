"""What slides over or resamples the axes of space: convolutions, pools and resizing."""

from typing import Any

from layerparity.translation.importers.pytorch.calls.table import (
    Call,
    NoSite,
    NotDescribed,
    Site,
    for_each_axis,
    rank_of,
    reads,
    require_a_batch,
)
from layerparity.translation.ir.program import Value, number_in
from parity_core.vocabulary import Op


def _window(rank: int, stride: Any, padding: Any, dilation: Any) -> dict[str, Any]:
    return {
        "strides": for_each_axis(stride, rank),
        "padding": [(width, width) for width in for_each_axis(padding, rank)],
        "dilations": for_each_axis(dilation, rank),
        "channels_last": False,
    }


@reads(Op.CONV)
def conv(
    site: NoSite,
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: Any = 1,
    padding_mode: str = "zeros",
) -> Call:
    require_a_batch(x, rank_of(weight))
    window = _window(rank_of(x) - 2, stride, 0 if isinstance(padding, str) else padding, dilation)
    if padding == "same":
        pairs = zip(weight.shape[2:], window["dilations"], strict=True)
        reaches = [(size - 1) * number_in(gap) for size, gap in pairs]
        window["padding"] = [(reach // 2, reach - reach // 2) for reach in reaches]
    mode = "constant" if padding_mode == "zeros" else padding_mode
    return Call(Op.CONV, x=x, kernel=weight, bias=bias, **window, groups=groups, padding_mode=mode)


@reads(Op.CONV_TRANSPOSE)
def conv_transpose(
    site: NoSite,
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: Any = 1,
    dilation: Any = 1,
) -> Call:
    require_a_batch(x, rank_of(weight))
    rank = rank_of(x) - 2
    return Call(
        Op.CONV_TRANSPOSE,
        x=x,
        kernel=weight,
        bias=bias,
        **_window(rank, stride, padding, dilation),
        groups=groups,
        output_padding=for_each_axis(output_padding, rank),
    )


def pool(op: Op, rank: int, x: Any, size: Any, stride: Any, padding: Any, **rest: Any) -> Call:
    require_a_batch(x, rank + 2)
    sizes = for_each_axis(size, rank)
    window = _window(rank, stride or size, padding, rest.pop("dilation", 1))
    if not any(isinstance(each, Value) and each.free for each in sizes):
        flags = {name: bool(each) for name, each in rest.items()}
        return Call(op, x=x, size=sizes, **window, **flags)
    is_padded = any(number_in(width) for width, _ in window["padding"])
    if tuple(map(number_in, sizes)) != x.shape[2:] or is_padded:
        raise NotDescribed("with a window that varies, but is not the whole input")
    whole = Op.ADAPTIVE_MAX_POOL if op is Op.MAX_POOL else Op.ADAPTIVE_AVG_POOL
    return Call(whole, x=x, axes=list(range(2, rank + 2)), sizes=[1] * rank)


def _rank_in(name: str) -> int:
    """As in "max_pool2d"."""
    return int(name[-2])


@reads(Op.MAX_POOL)
def _max_pool(
    site: Site,
    x: Value,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Call:
    window = _rank_in(site.name), x, kernel_size, stride, padding
    return pool(Op.MAX_POOL, *window, dilation=dilation, ceil_mode=ceil_mode)


@reads(Op.AVG_POOL)
def _avg_pool(
    site: Site,
    x: Value,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Any = None,
) -> Call:
    if divisor_override:
        raise NotDescribed("with divisor_override")
    window = _rank_in(site.name), x, kernel_size, stride, padding
    return pool(Op.AVG_POOL, *window, ceil_mode=ceil_mode, counts_padding=count_include_pad)


@reads(Op.ADAPTIVE_AVG_POOL, Op.ADAPTIVE_MAX_POOL)
def _adaptive(site: Site, x: Value, output_size: Any, return_indices: bool = False) -> Call:
    rank = _rank_in(site.name)
    given = zip(range(x.rank - rank, x.rank), for_each_axis(output_size, rank), strict=True)
    sizes = {axis: size for axis, size in given if size is not None}
    return Call(site.op, x=x, axes=list(sizes), sizes=list(sizes.values()))


@reads(Op.RESIZE)
def _interpolate(
    site: Site,
    x: Value,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: Any = None,
    recompute_scale_factor: Any = None,
    antialias: bool = False,
) -> Call:
    if antialias:
        raise NotDescribed("with antialias")
    return Call(
        Op.RESIZE,
        x=x,
        axes=list(range(2, x.rank)),
        sizes=[] if size is None else for_each_axis(size, x.rank - 2),
        factors=[] if scale_factor is None else for_each_axis(scale_factor, x.rank - 2),
        mode="linear" if mode.endswith("linear") else mode.removeprefix("bi"),
        align_corners=bool(align_corners),
        exact_factors=not recompute_scale_factor,
    )


@reads(Op.GRID_SAMPLE)
def _grid_sample(
    site: Site,
    x: Value,
    grid: Value,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: Any = None,
) -> Call:
    if x.rank != 4 or mode == "bicubic" or padding_mode == "reflection":
        raise NotDescribed("of volumes, bicubic or with reflection")
    settings = {"mode": mode, "padding_mode": padding_mode, "align_corners": bool(align_corners)}
    return Call(Op.GRID_SAMPLE, x=x, grid=grid, **settings, channels_last=False)


@reads(Op.PIXEL_SHUFFLE)
def _pixel_shuffle(site: Site, x: Value, upscale_factor: Any) -> Call:
    if x.rank != 4:
        raise NotDescribed("on anything but a batch of images")
    return Call(Op.PIXEL_SHUFFLE, x=x, factor=upscale_factor, channels_last=False)
