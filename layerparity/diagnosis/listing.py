"""Operations and source lines in words."""

import linecache
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from layerparity.diagnosis.findings import Branch
from layerparity.report import Fault, Step
from parity_core.graph.nodes import Node

MOST_STEPS, CONTEXT = 14, 2
# Arguments that never tell two ports apart.
_IDLE = frozenset(
    """inplace in_place out device dtype layout pin_memory requires_grad memory_format cudnn_enabled
    _stacklevel use_cudnn_on_gpu data_format grad_a grad_b grad_x grad_y Truncate keep_dims keepdim
    explicit_paddings begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask
    return_indices return_complex transposed in_features out_features in_channels out_channels
    units filters name use_cudnn use_bias bias norm_type num_embeddings input_dim""".split()
)


def in_words(value: Any) -> str:
    if isinstance(value, slice):
        return ":".join(
            "" if end is None else str(end) for end in (value.start, value.stop, value.step)
        ).removesuffix(":")
    if isinstance(value, tuple) and any(isinstance(part, slice) for part in value):
        return f"[{', '.join(map(in_words, value))}]"
    return (
        "..."
        if value is Ellipsis
        else f"{value:.6g}"
        if isinstance(value, float)
        else repr(value)[:60]
    )


def _call(name: str, arguments: dict[str, Any]) -> str:
    kept = (
        (n, v)
        for n, v in arguments.items()
        if n not in _IDLE and v is not None and (n, v) != ("alpha", 1)
    )
    return f"{name}({', '.join(('' if n.isdigit() else f'{n}=') + in_words(v) for n, v in kept)})"


def _operation(node: Node) -> str:
    signature, data = node.signature(), dict(node.data)
    arguments = {}
    for slot, value in enumerate(node.inputs):
        if not value.varies and not value.made_of and (slot not in data or value.array.size == 1):
            name = signature.operands[slot] if slot < len(signature.operands) else ""
            arguments[name if len(name) > 1 else str(slot)] = value.array.tolist()
    return _call(node.name, arguments | dict(signature.arguments))


def described(branch: Branch, node: Node) -> str:
    """A stock layer as the user wrote it, and any other operation with its arguments."""
    layer = branch.layer(node.call) if node.call and node.call.is_stock else None
    if layer is None or not layer.written or not any(value.varies for value in node.inputs):
        return _operation(node)
    usual = {
        n: v
        for n, v in layer.written.items()
        if v not in (False, 0, "zeros", "linear") or n == "align_corners"
    }
    shown = {
        n: v
        for n, v in usual.items()
        if set(np.ravel(v).tolist()) != {1}
        or n in ("ceil_mode", "align_corners", "axis", "dim", "padding")
    }
    return _call(layer.class_name, shown)


def steps_of(branch: Branch) -> list[Step]:
    """A stock layer is one step, which shows its inside where that is an operation or two."""
    region = branch.region
    nodes = region.own or region.nodes or ([region.user] if region.user else [])
    steps = []
    for call, group in groupby(
        nodes, lambda node: node.call if node.call and node.call.is_stock else node
    ):
        inside = list(group)
        fed = (node for node in inside if any(value.varies for value in node.inputs))
        text = described(branch, next(fed, inside[0]))
        telling = [_operation(node) for node in inside if node.computes]
        if call is not inside[0] and len(telling) <= 2 and text not in telling and telling:
            text += f": {', '.join(telling)}"
        steps.append(Step(text, next(iter(inside[0].lines), None)))
    if len(steps) > MOST_STEPS:
        return [
            *steps[: MOST_STEPS - 4],
            Step(f"and {len(steps) - MOST_STEPS + 1} more"),
            *steps[-3:],
        ]
    return steps


def with_code(fault: Fault) -> Fault:
    return replace(fault, code=_around(fault.source), port_code=_around(fault.port_source))


def _around(source: str | None) -> list[tuple[int, str]]:
    file, _, number = (source or ":0").rpartition(":")
    linecache.checkcache(file)
    numbers = range(max(int(number) - CONTEXT, 1), int(number) + CONTEXT + 1)
    return [
        (n, line.rstrip()[:200]) for n in numbers if file and (line := linecache.getline(file, n))
    ]
