"""From a program's scopes to instances: each step through its rule, each scope as a method."""

import ast
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from layerparity.translation.ir.program import (
    Module,
    Problem,
    Program,
    Scope,
    Step,
    Value,
    mapped,
    values_in,
)
from layerparity.translation.passes.instances import Instance, written
from layerparity.translation.passes.loops import rolled
from layerparity.translation.passes.names import identifier, unused
from layerparity.translation.passes.naming import returning_at_once, statements_of
from layerparity.translation.passes.routing import Routes
from layerparity.translation.passes.statements import Body
from layerparity.translation.passes.syntax import VARIABLE, parsed, variables_in
from layerparity.translation.passes.target import Target
from layerparity.translation.writers.operands import NoRule, Number, Tensor, number, sequence
from layerparity.translation.writers.steps import Filling, StepWriter
from layerparity.translation.writers.table import Rule, call
from layerparity.translation.writers.text import nested
from parity_core.vocabulary import Op, Type

# These say which operation is meant, so they never become a class's arguments.
_STRUCTURAL = (Type.AXIS, Type.AXES, Type.NEW_AXES, Type.COUNT)
# What to call a result that the user's code has no name for.
_RESULTS = {
    Op.ADD: "total",
    Op.ATTENTION: "attended",
    Op.BROADCAST: "expanded",
    Op.CONCAT: "joined",
    Op.MATMUL: "product",
    **dict.fromkeys((Op.EQUAL, Op.NOT_EQUAL, Op.LESS, Op.GREATER, Op.AND), "mask"),
    Op.MUL: "product",
    Op.PAD: "padded",
    Op.RESHAPE: "reshaped",
    Op.SLICE: "part",
    Op.STACK: "stacked",
}


@dataclass(frozen=True)
class Dialect:
    """All that tells one framework's classes from another's, before they are put in a file."""

    target: Target
    tensor: type[Tensor]
    step: type[StepWriter]
    initializers: Callable[[Program], Any]
    # The attributes that a model has for itself, and those that any other layer has.
    of_a_model: Collection[str]
    of_a_layer: Collection[str]
    # By "bool" and "int": the code that converts such an input, with {} in its place.
    conversions: Mapping[str, str]
    # The function that takes one of two ways by a size, if Python's `if` will not do.
    cond: str | None


@dataclass
class Writer:
    """`awkward` are modules that cannot be classes: they take nothing, or their calls differ."""

    program: Program
    dialect: Dialect
    rules: Mapping[str, Rule]
    problems: list[Problem] = field(default_factory=list)
    awkward: list[Module] = field(default_factory=list)
    filling: Filling = field(default_factory=Filling)

    def __post_init__(self) -> None:
        self.live, self.routes = set(self.program.live_steps()), Routes(self.program)
        operands = (value for step in self.live for value in step.operands)
        self.used = {*values_in(self.program.output), *operands}
        self.initializers = self.dialect.initializers(self.program)
        self.root = Instance(self.program.root.module, self.dialect.of_a_model)
        self.instances = {self.root.module: self.root}
        _Call(self, self.program.root, self.root).write(list(self.program.root.arguments))


class _Call:
    def __init__(self, writer: Writer, scope: Scope, instance: Instance) -> None:
        self.writer, self.scope, self.instance = writer, scope, instance
        self.dialect, self.reserved = writer.dialect, writer.dialect.target.reserved
        self.body, self.taken = Body(self.reserved), list[Any]()
        self.operands: dict[Value, Any] = {}
        self._counts: Counter[Any] = Counter()

    def write(self, parameters: list[Value]) -> dict[Value, Any]:
        """It gives the results, in terms of its own parameters and variables."""
        for value in parameters:
            self._take(value)
            self.taken.append(self.operands[value])
        self._items(self.scope)
        results = {value: self.operands[value] for value in self.writer.routes.given_by(self.scope)}
        if self.scope.parent is None:
            self.body.add(nested(mapped(self._operand, self.writer.program.output)))
        else:
            self.body.add(", ".join(each.code for each in results.values()))
        self._finish()
        return results

    def _items(self, scope: Scope) -> None:
        for item in scope.items:
            if isinstance(item, Scope):
                self._child(item)
            elif item in self.writer.live and item.op is not Op.PARAMETERS:
                {Op.BRANCH: self._branch, Op.LOOP: self._loop}.get(item.op, self._step)(item)

    def _block(self, block: Scope, hint: str, parameters: Sequence[Value] = ()) -> str:
        """It gives the variable that stands for it."""
        outer = self.body
        variable, self.body = outer.new_block(hint)
        for value in parameters:
            usual = "state" if self.body.parameters else "index"
            name = identifier(next(iter(value.names.get(self.scope, ())), usual), self.reserved)
            self.body.parameters[code := self.body.variable(name)] = name
            self._bind(value, code, name)
        self._items(block)
        results = [f"{self._operand(each)}" for each in block.results]
        self.body.add(sequence(results) if hint == "step" or len(results) != 1 else results[0])
        self.body = outer
        return variable

    def _branch(self, step: Step) -> None:
        """The mode is known in Python. A size may be a tensor of a graph."""
        condition = step.arguments["condition"]
        sides = [self._block(step.arguments[each], each) for each in ("then", "otherwise")]
        given = ", ".join([f"{self._operand(condition)}", *sides])
        is_the_mode = condition.step is not None and condition.step.op is Op.TRAINING
        is_plain = is_the_mode or self.dialect.cond is None
        self._bind_results(step, f"({given})" if is_plain else f"{self.dialect.cond}({given})")
        self.body.lines[-1].is_an_if = is_plain

    def _loop(self, step: Step) -> None:
        (body,), axes = step.blocks, step.arguments["axes"]
        function = self._block(body, "step", next(body.steps()).outputs)
        count, states = (mapped(self._operand, step.arguments[n]) for n in ("count", "states"))
        given = f"[{', '.join(f'{each}' for each in states)}]" if states else None
        code = call("loop", function, count, states=given, axes=axes or None)
        self._bind_results(step, f"{code}[0]" if len(step.outputs) == 1 else code)

    def _bind_results(self, step: Step, code: str) -> None:
        hints = [_any_name(each, _usual_name(each)) for each in step.outputs]
        is_used = not self.writer.used.isdisjoint(step.outputs)
        variables = self.body.add(code, *hints if is_used else ())
        for value, variable in zip(step.outputs, variables, strict=False):
            self._bind(value, variable, "x")

    def _take(self, value: Value) -> None:
        scope, body = self.scope, self.body
        known = [scope.arguments.get(value), *(n for each in value.names.values() for n in each)]
        usual = _usual_name(value)
        name = identifier(next(filter(None, known), usual), self.reserved)
        code = body.variable(name)
        body.parameters[code] = unused(name, [*body.parameters.values()])
        if scope.parent is None and "float" not in value.dtype:
            value.names.setdefault(scope, []).insert(0, name)
            code = self.dialect.conversions["bool" if value.dtype == "bool" else "int"].format(code)
        self._bind(value, code, "x")

    def _finish(self) -> None:
        instance = self.instance
        lengths = {n: len(each) for n, each in instance.members.items() if isinstance(each, list)}
        statements = returning_at_once(rolled(statements_of(self.body), lengths, self.reserved))
        before = instance.statements
        if before and [*map(ast.dump, before)] != [*map(ast.dump, statements)]:
            self.writer.awkward.append(self.scope.module)
        instance.statements, instance.parameters = statements, [*self.body.parameters.values()]

    def _child(self, scope: Scope) -> None:
        writer = self.writer
        has_guards = any(step.op is Op.GUARD for step in scope.steps())
        if not writer.routes.given_by(scope):
            writer.awkward += [scope.module] * has_guards
            return
        taken = sorted(writer.routes.taken_by(scope), key=lambda value: value.shape is None)
        given = [self.operands[value] for value in taken]
        instance = writer.instances[scope.module] = self._instance_of(scope.module)
        call = _Call(writer, scope, instance)
        results = call.write(taken)
        passed = dict(zip(call.body.parameters, given, strict=True))
        if all(result.code in passed for result in results.values()):  # It changes nothing.
            writer.awkward += [scope.module] * has_guards
            for value, result in results.items():
                self._bind(value, passed[result.code].code, "x")
            return
        if not given:
            writer.awkward.append(scope.module)
        instance.access = self.instance.add(scope.module, scope.path, instance)
        arguments = [
            f"{name}={each}" if isinstance(each, Number) else each.code
            for name, each in zip(instance.parameters, given, strict=True)
        ]
        hints = [_any_name(value, _output_of(scope.path)) for value in results]
        variables = self.body.add(f"{written(instance.access)}({', '.join(arguments)})", *hints)
        for value, variable in zip(results, variables, strict=True):
            self._bind(value, variable, "x")

    def _instance_of(self, module: Module) -> Instance:
        known = (child for child in self.instance.children() if child.module is module)
        return next(known, Instance(module, self.dialect.of_a_layer, self.instance))

    def _step(self, step: Step) -> None:
        self._counts[place := (step.line, step.op)] += 1
        writing = self.dialect.step(self, step, (*place, self._counts[place]))
        try:
            results = writing.results_of(self._arguments(step))
        except NoRule as missing:
            what = f"{step.spelling} {missing}".strip()
            self.writer.problems.append(Problem(step.line, f"has no rule for {what}"))
            results = ["None"] * len(step.outputs)
        for value, result in zip(step.outputs, results, strict=True):
            if step.is_inline:
                self.operands[value] = self._operand_for(value, result)
            else:
                self._bind(value, f"{result}", _hint_for(step, value))
        if step.op is Op.SIZE and step.arguments["axis"] == step.arguments["x"].rank - 1:
            self.body.last_sizes.add(self.operands[step.outputs[0]].code)

    def _arguments(self, step: Step) -> dict[str, Any]:
        """A stock layer's rule says itself which of its numbers may become arguments."""
        arguments = {}
        for name, given in step.arguments.items():
            is_fixed = step.layer is not None or step.op.parameters[name] in _STRUCTURAL
            arguments[name] = mapped(self._computed if is_fixed else self._operand, given)
        return arguments

    def _computed(self, leaf: Any) -> Any:
        if not isinstance(leaf, Value):
            return leaf
        return self.operands[leaf] if leaf in self.operands else number(leaf.number)

    def _operand(self, leaf: Any) -> Any:
        return number(leaf) if type(leaf) in (int, float) else self._computed(leaf)

    def _bind(self, value: Value, code: str, hint: str) -> None:
        tree = parsed(code)
        is_an_attribute = isinstance(tree, ast.Attribute) and not [*variables_in(tree)]
        if not (is_an_attribute or isinstance(tree, ast.Name)):
            (code,) = self.body.add(code, hint)
        else:
            code = ast.unparse(tree)
        if code.startswith(VARIABLE):
            known = self.body.names.setdefault(code, [])
            known += [name for name in value.names.get(self.scope, ()) if name not in known]
        self.operands[value] = self._as_operand(value, code)

    def _operand_for(self, value: Value, result: Any) -> Any:
        """For the result of an inline step, whose code stands wherever it is used."""
        return result if isinstance(result, Tensor) else self._as_operand(value, f"({result})")

    def _as_operand(self, value: Value, code: str) -> Any:
        if value.shape is None:
            return number(value.number, code, bool(value.free))
        return self.dialect.tensor.of(value, code)


def _any_name(value: Value, otherwise: str) -> str:
    return next((name for names in value.names.values() for name in names), otherwise)


def _output_of(path: tuple[str, ...]) -> str:
    """All items of a list have one name for it, so that they can become a loop."""
    return "x" if any(part.isdigit() for part in path) else f"{path[-1]}_output"


def _hint_for(step: Step, value: Value) -> str:
    return _output_of(step.layer.path) if step.layer else _RESULTS.get(step.op, _usual_name(value))


def _usual_name(value: Value) -> str:
    if value.shape is None:
        return value.hint or ("condition" if isinstance(value.number, bool) else "size")
    return value.hint or "x"
