"""From a `Program` to the text of model.py."""

import ast
import keyword
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from layerparity.translation.folder import ABOUT_THE_SOURCE, WEIGHTS
from layerparity.translation.ir.program import INFERENCE_ONLY, Example, Problem, Program, Value
from layerparity.translation.passes.classes import Class
from layerparity.translation.passes.instances import Access, written
from layerparity.translation.passes.syntax import without_marks
from layerparity.translation.writers.keras.target import HELPERS, HELPERS_SOURCE
from layerparity.views.text import printable

_IMPORTS = {
    "math": "import math",
    "Path": "from pathlib import Path\n",
    "keras": "import keras",
    "np": "import numpy as np",
}


def source_of(
    classes: Sequence[Class], program: Program, frozen: Sequence[Access], sets_tables: bool
) -> str:
    """The model's class is last. `frozen` are variables that do not train, in layers that do."""
    *inner, model = classes
    code = "\n".join([*map(_layer, inner), _model(model, program, frozen, sets_tables)])
    code = "\n\n".join([_inputs(program, model), *_helpers_for(code), code])
    used = {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}
    imports = [line for name, line in _IMPORTS.items() if name in used]
    if of_keras := [name for name in ("initializers", "layers", "ops") if name in used]:
        imports.append(f"from keras import {', '.join(of_keras)}")
    title = f'"""{model.name} {ABOUT_THE_SOURCE}"""'
    source = "\n".join([title, "", *imports, "", code])
    for wanted, given in zip(_input_names(program, model), model.parameters, strict=True):
        source = source if wanted == given else _with_parameter_renamed(source, given, wanted)
    return source


def formatted(source: str) -> str:
    command = [sys.executable, "-m", "ruff", "format", "--isolated", "--no-cache", "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout


def _layer(made: Class) -> str:
    constructor = [
        f"def __init__({', '.join(['self', *made.arguments])}):",
        "    super().__init__()",
        *_members(made),
    ]
    nodes = ast.walk(ast.parse("\n".join(made.statements)))
    reads_mode = any(isinstance(node, ast.Name) and node.id == "training" for node in nodes)
    parameters = [*made.parameters, *["training=None"] * reads_mode]
    lines = [*(constructor if made.members else []), "", *_call(made.statements, parameters)]
    return _class(made, "layers.Layer", lines)


def _model(made: Class, program: Program, frozen: Sequence[Access], sets_tables: bool) -> str:
    defaults = [f"{n}={ast.unparse(without_marks(each[0]))}" for n, each in made.arguments.items()]
    first, *others = made.parameters
    parameters = [first, *(f"{name}=None" for name in others), "training=None"]
    listed = ", ".join(made.parameters)
    opening = [
        *(f"refuse_training(training, {_why_not(each)!r})" for each in program.untrainable),
        f"{listed if others else f'({first},)'} = checked_inputs({listed})",
    ]
    lines = [
        f"def __init__({', '.join(['self', *defaults, '**kwargs'])}):",
        "    super().__init__(**kwargs)",
        *_members(made),
        *["    set_tables(self)"] * sets_tables,
        "",
        *_call([*opening, *made.statements], parameters),
        "",
        "def build_from_config(self, config=None):",
        '    """Keras makes the weights in a first call."""',
        *(f"    self({_arguments(program, each)})" for each in program.examples),
        *(f"    {written(access)}.trainable = False" for access in frozen),
        "",
        "def export(self, *args, input_signature=None, **kwargs):",
        "    return super().export(*args, input_signature=input_signature or INPUTS, **kwargs)",
    ]
    load = [
        "def load():",
        f"model = {made.name}()",
        "model.build_from_config()",
        f"model.load_weights(Path(__file__).with_name({WEIGHTS!r}))",
        "return model",
    ]
    registered = (
        f"@keras.saving.register_keras_serializable()\n{_class(made, 'keras.Model', lines)}"
    )
    return registered + "\n" + "\n    ".join(load) + "\n"


def _class(made: Class, base: str, lines: list[str]) -> str:
    weights = sum(code.startswith("self.add_weight(") for code in made.members.values())
    heading = f"class {made.name}({'WeightsByName, ' * (weights > 1)}{base}):"
    return "\n    ".join([heading, *_docstring(made.docstring), *lines]) + "\n"


def _docstring(text: str) -> list[str]:
    """It stays text, whatever it holds."""
    escaped = (printable(line).replace("\\", "\\\\") for line in text.splitlines())
    lines = [re.sub('"(?=""|$)', r'\\"', line) for line in escaped]
    if len(lines) < 2:
        return [f'"""{line}"""\n' for line in lines]
    return [f'"""{lines[0]}', *lines[1:], '"""\n']


def _members(made: Class) -> list[str]:
    return [f"    self.{name} = {_by_position(code)}" for name, code in made.members.items()]


def _why_not(problem: Problem) -> str:
    if problem is INFERENCE_ONLY:
        return problem.what
    place = f" at {PurePath(problem.line).name}" if problem.line else ""
    return (
        f"in training, the original{place} {problem.what}. That is not translated. Delete this "
        "call to train with that module as it is in inference."
    )


def _input_names(program: Program, model: Class) -> Iterator[str]:
    """The user's own, which may be keywords of the call."""
    wanted = list(program.root.arguments.values())
    for name, given in zip(wanted, model.parameters, strict=True):
        is_possible = name.isidentifier() and not keyword.iskeyword(name)
        is_free = wanted.count(name) == 1 and name not in ("self", "training")
        yield name if is_possible and is_free else given


def _inputs(program: Program, model: Class) -> str:
    def spec(value: Value, name: str) -> str:
        shape = tuple(None if a in value.free else n for a, n in enumerate(value.shape or ()))
        return f"keras.InputSpec(name={name!r}, shape={shape}, dtype={value.dtype!r})"

    return (
        f"INPUTS = [{', '.join(map(spec, program.root.arguments, _input_names(program, model)))}]"
    )


def _arguments(program: Program, example: Example) -> str:
    """Several go in one tuple. Keras exports only a model that was built from one argument."""
    each = zip(program.root.arguments, example.shapes, example.fillers, strict=True)
    arrays = ", ".join(
        f"np.ones({shape}, {x.dtype!r})" if n == 1 else f"np.full({shape}, {n}, {x.dtype!r})"
        for x, shape, n in each
    )
    given = f"({arrays})" if len(example.shapes) > 1 else arrays
    return f"{given}, training=True" if example.training else given


def _with_parameter_renamed(source: str, old: str, new: str) -> str:
    """In the model's `call`. If that needs a helper or a module of this name, the two swap."""
    tree, swaps = ast.parse(source), {old: new, new: old}
    model = [each for each in tree.body if isinstance(each, ast.ClassDef)][-1]
    call = next(each for each in model.body if getattr(each, "name", "") == "call")
    is_needed = any(isinstance(node, ast.Name) and node.id == new for node in ast.walk(call))
    for node in ast.walk(tree if is_needed else call):
        if isinstance(node, ast.alias) and (node.asname or node.name) == new:
            node.asname = old
        elif field := {ast.Name: "id", ast.arg: "arg", ast.FunctionDef: "name"}.get(type(node)):
            setattr(node, field, swaps.get(getattr(node, field), getattr(node, field)))
    return ast.unparse(tree)


def _call(statements: Sequence[str], parameters: Sequence[str]) -> list[str]:
    lines = (f"    {_without_brackets(line)}" for line in statements)
    return [f"def call({', '.join(['self', *parameters])}):", *lines]


def _without_brackets(line: str) -> str:
    """`return (a, b)` as `return a, b`."""
    indent, word, returned = line.partition("return ")
    if word and not indent.strip():
        tree = ast.parse(returned, mode="eval").body
        if isinstance(tree, ast.Tuple) and len(tree.elts) > 1:
            return indent + word + ", ".join(map(ast.unparse, tree.elts))
    return line


def _by_position(code: str) -> str:
    """`Block(width=width, heads=4)` as `Block(width, heads=4)`. Ours list all their arguments."""
    tree = ast.parse(code, mode="eval")
    for call in ast.walk(tree):
        while isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and call.keywords:
            if call.func.id in HELPERS:
                break
            if isinstance(call.keywords[0].value, ast.Constant | ast.Call):
                break
            call.args.append(call.keywords.pop(0).value)
    return ast.unparse(tree)


def _helpers_for(code: str) -> list[str]:
    """Those that it uses, and that they use."""
    needed = {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}
    while more := {
        node.id
        for name in needed & HELPERS.keys()
        for node in ast.walk(HELPERS[name])
        if isinstance(node, ast.Name) and node.id not in needed
    }:
        needed |= more
    return [_plain_source(helper) for name, helper in HELPERS.items() if name in needed]


def _plain_source(helper: ast.stmt) -> str:
    """With its comments, and without its annotations."""
    source = ast.get_source_segment(HELPERS_SOURCE, helper) or ""
    annotations = (getattr(n, f, None) for n in ast.walk(helper) for f in ("annotation", "returns"))
    for each in sorted({*map(ast.unparse, filter(None, annotations))}, key=len, reverse=True):
        source = re.sub(rf"(: | -> ){re.escape(each)}(?=[,):]| =)", "", source)
    return source
