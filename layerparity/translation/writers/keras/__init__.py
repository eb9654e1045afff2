"""From a `Program` to the text of model.py."""

import ast
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from layerparity.translation.folder import ABOUT_THE_SOURCE, WEIGHTS
from layerparity.translation.ir.program import Program
from layerparity.translation.passes.classes import Class, classes_of
from layerparity.translation.passes.instances import Access, Instance, written
from layerparity.translation.passes.statements import without_marks
from layerparity.translation.writers.keras.target import KERAS

_IMPORTS = {
    "math": "import math",
    "Path": "from pathlib import Path\n",
    "keras": "import keras",
    "np": "import numpy as np",
}


def source_of(root: Instance, program: Program, frozen: Sequence[Access]) -> str:
    """`frozen` are variables that do not train, in layers that do."""
    *inner, model = classes_of(root, KERAS)
    code = "\n".join([*map(_layer, inner), _model(model, program, frozen)])
    code = "\n\n".join([*_helpers_for(code), code])
    used = {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}
    imports = [line for name, line in _IMPORTS.items() if name in used]
    if of_keras := [name for name in ("layers", "ops") if name in used]:
        imports.append(f"from keras import {', '.join(of_keras)}")
    title = f'"""{model.name} {ABOUT_THE_SOURCE}"""'
    return "\n".join([title, "", *imports, "", code])


def formatted(source: str) -> str:
    command = [sys.executable, "-m", "ruff", "format", "--isolated", "--no-cache", "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout


def _layer(made: Class) -> str:
    constructor = [
        f"def __init__({', '.join(['self', *made.arguments])}):",
        "    super().__init__()",
        *(f"    self.{name} = {_by_position(code)}" for name, code in made.members.items()),
    ]
    lines = [*(constructor if made.members else []), "", *_call(made, made.parameters)]
    return "\n    ".join([f"class {made.name}(layers.Layer):", *lines]) + "\n"


def _model(made: Class, program: Program, frozen: Sequence[Access]) -> str:
    defaults = [f"{n}={ast.unparse(without_marks(each[0]))}" for n, each in made.arguments.items()]
    ones = [
        f"np.full({value.shape}, {filler!r}, {value.dtype!r})"
        if filler != 1
        else f"np.ones({value.shape}, {value.dtype!r})"
        for value, filler in zip(program.root.arguments, program.fillers, strict=True)
    ]
    lines = [
        f"def __init__({', '.join(['self', *defaults, '**kwargs'])}):",
        "    super().__init__(**kwargs)",
        *(f"    self.{name} = {_by_position(code)}" for name, code in made.members.items()),
        "",
        *_call(made, [*made.parameters, "training=None"]),
        "",
        "def build_from_config(self, config=None):",
        '    """Keras makes the weights in a first call."""',
        f"    self({', '.join(ones)})",
        *(f"    {written(access)}.trainable = False" for access in frozen),
    ]
    load = [
        "def load():",
        f"model = {made.name}()",
        "model.build_from_config()",
        f"model.load_weights(Path(__file__).with_name({WEIGHTS!r}))",
        "return model",
    ]
    heading = f"@keras.saving.register_keras_serializable()\nclass {made.name}(keras.Model):"
    return "\n    ".join([heading, *lines]) + "\n\n" + "\n    ".join(load) + "\n"


def _call(made: Class, parameters: Sequence[str]) -> list[str]:
    *rest, last = made.statements
    if isinstance(returned := ast.parse(last.removeprefix("return "), mode="eval").body, ast.Tuple):
        last = f"return {', '.join(map(ast.unparse, returned.elts))}" if returned.elts[1:] else last
    return [f"def call({', '.join(['self', *parameters])}):", *(f"    {s}" for s in [*rest, last])]


def _by_position(code: str) -> str:
    """`Block(width=width, heads=4)` as `Block(width, heads=4)`. Ours list all their arguments."""
    tree = ast.parse(code, mode="eval")
    for call in ast.walk(tree):
        while isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and call.keywords:
            if isinstance(call.keywords[0].value, ast.Constant | ast.Call):
                break
            call.args.append(call.keywords.pop(0).value)
    return ast.unparse(tree)


def _helpers_for(code: str) -> list[str]:
    """Those that it calls, and that they call, without their annotations."""
    found = ast.parse(Path(__file__).with_name("helpers.py").read_text()).body
    kept: list[str] = []
    for helper in reversed(
        [each for each in found if isinstance(each, ast.FunctionDef | ast.ClassDef)]
    ):
        if re.search(rf"(?<![\w.]){helper.name}\(", "".join([code, *kept])):
            for node in ast.walk(helper):
                vars(node).update({n: None for n in ("annotation", "returns") if n in node._fields})
            kept.insert(0, ast.unparse(helper))
    return kept
