"""Operations and source lines in words.

A stock layer is shown as the user wrote it, less the settings that have their usual values. Any
other operation is shown as source code has it, such as `a / 2` or `mean(axis=-1)`.
"""

import linecache
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from layerparity.diagnosis.branches import Branch, stock_call
from layerparity.results import Fault, ListedCall
from parity_core.graph.nodes import Node, Value
from parity_core.vocabulary import Op, argument_of, op_of

# A longer list of calls keeps its start, and this many at its end.
MOST_CALLS, LAST_CALLS = 14, 3
# A stock layer shows its inside if that has no more operations than this.
MOST_SHOWN_INSIDE = 2
# The lines shown before and after a fault's line.
CONTEXT = 2
LONGEST_LINE, LONGEST_VALUE = 200, 60
# Arguments that never tell two ports apart, by the names that `argument_of` gives.
_IDLE = frozenset(
    """inplace in_place out device dtype layout pin_memory requires_grad memory_format cudnn_enabled
    _stacklevel use_cudnn_on_gpu data_format grad_a grad_b grad_x grad_y Truncate keepdims
    explicit_paddings begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask
    return_indices return_complex transposed in_features out_features in_channels out_channels
    units filters name use_cudnn use_bias bias norm_type num_embeddings input_dim""".split()
)
# For most settings, 1 is the usual value. For these it says something, as True does.
_SHOWN_AT_ONE = ("ceil_mode", "axis", "padding")


_SIGNS = {
    **{
        Op.ADD: "+",
        Op.SUB: "-",
        Op.MUL: "*",
        Op.DIV: "/",
        Op.FLOOR_DIV: "//",
        Op.MOD: "%",
        Op.POW: "**",
    },
    **{Op.EQUAL: "==", Op.NOT_EQUAL: "!=", Op.LESS: "<", Op.LESS_EQUAL: "<=", Op.GREATER: ">"},
    **{Op.GREATER_EQUAL: ">=", Op.AND: "&", Op.OR: "|"},
}
# torch's names for `1 - a` and the like.
_REFLECTED = ("rsub", "rdiv", "rpow")
# Each of these stands for operations that differ, so its own name would say too little.
_OF_MANY_KINDS = (Op.REARRANGE, Op.RANK, Op.RANDOM, Op.QUANTISE, Op.RESIZE, Op.RECURRENT, Op.SLICE)


def in_words(value: Any) -> str:
    if isinstance(value, slice):
        ends = ("" if end is None else str(end) for end in (value.start, value.stop, value.step))
        return ":".join(ends).removesuffix(":")
    if isinstance(value, tuple) and any(isinstance(part, slice) for part in value):
        return f"[{', '.join(map(in_words, value))}]"
    if value is Ellipsis:
        return "..."
    if isinstance(value, float):
        return f"{value:.6g}"
    return repr(value)[:LONGEST_VALUE]


def described(branch: Branch, node: Node) -> str:
    """The stock layer that runs it, or else the operation itself."""
    layer = branch.layer(stock_call(node))
    if layer is None or not layer.written or not _is_fed_from_the_input(node):
        return _operation(node)
    shown = {name: value for name, value in layer.written.items() if _is_telling(name, value)}
    return _call(layer.class_name, shown)


def result_in_words(node: Node) -> str:
    layer = stock_call(node)
    return f"the result of {layer.path if layer else name_of(node)}"


def listed_calls(branch: Branch) -> list[ListedCall]:
    """What a branch does, where all the operations of one stock layer are one call."""
    region = branch.region
    nodes = region.own or region.nodes or ([region.user] if region.user else [])
    groups = groupby(nodes, lambda node: stock_call(node) or node)
    calls = [_listed_call(branch, list(group)) for _, group in groups]
    if len(calls) <= MOST_CALLS:
        return calls
    first, last = calls[: MOST_CALLS - LAST_CALLS - 1], calls[-LAST_CALLS:]
    return [*first, ListedCall(f"and {len(calls) - len(first) - len(last)} more"), *last]


def with_code(fault: Fault) -> Fault:
    return replace(
        fault, code=_code_around(fault.source), port_code=_code_around(fault.port_source)
    )


def _is_fed_from_the_input(node: Node) -> bool:
    return any(value.varies for value in node.inputs)


def _is_telling(name: str, value: Any) -> bool:
    if name == "align_corners":  # Either value of it is a common slip.
        return True
    if value in (0, "zeros", "linear"):
        return False
    return set(np.ravel(value).tolist()) != {1} or argument_of(name) in _SHOWN_AT_ONE


def _call(name: str, arguments: dict[str, Any]) -> str:
    """An argument whose name is a number is shown by position."""
    shown = [
        in_words(value) if key.isdigit() else f"{key}={in_words(value)}"
        for key, value in arguments.items()
        if argument_of(key) not in _IDLE and value is not None and (key, value) != ("alpha", 1)
    ]
    return f"{name}({', '.join(shown)})"


def _operation(node: Node) -> str:
    signature, data = node.signature(), dict(node.data)
    constants = {}
    for slot, value in enumerate(node.inputs):
        is_setting = slot not in data or value.array.size == 1
        if is_setting and not (value.varies or value.made_of):
            name = signature.operands[slot] if slot < len(signature.operands) else ""
            # A name such as "x" or "y" tells the user nothing.
            constants[name if len(name) > 1 else str(slot)] = value.array.tolist()
    arguments = constants | dict(signature.arguments)
    if (op := op_of(node.name)) in _SIGNS and arguments.get("alpha", 1) == 1:
        return _with_a_sign(node, _SIGNS[op], arguments)
    if not node.name.islower():
        # TensorFlow lists every flag, set or not.
        arguments = {argument_of(name): x for name, x in arguments.items() if x is not False}
    return _call(name_of(node), arguments)


def name_of(node: Node) -> str:
    """As in source code. TensorFlow and the file formats have other names inside."""
    op = op_of(node.name)
    if node.name.islower() or op is None or op in _OF_MANY_KINDS:
        return node.name
    return op.name.lower()


def _with_a_sign(node: Node, sign: str, arguments: dict[str, Any]) -> str:
    """Tensors are called a and b."""
    letters = iter("ab")
    operands = [
        in_words(value.array.item()) if _is_a_number(value) else next(letters, "c")
        for value in node.inputs
    ]
    if len(operands) < 2:  # torch keeps a plain number among the arguments.
        operands.append(in_words(arguments.get("other", arguments.get("exponent"))))
    return f" {sign} ".join(operands[::-1] if node.name in _REFLECTED else operands)


def _is_a_number(value: Value) -> bool:
    return value.array.size == 1 and not (value.varies or value.made_of)


def _listed_call(branch: Branch, nodes: list[Node]) -> ListedCall:
    first = nodes[0]
    text = described(branch, next(filter(_is_fed_from_the_input, nodes), first))
    inside = [_operation(node) for node in nodes if node.computes]
    if stock_call(first) and 0 < len(inside) <= MOST_SHOWN_INSIDE and text not in inside:
        text += f": {', '.join(inside)}"
    return ListedCall(text, next(iter(first.lines), None))


def _code_around(source: str | None) -> list[tuple[int, str]]:
    if not source:
        return []
    file, _, number = source.rpartition(":")
    linecache.checkcache(file)
    numbers = range(max(int(number) - CONTEXT, 1), int(number) + CONTEXT + 1)
    lines = ((each, linecache.getline(file, each)) for each in numbers)
    return [(each, line.rstrip()[:LONGEST_LINE]) for each, line in lines if line]
