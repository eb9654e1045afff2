"""From a program's scopes to instances: each step through its rule, each scope as a `call`."""

import ast
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import keras

from layerparity.translation.program import (
    SIZE,
    Problem,
    Program,
    Scope,
    Step,
    Value,
    mapped,
    values_in,
)
from layerparity.translation.writing.instances import Instance, written
from layerparity.translation.writing.loops import rolled
from layerparity.translation.writing.names import RESERVED, identifier, unused
from layerparity.translation.writing.operands import Laid, NoRule, Number, Tensor, number
from layerparity.translation.writing.rules.table import Rule
from layerparity.translation.writing.statements import VARIABLE, Body, parsed, variables_in
from layerparity.translation.writing.steps import Filling, StepWriter


@dataclass
class Writer:
    """`awkward` are modules that cannot be classes: they take nothing, or their calls differ."""

    program: Program
    rules: Mapping[str, Rule]
    problems: list[Problem] = field(default_factory=list)
    awkward: list[Any] = field(default_factory=list)
    filling: Filling = field(default_factory=Filling)

    def __post_init__(self) -> None:
        self.live = set(steps := self.program.live_steps())
        self.used = {*values_in(self.program.output)}
        # The values that each scope needs from outside, and those that it hands out.
        self.takes: dict[Scope, dict[Value, None]] = {}
        self.gives: dict[Scope, dict[Value, None]] = {}
        for value in values_in(self.program.output):
            self._route(value, self.program.root)
        for step in steps:
            self.used.update(step.operands)
            for value in step.operands:
                self._route(value, step.scope)
        self.root = Instance(self.program.root.module, _attributes_of(keras.Model))
        self.instances = {self.root.module: self.root}
        _Call(self, self.program.root, self.root).write({})

    def _route(self, value: Value, user: Scope) -> None:
        if value.shape is None and not value.free:  # In another scope, it is a plain number.
            return
        made, using = (
            (value.step.scope if value.step else self.program.root).lineage(),
            user.lineage(),
        )
        for scopes, others, table in ((made, using, self.gives), (using, made, self.takes)):
            for scope in (each for each in scopes if each not in others):
                table.setdefault(scope, {})[value] = None


class _Call:
    def __init__(self, writer: Writer, scope: Scope, instance: Instance) -> None:
        self.writer, self.scope, self.instance, self.body = writer, scope, instance, Body()
        self.operands: dict[Value, Any] = {}
        self._counts: Counter[Any] = Counter()

    def write(self, given: Mapping[Value, Any]) -> dict[Value, Any]:
        """It gives the results, in terms of its own parameters and variables."""
        scope, body = self.scope, self.body
        is_root = scope.parent is None
        for value in scope.arguments if is_root else given:
            known = [
                scope.arguments.get(value),
                *(n for each in value.names.values() for n in each),
            ]
            name = identifier(
                next(filter(None, known), "x" if value.shape is not None else "size"), RESERVED
            )
            body.parameters[variable := body.variable(name)] = unused(
                name, [*body.parameters.values()]
            )
            order = getattr(given.get(value), "order", tuple(range(len(value.shape or ()))))
            if is_root and "int" in value.dtype:
                value.names.setdefault(scope, []).insert(0, name)
                variable = f"ops.cast({variable}, 'int32')"
            self._bind(value, Laid(variable, order), "x")
        for item in scope.items:
            if isinstance(item, Scope):
                self._child(item)
            elif item in self.writer.live:
                self._step(item)
        if is_root:
            results = {}
            body.add(_nested(mapped(self._operand, self.writer.program.output)))
        else:
            results = {
                v: _whole(self.operands[v])
                for v in _in_order(self.writer.gives[scope], scope.results)
            }
            body.add(", ".join(each.code for each in results.values()))
        lengths = {
            n: len(each) for n, each in self.instance.members.items() if isinstance(each, list)
        }
        statements = rolled(body.statements(), lengths)
        before = self.instance.statements
        if before and [*map(ast.dump, before)] != [*map(ast.dump, statements)]:
            self.writer.awkward.append(scope.module)
        self.instance.statements, self.instance.parameters = statements, [*body.parameters.values()]
        return results

    def _child(self, scope: Scope) -> None:
        writer = self.writer
        if scope not in writer.gives:
            return
        takes = sorted(
            _in_order(writer.takes.get(scope, {}), scope.arguments), key=lambda v: v.shape is None
        )
        given = {value: _whole(self.operands[value]) for value in takes}
        instance = next((c for c in self.instance.children() if c.module is scope.module), None)
        instance = instance or Instance(
            scope.module, _attributes_of(keras.layers.Layer), self.instance
        )
        writer.instances[scope.module] = instance
        call = _Call(writer, scope, instance)
        results = call.write(given)
        passed = dict(zip(call.body.parameters, given.values(), strict=True))
        if all(result.code in passed for result in results.values()):  # It only moves axes.
            for value, result in results.items():
                self._bind(value, Laid(passed[result.code].code, getattr(result, "order", ())), "x")
            return
        writer.awkward += [scope.module] * (not given)
        instance.access = self.instance.add(scope.module, scope.path, instance)
        arguments = [
            f"{name}=" * isinstance(each, Number) + each.code
            for name, each in zip(instance.parameters, given.values(), strict=True)
        ]
        hints = [_any_name(value) if index else "x" for index, value in enumerate(results)]
        variables = self.body.add(f"{written(instance.access)}({', '.join(arguments)})", *hints)
        for (value, result), variable in zip(results.items(), variables, strict=True):
            self._bind(value, Laid(variable, getattr(result, "order", ())), "x")

    def _step(self, step: Step) -> None:
        self._counts[place := (step.line, step.name)] += 1
        writing = StepWriter(
            self.writer, self.instance, self.body, step, (*place, self._counts[place])
        )
        try:
            results = writing.results_of(*mapped(self._operand, (step.args, step.kwargs)))
            for value, result in zip(step.outputs, results, strict=True):
                self._bind(value, result, writing.hint)
            if step.name == SIZE and self.operands[step.args[0]].order[-1:] == step.args[1:]:
                self.body.last_sizes.add(self.operands[step.outputs[0]].code)
        except NoRule as missing:
            what = f"{writing.name} {missing}".strip()
            self.writer.problems.append(Problem(step.line, f"has no rule for {what}"))
            for value in step.outputs:
                self._bind(value, "None", "x")

    def _operand(self, leaf: Any) -> Any:
        if isinstance(leaf, Value):
            return self.operands[leaf] if leaf in self.operands else number(leaf.number)
        return number(leaf) if type(leaf) in (int, float) else leaf

    def _bind(self, value: Value, result: Any, hint: str) -> None:
        is_laid = isinstance(result, Laid)
        code = result.code if is_laid else f"{result}"
        tree = parsed(code)
        is_plain = isinstance(tree, ast.Attribute) and not [*variables_in(tree)]
        if not (is_plain or isinstance(tree, ast.Name)):
            (code,) = self.body.add(code, hint)
        if code.startswith(VARIABLE):
            known = self.body.names.setdefault(code, [])
            known += [name for name in value.names.get(self.scope, ()) if name not in known]
        if value.shape is None:
            self.operands[value] = number(value.number, code, bool(value.free))
        else:
            order = result.order if is_laid else tuple(range(len(value.shape)))
            age = int(code.removeprefix(VARIABLE)) if code.startswith(VARIABLE) else 10**9
            self.operands[value] = Tensor(code, order, value=value, age=age)


def _any_name(value: Value) -> str:
    return next((name for names in value.names.values() for name in names), "x")


def _whole(operand: Any) -> Any:
    return operand.whole() if isinstance(operand, Tensor) else operand


def _in_order(values: Mapping[Value, None], declared: Any) -> list[Value]:
    return list(dict.fromkeys([*(value for value in declared if value in values), *values]))


def _nested(output: Any) -> str:
    if isinstance(output, dict):
        keys = (repr(key if type(key) is int else str(key)) for key in output)
        return (
            "{"
            + ", ".join(f"{k}: {_nested(v)}" for k, v in zip(keys, output.values(), strict=True))
            + "}"
        )
    if isinstance(output, list | tuple):
        items = "".join(f"{_nested(item)}, " for item in output)
        return f"[{items}]" if isinstance(output, list) else f"({items})"
    return f"{output}"


@cache
def _attributes_of(base: Any) -> frozenset[str]:
    return frozenset(dir(base(name="bare")))
