"""Convolution, pooling and resizing. The channels are first, and each padding is even."""

from collections.abc import Sequence
from typing import Any

from layerparity.translation.writers.operands import is_just, sequence, short, unless_all
from layerparity.translation.writers.pytorch.operands import Tensor
from layerparity.translation.writers.pytorch.rules.table import (
    Context,
    through,
    writes,
    writes_layer,
)
from layerparity.translation.writers.table import call, false_if_absent
from parity_core.vocabulary import Op

Widths = Sequence[Sequence[Any]]
_LINEAR = {1: "linear", 2: "bilinear", 3: "trilinear"}


def _window(strides: list[Any], padding: Widths, dilations: list[Any]) -> dict[str, Any]:
    return {
        "stride": unless_all(1, strides),
        "padding": unless_all(0, [before for before, _ in padding]),
        "dilation": unless_all(1, dilations),
    }


@writes(Op.SAME_PAD)
def _same_pad(
    op: Context, x: Tensor, size: list[Any], strides: list[Any], value: Any, **_: Any
) -> str:
    given = sequence(size), sequence(strides)
    return call("same_pad", x, *given, value=None if is_just(value, 0) else value)


@writes(Op.CONV)
def _conv(op: Context, x: Tensor, kernel: Tensor, groups: Any, **given: Any) -> str:
    """Its bias is a step of its own."""
    settings = _window(given["strides"], given["padding"], given["dilations"])
    return call(f"F.conv{x.rank - 2}d", x, kernel, **settings, groups=unless_all(1, [groups]))


@writes_layer(Op.CONV, Op.CONV_TRANSPOSE)
def _conv_layer(op: Context, x: Tensor, kernel: Any, bias: Any, groups: int, **given: Any) -> str:
    is_transposed, window = op.op is Op.CONV_TRANSPOSE, kernel.shape[2:]
    channels, filters = op.size("in_channels", x.shape[1]), kernel.shape[is_transposed]
    is_depthwise = 1 < groups == x.shape[1]
    code = call(
        f"nn.Conv{'Transpose' * is_transposed}{x.rank - 2}d",
        channels,
        channels if is_depthwise and filters == groups else op.size("filters", filters),
        op.size("kernel_size", window[0]) if len(window) == 1 < window[0] else short(window),
        **_window(given["strides"], given["padding"], given["dilations"]),
        output_padding=unless_all(0, given.get("output_padding", [0])),
        groups=channels if is_depthwise else unless_all(1, [groups]),
        bias=false_if_absent(bias),
    )
    return through(op, x, code)


def _pooling(op: Context, size: list[Any], strides: list[Any], padding: Widths) -> str:
    """The settings, which are the same for the function and the layer."""
    widths = unless_all(0, [before for before, _ in padding])
    counts = False if widths and op.op is Op.AVG_POOL else None  # TensorFlow never does.
    return call("", short(size), stride=short(strides), padding=widths, count_include_pad=counts)[
        1:-1
    ]


@writes(Op.MAX_POOL, Op.AVG_POOL)
def _pool(op: Context, x: Tensor, size: Any, strides: Any, padding: Widths, **_: Any) -> str:
    return f"F.{op.op.name.lower()}{x.rank - 2}d({x}, {_pooling(op, size, strides, padding)})"


@writes_layer(Op.MAX_POOL, Op.AVG_POOL)
def _pool_layer(op: Context, x: Tensor, size: Any, strides: Any, padding: Widths, **_: Any) -> str:
    kind = f"nn.{'Max' if op.op is Op.MAX_POOL else 'Avg'}Pool{x.rank - 2}d"
    return through(op, x, f"{kind}({_pooling(op, size, strides, padding)})")


@writes(Op.RESIZE)
def _resize(
    op: Context,
    x: Tensor,
    axes: list[int],
    sizes: Any,
    factors: Any,
    mode: str,
    align_corners: bool,
    **_: Any,
) -> str:
    """torch resizes the last axes, which the layout may have left elsewhere."""
    order = [*(axis for axis in range(x.rank) if axis not in axes), *axes]
    code = call(
        "F.interpolate",
        x.rearranged(order),
        size=sequence(sizes) if sizes else None,
        scale_factor=short(factors) if factors else None,
        mode=repr(_LINEAR[len(axes)] if mode == "linear" else mode),
        align_corners=align_corners or None,
    )
    return x.with_code(code).rearranged([order.index(axis) for axis in range(x.rank)]).code
