"""Giving variables their names, and so turning lines into statements.

A name is used again once its value is no longer needed, as the user's code does. A value has only
a name that the user's code has for that very value, or one that says how it was made.
"""

import ast
from collections.abc import Iterator, Mapping

from layerparity.translation.passes.names import identifier, unused
from layerparity.translation.passes.statements import Body, Line
from layerparity.translation.passes.syntax import parsed, rewritten, substituted

# A variable -> its name
Held = dict[str, str]


def statements_of(
    body: Body, outer: Mapping[str, str] = {}, kept: Mapping[str, str] = {}
) -> list[ast.stmt]:
    """`outer` are variables from around it. Those that are `kept` must outlive it."""
    return _with_sizes_unpacked(list(_Naming(body, {**outer, **kept}, kept).statements()))


def returning_at_once(statements: list[ast.stmt]) -> list[ast.stmt]:
    """`y = f(x)` and `return y` as `return f(x)`."""
    match statements[-2:]:
        case [ast.Assign([ast.Name(name)], value), ast.Return(ast.Name(given))] if name == given:
            return [*statements[:-2], ast.Return(value)]
    return statements


class _Naming:
    def __init__(self, body: Body, outer: Held, kept: Mapping[str, str]) -> None:
        self._body, self._lines, self._held = body, body.tidied(), dict(outer)
        for variable, name in body.parameters.items():
            self._held[variable] = unused(name, [*self._held.values()])
        self._last_use = {v: i for i, line in enumerate(self._lines) for v in body.reads(line)}
        self._last_use |= dict.fromkeys(kept, len(self._lines))
        body.parameters = {variable: self._held[variable] for variable in body.parameters}

    def statements(self) -> Iterator[tuple[ast.stmt, bool]]:
        """Each comes with whether it takes the size of a last axis."""
        for index, line in enumerate(self._lines):
            before = self._held
            self._held = {v: n for v, n in before.items() if self._last_use.get(v, -1) > index}
            after = dict(self._held)
            value = substituted(line.value, {v: ast.Name(name) for v, name in before.items()})
            if not line.is_an_if:
                definitions, value = self._with_functions(value, before)
                yield from ((each, False) for each in definitions)
            read = {before[variable] for variable in self._body.reads(line)}
            yield from ((each, False) for each in self._name_targets(line, read))
            targets = [self._held.get(target, "_") for target in line.targets]
            if line.is_an_if:
                kept = {variable: self._held[variable] for variable in after}
                yield self._if(value, targets, before | kept, kept), False
            elif not targets:
                yield ast.Return(value) if line is self._lines[-1] else ast.Expr(value), False
            elif targets != [getattr(value, "id", None)]:
                yield _assignment(targets, value), line.targets[0] in self._body.last_sizes

    def _name_targets(self, line: Line, read: set[str]) -> Iterator[ast.stmt]:
        """The value that holds a wanted name moves to another of its own, as in `skip = x`."""
        held = self._held
        for target in (each for each in line.targets if each in self._last_use):
            own = self._own_names(target)
            holder = next((v for v, name in held.items() if own and name == own[0]), "")
            spare = (n for n in self._own_names(holder) if n not in {*held.values(), *read})
            if other := next(spare, None):
                held[holder] = other
                yield _assignment([other], ast.Name(own[0]))
            choices = [*own, identifier(self._body.hints[target], self._body.reserved)]
            free = (name for name in choices[1:] if name not in held.values() and name != "x")
            is_taken = choices[0] in held.values()
            held[target] = next(free, unused(choices[0], held.values())) if is_taken else choices[0]

    def _own_names(self, variable: str) -> list[str]:
        return [identifier(n, self._body.reserved) for n in self._body.names.get(variable, ())]

    def _with_functions(self, value: ast.expr, held: Held) -> tuple[list[ast.stmt], ast.expr]:
        """Each block becomes a lambda, or a function that is defined right before."""
        definitions: list[ast.stmt] = []

        def function(node: ast.AST) -> ast.expr | None:
            if not (isinstance(node, ast.Name) and (block := self._body.blocks.get(node.id))):
                return None
            captured = {variable: held[variable] for variable in block.captured()}
            statements = returning_at_once(statements_of(block, captured))
            parameters = [*block.parameters.values()]
            if isinstance(only := statements[0], ast.Return) and only.value:
                return parsed(f"lambda {', '.join(parameters)}: ({ast.unparse(only.value)})")
            # To assign to a name from around it, a function must have that as its own.
            assigned = {name for statement in statements for name in _assigned_in(statement)}
            parameters += [f"{name}={name}" for name in captured.values() if name in assigned]
            name = unused(self._body.hints[node.id], held.values())
            (definition,) = ast.parse(f"def {name}({', '.join(parameters)}): pass").body
            assert isinstance(definition, ast.FunctionDef)
            definition.body = statements
            definitions.append(definition)
            return ast.Name(name)

        return definitions, rewritten(value, function)

    def _if(self, value: ast.expr, targets: list[str], held: Held, kept: Held) -> ast.stmt:
        assert isinstance(value, ast.Tuple)
        test, *blocks = value.elts
        sides = []
        for block in (self._body.blocks[ast.unparse(each)] for each in blocks):
            *side, last = statements_of(block, held, kept)
            assert isinstance(last, ast.Return) and last.value is not None
            results = last.value.elts if len(targets) != 1 else [last.value]  # type: ignore[attr-defined]
            changed = [(n, x) for n, x in zip(targets, results, strict=True) if n != ast.unparse(x)]
            if changed:
                names, values = zip(*changed, strict=True)
                side.append(
                    _assignment([*names], values[0] if len(names) == 1 else ast.Tuple([*values]))
                )
            sides.append(side)
        if not sides[0]:
            return ast.If(ast.UnaryOp(ast.Not(), test), sides[1] or [ast.Pass()], [])
        return ast.If(test, sides[0], sides[1])


def _assigned_in(statement: ast.stmt) -> Iterator[str]:
    targets = (
        t for node in ast.walk(statement) if isinstance(node, ast.Assign) for t in node.targets
    )
    return (node.id for each in targets for node in ast.walk(each) if isinstance(node, ast.Name))


def _assignment(targets: list[str], value: ast.expr) -> ast.stmt:
    names: list[ast.expr] = [ast.Name(name) for name in targets]
    return ast.Assign([names[0] if len(names) == 1 else ast.Tuple(names)], value, lineno=0)


def _with_sizes_unpacked(statements: list[tuple[ast.stmt, bool]]) -> list[ast.stmt]:
    """`a = ops.shape(x)[0]` and `b = ops.shape(x)[1]` become `a, b = ops.shape(x)[:2]`."""
    result: list[ast.stmt] = []
    source, names = "", dict[int, str]()
    is_whole = False
    for statement, is_last in statements:
        match statement:
            case ast.Assign(
                [ast.Name(name)],
                ast.Subscript(
                    ast.Call(ast.Attribute(_, "shape")) | ast.Attribute(_, "shape") as call,
                    ast.Constant(int(axis)),
                ),
            ):
                if ast.unparse(call) == source and name not in names.values() and axis not in names:
                    names[axis], is_whole = name, is_whole or is_last
                    targets = [names.get(each, "_") for each in range(max(names) + 1)]
                    sizes = source if is_whole else f"{source}[:{len(targets)}]"
                    result[-1] = _assignment(targets, parsed(sizes))
                    continue
                source, names, is_whole = ast.unparse(call), {axis: name}, is_last
            case _:
                source = ""
        result.append(statement)
    return result
