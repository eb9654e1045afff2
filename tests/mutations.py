"""Slips planted in either source of the example Conformer, each an operator, number or name."""

import ast
import copy
import re
import types
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from support import ROOT

from examples import conformer
from layerparity import check

REFERENCE, PORT = (ROOT / "examples" / name for name in ("conformer.py", "conformer_port.py"))
OPERATORS = {
    ast.Add: (ast.Sub, ast.Mult),
    ast.Sub: (ast.Add,),
    ast.Mult: (ast.Add, ast.Div),
    ast.Div: (ast.Mult,),
    ast.Lt: (ast.LtE, ast.Gt),
}
FUNCTIONS = {
    "silu": ("relu", "gelu", "sigmoid"),
    "sigmoid": ("tanh", "relu"),
    "sin": ("cos",),
    "cos": ("sin",),
    "softmax": ("log_softmax",),
    "log_softmax": ("softmax",),
    "sqrt": ("log",),
    "exp": ("abs",),
    "content_bias": ("position_bias",),
    "position_bias": ("content_bias",),
}
WORDS = {"relu": ("silu", "tanh", "linear"), "same": ("valid",)}
NAMES = {"normal": ("x",), "query": ("key",), "key": ("query", "value"), "value": ("key",)}
NAMES |= {"values": ("gates",), "gates": ("values",), "by_position": ("by_content",)}
# The reference's layers whose own code each class of the port holds.
OWNERS = {
    "Subsampling": ["subsampling"],
    "FeedForward": [f"blocks.{n}.{name}" for n in (0, 1) for name in ("before", "after")],
    "RelativeAttention": ["blocks.0.attention", "blocks.1.attention"],
    "Convolution": ["blocks.0.convolution", "blocks.1.convolution"],
    "Block": ["blocks.0", "blocks.1"],
    "Conformer": [""],
}


@dataclass(frozen=True)
class Slip:
    """`layers` are the right answers: the reference has one for each use of the class."""

    file: Path
    line: int
    start: int
    end: int
    text: str
    layers: tuple

    def __str__(self):
        line = self.file.read_text().splitlines()[self.line - 1]
        return f"{self.line}: {line[: self.start].lstrip()}<{self.text}>{line[self.end :]}"


def replacements(node, source):
    def changed(**fields):
        other = copy.copy(node)
        vars(other).update(fields)
        return f"({ast.unparse(other)})"

    match node:
        case ast.BinOp(op=op, left=left, right=right):
            yield from (changed(op=other()) for other in OPERATORS.get(type(op), ()))
            yield from (f"({ast.unparse(kept)})" for kept in (left, right))
        case ast.Compare(ops=[op]):
            yield from (changed(ops=[other()]) for other in OPERATORS.get(type(op), ()))
        case ast.Attribute(attr=name, ctx=ast.Load()):
            yield from (changed(attr=other) for other in FUNCTIONS.get(name, ()))
        case ast.Name(id=name, ctx=ast.Load()):
            yield from NAMES.get(name, ())
        case ast.Call(
            args=[only], func=ast.Attribute(value=ast.Name(id="ops" | "math" | "F" | "torch"))
        ):
            yield f"({ast.unparse(only)})"
        case ast.Constant(value=str(word)):
            yield from map(repr, WORDS.get(word, ()))
        case ast.Constant(value=float(number)):
            yield from map(
                repr,
                (number * 100, number / 100)
                if 0 < number < 0.1
                else (number * 2 or 1.0, number / 1e9 + 0.25),
            )
        case ast.Constant(value=int(number)):
            yield from map(repr, (number - 1, number + 1))
        case ast.Tuple(elts=[*items], ctx=ast.Load()):
            for i in range(len(items) - 1):
                if ast.unparse(items[i]) != ast.unparse(items[i + 1]):
                    swapped = ", ".join(
                        map(ast.unparse, [*items[:i], items[i + 1], items[i], *items[i + 2 :]])
                    )
                    yield (
                        f"({swapped})"
                        if ast.get_source_segment(source, node)[0] == "("
                        else swapped
                    )


@cache
def all_slips(file=PORT):
    slips, source = [], file.read_text()
    for owner in (node for node in ast.parse(source).body if isinstance(node, ast.ClassDef)):
        for method in owner.body:
            for statement in method.body:
                layers = OWNERS[owner.name]
                if method.name == "__init__":
                    name = getattr(getattr(statement, "targets", [None])[0], "attr", None)
                    if not re.search(
                        r"= (layers|nn)\.(?!Parameter|ModuleList)", ast.unparse(statement)
                    ):
                        continue
                    # The reference applies its ReLUs in its own code, and the port in a layer.
                    own = layers * ("activation" in ast.unparse(statement))
                    layers = [*(f"{layer}.{name}".strip(".") for layer in layers), *own]
                slips += [
                    Slip(file, node.lineno, node.col_offset, node.end_col_offset, text, (*layers,))
                    for node in ast.walk(statement)
                    for text in replacements(node, source)
                ]
    return slips


def model_with(slips, file):
    lines = file.read_text().splitlines(keepends=True)
    for slip in (each for each in slips if each.file == file):
        line = lines[slip.line - 1]
        lines[slip.line - 1] = line[: slip.start] + slip.text + line[slip.end :]
    module = types.ModuleType(f"examples.{file.stem}")
    module.__package__ = "examples"
    exec(compile("".join(lines), file, "exec"), vars(module))
    return module.Conformer()


@cache
def right_weights():
    from examples.conformer_port import pair

    reference, port, *_ = pair()
    return reference.state_dict(), port.get_weights()


def report_with(slips):
    """None if the slips keep a side from running or being filled, or change nothing."""
    state, weights = right_weights()
    try:
        reference, port = model_with(slips, REFERENCE).eval(), model_with(slips, PORT)
        for time in (39, 80):
            arrays = np.ones((2, time, 20), "float32"), np.array([time, 9])
            reference(*map(torch.from_numpy, arrays))
            port(*arrays)
        reference.load_state_dict(state)
        port.set_weights(weights)
    except Exception:
        return None
    report = check(reference, port, *conformer.INPUTS)
    return report if report.verdict == "different" else None


def score(slip, report):
    """(found, at the right layer, on its very line)"""
    on_line = [f for f in report.faults if f"{slip.file}:{slip.line}" in (f.source, f.port_source)]
    in_layer = [f for f in report.faults if f.layer in slip.layers]
    return bool(on_line or in_layer), bool(in_layer), bool(on_line)


def wrong_layers(slips, report):
    right = {None, *(layer for slip in slips for layer in slip.layers)}
    return [layer for f in report.faults for layer in (f.layer, *f.also_in) if layer not in right]
