"""From a `Program` to the text of a PyTorch model.py."""

import ast
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from layerparity.translation.folder import IN_PYTORCH
from layerparity.translation.ir.program import INFERENCE_ONLY, Problem, Program
from layerparity.translation.passes.classes import Class
from layerparity.translation.passes.instances import Access, written
from layerparity.translation.passes.syntax import parsed
from layerparity.translation.writers import text
from layerparity.translation.writers.pytorch.initializers import USUAL, Initializers
from layerparity.translation.writers.pytorch.target import HELPERS, RESERVED

# The standard library's, and then the others.
_IMPORTS = (
    {
        "math": "import math",
        "partial": "from functools import partial",
        "Path": "from pathlib import Path",
    },
    {
        "np": "import numpy as np",
        "torch": "import torch",
        "F": "import torch.nn.functional as F",
        "load_file": "from safetensors.torch import load_file",
        "nn": "from torch import nn",
    },
)


def source_of(
    classes: Sequence[Class], program: Program, frozen: Sequence[Access], starts: Initializers
) -> str:
    """The model's class is last. `frozen` are weights that do not train, in layers that do."""
    *inner, model = classes
    code = "\n".join([*map(_module, inner), _model(model, program, frozen, starts), _load(model)])
    code = "\n\n".join([*HELPERS.used_by(code), code])
    used = text.names_in(ast.parse(code))
    imports = ["\n".join(line for n, line in group.items() if n in used) for group in _IMPORTS]
    source = "\n\n".join([f'"""{model.name} {IN_PYTORCH.about}"""', *imports, code])
    return text.with_input_names(source, program, model, "forward")


def _module(made: Class) -> str:
    forward = text.method_of("forward", made.statements, made.parameters)
    constructor = _constructor(made, [*made.arguments]) if made.members else []
    return text.class_of(made, "nn.Module", [*constructor, "", *forward])


def _constructor(made: Class, parameters: list[str]) -> list[str]:
    members = (f"    self.{name} = {_member(code)}" for name, code in made.members.items())
    return [
        f"def __init__({', '.join(['self', *parameters])}):",
        "    super().__init__()",
        *members,
    ]


def _member(code: str) -> str:
    """torch sees the modules in a list only if it is its own kind of list."""
    code = text.by_position(code, RESERVED)
    return f"nn.ModuleList({code})" if isinstance(parsed(code), ast.List | ast.ListComp) else code


def _model(made: Class, program: Program, frozen: Sequence[Access], starts: Initializers) -> str:
    first, *others = text.parameters_of(program, made)
    statements = [*_opening(made, program), *made.statements]
    if program.has_added_loss:
        statements[-1:] = _keeping_the_loss(statements[-1])
    kernel = "" if starts.kernel == USUAL["kernel"] else f", {starts.kernel}"
    lines = [
        *_constructor(made, text.defaults_of(made)),
        *[f"    init_weights(self{kernel})"] * (starts.kernel is not None),
        *(f"    {written(access)}.requires_grad_(False)" for access in frozen),
        *["    self.added_loss = 0.0"] * program.has_added_loss,
        "",
        *text.method_of("forward", statements, [first, *(f"{name}=None" for name in others)]),
        *_losses(program),
    ]
    return text.class_of(made, "nn.Module", lines)


def _opening(made: Class, program: Program) -> Iterator[str]:
    for problem in program.untrainable:
        yield f"refuse_training(self.training, {_why_not(problem)!r})"
    if program.nests:
        yield from text.unpacking(program)
        yield f"{', '.join(made.parameters)} = {', '.join(text.inputs_within(program, made))}"
    elif len(made.parameters) > 1:
        listed, names = ", ".join(made.parameters), tuple(program.root.arguments.values())
        yield f"{listed} = unpacked({listed}, names={names})"
    for name, x in zip(made.parameters, program.root.arguments, strict=True):
        sizes = [None if axis in x.free else size for axis, size in enumerate(x.shape or ())]
        yield f"check_shape({', '.join(map(str, [name, *sizes]))})"


def _why_not(problem: Problem) -> str:
    if problem == INFERENCE_ONLY:
        return problem.what
    place = f" at {PurePath(problem.line).name}" if problem.line else ""
    return f"in training, the original{place} {problem.what}. That is not translated."


def _keeping_the_loss(returning: str) -> list[str]:
    """The program gives the model's output, and then its loss."""
    pair = parsed(returning.removeprefix("return "))
    assert isinstance(pair, ast.Tuple)
    output, loss = map(ast.unparse, pair.elts)
    return [
        "if not torch.compiler.is_exporting():",
        f"    self.added_loss = {loss}",
        f"return {output}",
    ]


def _losses(program: Program) -> list[str]:
    terms = ["*penalties_of(self)"] * program.has_penalties
    terms += ["self.added_loss"] * program.has_added_loss
    if not terms:
        return []
    return [
        "",
        "def losses(self):",
        '    """What Keras adds to the loss, as of the last call. Add their sum to your own."""',
        f"    return [{', '.join(terms)}]"
        if program.has_added_loss
        else "    return penalties_of(self)",
    ]


def _load(model: Class) -> str:
    lines = [
        "def load():",
        f"model = {model.name}()",
        f"model.load_state_dict(load_file(Path(__file__).with_name({IN_PYTORCH.weights!r})))",
        "return model.eval()",
    ]
    return "\n    ".join(lines) + "\n"
