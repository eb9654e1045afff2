"""How to pad by hand as a stock layer of the reference does by itself."""

from layerparity.diagnosis.branches import Branch, stock_call
from parity_core.layers import Kind
from parity_core.vocabulary import Op, op_of


def padding_fix(reference: Branch) -> str | None:
    """None unless the reference's layer does all of its own padding."""
    layer = reference.stock_layer
    pads = (node for node in reference.region.own if op_of(node.name) is Op.PAD)
    if not layer or not all(map(stock_call, pads)):
        return None
    padding = layer.written.get("padding")
    if layer.kind is Kind.TRANSPOSED and isinstance(padding, tuple):
        extra = layer.written.get("output_padding", (0,))[0]
        return f"use VALID padding, and crop ({padding[0]}, {padding[0] - extra}) off the result"
    if layer.kind is Kind.LINEAR and isinstance(padding, tuple):
        if not any(padding):
            return "use VALID padding"
        widths = ", ".join(dict.fromkeys(f"({size}, {size})" for size in padding))
        return f"pad {widths} with {layer.written.get('padding_mode', 'zeros')} and use VALID"
    if padding == "same" and "strides" in layer.written:
        return (
            "pad each length n by max((ceil(n / stride) - 1) * stride + kernel - n, 0), the "
            "smaller half before, and use no padding in the layer"
        )
    return None
