"""The two agree inside and differ at the edges, perhaps once one of them is padded otherwise."""

from collections.abc import Iterator

import numpy as np

from layerparity.diagnosis.experiments import partial_results
from layerparity.diagnosis.findings import PORT, REFERENCE, Branch, Branches, Finding
from layerparity.diagnosis.listing import described
from parity_core.arrays import Array
from parity_core.graph.likeness import SORTABLE, Content
from parity_core.layers import Kind
from parity_core.operations import PADS, WINDOWS


def padding(branches: Branches) -> Finding | None:
    windows = [
        [node for node in b.region.nodes if node.name in WINDOWS or node.name in PADS]
        for b in branches
    ]
    if not any(windows) or branches[PORT].tolerance > SORTABLE:
        return None
    for branch in branches:
        for changed, result in partial_results(branch):
            if _agrees_inside(result, branch):
                seen = (
                    f"with the {branch.role}'s padding changed, the two agree"
                    if changed
                    else "the two agree"
                )
                ours, theirs = (
                    " after ".join(dict.fromkeys(described(b, n) for n in nodes[::-1][:2]))
                    or "code of its own"
                    for b, nodes in zip(branches, windows, strict=True)
                )
                evidence = (
                    f"{seen} away from the edges; the reference has {ours} and the port {theirs}"
                )
                fix = (
                    padding_fix(branches[REFERENCE])
                    or f"handle the edges as the reference's {ours} does"
                )
                return Finding(
                    "padding", evidence, fix, [next(iter(nodes), None) for nodes in windows]
                )
    return None


def _agrees_inside(result: Array, branch: Branch) -> bool:
    """Whether the other side has every value of the middle position, and of a good share of all."""
    if result.ndim < 2 or not result.size or not branch.other_array.size:
        return False
    found = Content(result, branch.tolerance).found_in(branch.other_content)
    distinct = np.unique(result[found]).size
    is_alike = max(result.size, branch.other_array.size) < 1.9 * min(
        result.size, branch.other_array.size
    )
    return (
        is_alike
        and distinct > max(3, np.unique(result).size // 8)
        and any(found[m].all() for m in _middles(result.shape))
    )


def _middles(shape: tuple[int, ...]) -> Iterator[tuple[int | slice, ...]]:
    """With channels first, and with channels last."""
    for whole in {(0, 1), (0, len(shape) - 1)} if len(shape) > 2 else {(0,)}:
        yield tuple(slice(None) if axis in whole else size // 2 for axis, size in enumerate(shape))


def padding_fix(reference: Branch) -> str | None:
    """Where the reference's layer does all of its own padding, how to do the same by hand."""
    layer = reference.stock_layer
    pads_itself = all(
        node.call and node.call.is_stock for node in reference.region.own if node.name in PADS
    )
    if not layer or not pads_itself:
        return None
    amount, mode = layer.written.get("padding"), layer.written.get("padding_mode", "zeros")
    sizes = amount if isinstance(amount, tuple) else (amount,)
    if layer.kind is Kind.TRANSPOSED and isinstance(amount, tuple):
        extra = layer.written.get("output_padding", (0,))[0]
        return f"use VALID padding, and crop ({amount[0]}, {amount[0] - extra}) off the result"
    if layer.kind is Kind.LINEAR and isinstance(amount, tuple):
        widths = ", ".join(dict.fromkeys(f"({size}, {size})" for size in sizes))
        return f"pad {widths} with {mode} and use VALID" if any(sizes) else "use VALID padding"
    if amount == "same" and "strides" in layer.written:
        return (
            "pad each length n by max((ceil(n / stride) - 1) * stride + kernel - n, 0), the "
            "smaller half before, and use no padding in the layer"
        )
    return None
