"""Slips planted in the source of examples/conformer_port.py, each an operator, number or name."""

import ast
import copy
import linecache
import types
from dataclasses import dataclass
from functools import cache

import numpy as np
from support import ROOT

from examples import conformer
from layerparity import check

FILE = ROOT / "examples" / "conformer_port.py"
SOURCE = FILE.read_text()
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

    line: int
    start: int
    end: int
    text: str
    layers: tuple

    def __str__(self):
        line = SOURCE.splitlines()[self.line - 1]
        return f"{self.line}: {line[: self.start].lstrip()}<{self.text}>{line[self.end :]}"


def replacements(node):
    def changed(**fields):
        other = copy.copy(node)
        vars(other).update(fields)
        return f"({ast.unparse(other)})"

    match node:
        case ast.BinOp(op=op, left=left, right=right):
            yield from (changed(op=other()) for other in OPERATORS.get(type(op), ()))
            yield from (f"({ast.unparse(kept)})" for kept in (left, right))
        case ast.Compare(ops=[op]):
            yield from (changed(ops=[other()]) for other in OPERATORS[type(op)])
        case ast.Attribute(attr=name, ctx=ast.Load()):
            yield from (changed(attr=other) for other in FUNCTIONS.get(name, ()))
        case ast.Name(id=name, ctx=ast.Load()):
            yield from NAMES.get(name, ())
        case ast.Call(args=[only], func=ast.Attribute(value=ast.Name(id="ops" | "math"))):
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
                        if ast.get_source_segment(SOURCE, node)[0] == "("
                        else swapped
                    )


@cache
def all_slips():
    slips = []
    for owner in (node for node in ast.parse(SOURCE).body if isinstance(node, ast.ClassDef)):
        for method in owner.body:
            for statement in method.body:
                layers = OWNERS[owner.name]
                if method.name == "__init__":
                    name = getattr(getattr(statement, "targets", [None])[0], "attr", None)
                    if "layers." not in ast.unparse(statement):
                        continue
                    # The reference applies its ReLUs in its own code, and the port in a layer.
                    own = layers * ("activation" in ast.unparse(statement))
                    layers = [*(f"{layer}.{name}".strip(".") for layer in layers), *own]
                slips += [
                    Slip(node.lineno, node.col_offset, node.end_col_offset, text, tuple(layers))
                    for node in ast.walk(statement)
                    for text in replacements(node)
                ]
    return slips


def port_with(slips):
    lines = SOURCE.splitlines(keepends=True)
    for slip in slips:
        line = lines[slip.line - 1]
        lines[slip.line - 1] = line[: slip.start] + slip.text + line[slip.end :]
    module = types.ModuleType("examples.conformer_port")
    module.__package__ = "examples"
    exec(compile("".join(lines), FILE, "exec"), vars(module))
    linecache.clearcache()
    return module.Conformer()


@cache
def correct():
    from examples.conformer_port import pair

    reference, port, *_ = pair()
    return reference, port.get_weights()


def report_with(slips):
    """None if the slips keep the port from running or being filled, or change nothing."""
    reference, weights = correct()
    try:
        port = port_with(slips)
        for time in (39, 80):
            port(np.ones((2, time, 20), "float32"), np.array([time, 9]))
        port.set_weights(weights)
    except Exception:
        return None
    report = check(reference, port, *conformer.INPUTS)
    return report if report.verdict == "different" else None


def score(slip, report):
    """(found, at the right layer, on the port's very line)"""
    on_line = [f for f in report.faults if f.port_source == f"{FILE}:{slip.line}"]
    in_layer = [f for f in report.faults if f.layer in slip.layers]
    return bool(on_line or in_layer), bool(in_layer), bool(on_line)


def wrong_layers(slips, report):
    right = {None, *(layer for slip in slips for layer in slip.layers)}
    return [layer for f in report.faults for layer in (f.layer, *f.also_in) if layer not in right]
