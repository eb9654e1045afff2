"""From a `Program` to the text of a Keras model.py."""

import ast
from collections.abc import Sequence
from pathlib import PurePath

from layerparity.translation.folder import IN_KERAS
from layerparity.translation.ir.program import INFERENCE_ONLY, Example, Problem, Program, Value
from layerparity.translation.passes.classes import Class
from layerparity.translation.passes.instances import Access, written
from layerparity.translation.writers import text
from layerparity.translation.writers.keras.target import HELPERS, RESERVED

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
    code = "\n\n".join([_inputs(program, model), *HELPERS.used_by(code), code])
    used = text.names_in(ast.parse(code))
    imports = [line for name, line in _IMPORTS.items() if name in used]
    if of_keras := [name for name in ("initializers", "layers", "ops") if name in used]:
        imports.append(f"from keras import {', '.join(of_keras)}")
    title = f'"""{model.name} {IN_KERAS.about}"""'
    source = "\n".join([title, "", *imports, "", code])
    return text.with_input_names(source, program, model, "call")


def _layer(made: Class) -> str:
    constructor = [
        f"def __init__({', '.join(['self', *made.arguments])}):",
        "    super().__init__()",
        *_members(made),
    ]
    reads_mode = "training" in text.names_in(ast.parse("\n".join(made.statements)))
    parameters = [*made.parameters, *["training=None"] * reads_mode]
    lines = [
        *(constructor if made.members else []),
        "",
        *text.method_of("call", made.statements, parameters),
    ]
    return _class(made, "layers.Layer", lines)


def _model(made: Class, program: Program, frozen: Sequence[Access], sets_tables: bool) -> str:
    first, *others = text.parameters_of(program, made)
    parameters = [first, *(f"{name}=None" for name in others), "training=None"]
    inputs, given = ", ".join(made.parameters), ", ".join(text.inputs_within(program, made))
    opening = [
        *(f"refuse_training(training, {_why_not(each)!r})" for each in program.untrainable),
        *text.unpacking(program),
        f"{inputs if len(made.parameters) > 1 else f'({inputs},)'} = checked_inputs({given})",
    ]
    each_spec = [f"INPUTS[{place}]" for place in range(len(made.parameters))]
    specs = (
        f"[{', '.join(text.nested_as_arguments(program, each_spec))}]"
        if program.nests
        else "INPUTS"
    )
    lines = [
        f"def __init__({', '.join(['self', *text.defaults_of(made), '**kwargs'])}):",
        "    super().__init__(**kwargs)",
        *_members(made),
        *["    set_tables(self)"] * sets_tables,
        "",
        *text.method_of("call", [*opening, *made.statements], parameters),
        "",
        "def build_from_config(self, config=None):",
        '    """Keras makes the weights in a first call."""',
        *(f"    self({_arguments(program, each)})" for each in program.examples),
        *(f"    {written(access)}.trainable = False" for access in frozen),
        "",
        "def export(self, *args, input_signature=None, **kwargs):",
        f"    return super().export(*args, input_signature=input_signature or {specs}, **kwargs)",
    ]
    load = [
        "def load():",
        f"model = {made.name}()",
        "model.build_from_config()",
        f"model.load_weights(Path(__file__).with_name({IN_KERAS.weights!r}))",
        "return model",
    ]
    registered = (
        f"@keras.saving.register_keras_serializable()\n{_class(made, 'keras.Model', lines)}"
    )
    return registered + "\n" + "\n    ".join(load) + "\n"


def _class(made: Class, base: str, lines: list[str]) -> str:
    weights = sum(code.startswith("self.add_weight(") for code in made.members.values())
    return text.class_of(made, f"{'WeightsByName, ' * (weights > 1)}{base}", lines)


def _members(made: Class) -> list[str]:
    return [
        f"    self.{name} = {text.by_position(code, RESERVED)}"
        for name, code in made.members.items()
    ]


def _why_not(problem: Problem) -> str:
    if problem is INFERENCE_ONLY:
        return problem.what
    place = f" at {PurePath(problem.line).name}" if problem.line else ""
    return (
        f"in training, the original{place} {problem.what}. That is not translated. Delete this "
        "call to train with that module as it is in inference."
    )


def _inputs(program: Program, model: Class) -> str:
    def spec(value: Value, name: str) -> str:
        shape = tuple(None if a in value.free else n for a, n in enumerate(value.shape or ()))
        return f"keras.InputSpec(name={name!r}, shape={shape}, dtype={value.dtype!r})"

    specs = map(spec, program.root.arguments, text.input_names(program, model))
    return f"INPUTS = [{', '.join(specs)}]"


def _arguments(program: Program, example: Example) -> str:
    """Several go in one tuple. Keras exports only a model that was built from one argument."""
    each = zip(program.root.arguments, example.shapes, example.fillers, strict=True)
    arrays = [
        f"np.ones({shape}, {x.dtype!r})" if n == 1 else f"np.full({shape}, {n}, {x.dtype!r})"
        for x, shape, n in each
    ]
    arguments = text.nested_as_arguments(program, arrays)
    given = f"({', '.join(arguments)})" if len(arguments) > 1 else arguments[0]
    return f"{given}, training=True" if example.training else given
