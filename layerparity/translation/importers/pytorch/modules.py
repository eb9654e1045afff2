"""A run's modules: which become classes, which stock layers, and which own each weight."""

import dataclasses
import inspect
import random
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from layerparity.translation.importers.pytorch.calls.table import Call
from layerparity.translation.importers.pytorch.catalog import Catalog
from layerparity.translation.importers.pytorch.files import followed_through
from layerparity.translation.importers.pytorch.layers import call_of
from layerparity.translation.importers.pytorch.numbers import Followed
from layerparity.translation.importers.pytorch.packing import Packed
from layerparity.translation.importers.pytorch.tracing import Tracer
from layerparity.translation.ir.program import (
    Program,
    Scope,
    Step,
    StockLayer,
    Stored,
    Value,
    leaves_in,
    mapped,
    values_in,
)
from parity_core.backends.generators import generators_kept
from parity_core.backends.inventory import Inventory
from parity_core.backends.pytorch import FRAMEWORK
from parity_core.backends.pytorch.exporting import as_if_exporting, has_hooks
from parity_core.backends.pytorch.modes import each_module_call, gradients_set, in_mode
from parity_core.backends.pytorch.signatures import tensors_in
from parity_core.undoing import attribute_set, undone_by
from parity_core.vocabulary import Op


class Run:
    """With `training`, all modules but the `held` ones are in training mode. Those in `inlined`
    become part of their callers. The model is left as it was."""

    def __init__(
        self,
        model: nn.Module,
        catalog: Catalog,
        ruled: Collection[str],
        inlined: Collection[Any] = (),
        training: bool = False,
        held: Collection[Any] = (),
    ) -> None:
        self.model, self.catalog, self.inlined = model, catalog, inlined
        self.training, self.held = training, held
        self.program = Program(Scope(catalog.described(model)))
        self.tracer = Tracer(self.program, self._stored, ruled)
        # The modules that drew numbers from NumPy or Python, and the one that raised.
        self.drawing: list[Any] = []
        self.raising: Any = None
        self._paths = {module: path for path, module in model.named_modules()}
        self._owners: dict[Any, Any] = {model: None}
        self._homes: dict[int, tuple[Tensor, Stored]] = {}
        self._read: dict[tuple[Scope, int], Value] = {}
        self._chance = _state_of_chance()

    def __call__(self, args: list[Tensor], kwargs: dict[str, Tensor]) -> Program:
        tracer, root = self.tracer, self.program.root
        for name, tensor in _named(self.model, args, kwargs):
            value = Value(FRAMEWORK.dtype_name(tensor), tuple(tensor.shape), follows_inputs=True)
            value.has_gradient, root.arguments[value] = tensor.is_floating_point(), name
            tracer.bind(tensor, value)
        with self._watching():
            output = self.model(*args, **kwargs)
            with tracer.busy():
                self.program.output = tracer.described(_as_containers(output))
        return self.program

    @contextmanager
    def _watching(self) -> Iterator[None]:
        with ExitStack() as undo:
            undo.enter_context(undone_by(Inventory(self.model).state.restore, True))
            undo.enter_context(FRAMEWORK.prepared(list(self._paths), False))
            FRAMEWORK.refresh(self.model)
            undo.enter_context(generators_kept())
            undo.enter_context(followed_through(self._paths, self.tracer))
            undo.enter_context(as_if_exporting())
            undo.enter_context(gradients_set(True))
            undo.enter_context(each_module_call(self._call, unless=lambda: self.tracer.is_busy))
            undo.enter_context(in_mode(self.tracer))
            yield

    def _call(self, module: Any, proceed: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        tracer, outer = self.tracer, self.tracer.scope
        is_root = not tracer.running
        path = () if is_root else self._path_to(module)
        self._note_chance()
        if path and (call := self._as_a_stock_layer(module, args, kwargs)):
            step = self._stock_step(module, path, call)
            return self._run_stock(step, module, proceed, args, kwargs)
        with ExitStack() as undo:
            if is_root or (path and self._is_a_class(module, path)):
                undo.enter_context(self._scope(module, path, args, kwargs, sys._getframe()))
            tracer.running.append((module, self._paths.get(module, "")))
            undo.callback(tracer.running.pop)
            undo.callback(self._note_chance)
            vars(module)["training"] = self.training and module not in self.held
            try:
                output = proceed(*args, **kwargs)
            except Exception:
                self.raising = self.raising or module
                raise
            if tracer.scope is not outer:
                with tracer.busy():
                    tracer.scope.results = [*values_in(tracer.described(_as_containers(output)))]
            return output

    @contextmanager
    def _scope(
        self, module: Any, path: tuple[str, ...], args: Any, kwargs: Any, frame: Any
    ) -> Iterator[None]:
        tracer, scope = self.tracer, self.tracer.scope
        with ExitStack() as undo:
            if path:
                self._owners[module] = self._module_of(scope)
                scope = Scope(self.catalog.described(module), scope, path)
                with tracer.busy():
                    for name, given in _named(module, args, kwargs):
                        scope.arguments.setdefault(tracer.described(given), name)
                undo.callback(tracer.scope.items.append, scope)
            undo.enter_context(attribute_set(tracer, "scope", scope))
            undo.enter_context(attribute_set(tracer, "entry", frame))
            for name, number in list(vars(module).items()):
                if type(number) in (int, float):
                    setting = tracer.number(tracer.add(Op.ATTRIBUTE, {"name": name}), number)
                    undo.enter_context(attribute_set(module, name, setting))
            yield

    def _stock_step(self, module: Any, path: tuple[str, ...], call: Call) -> Step:
        tracer = self.tracer
        self._owners[module] = self._module_of(tracer.scope)
        with tracer.busy():
            weights = module.state_dict(keep_vars=True).items()
            own = {id(tensor): self._claim(tensor, name, module) for name, tensor in weights}
            arguments = tracer.described(mapped(lambda x: own.get(id(x), x), call.arguments))
            step = tracer.add(call.op, arguments, type(module).__name__)
        step.layer = StockLayer(self.catalog.described(module), path)
        return step

    def _run_stock(
        self, step: Step, module: Any, proceed: Callable[..., Any], args: Any, kwargs: Any
    ) -> Any:
        packed = args[0] if args and isinstance(args[0], Packed) else None
        output: Any
        with self.tracer.busy():
            with torch.no_grad():
                if packed:
                    output = packed.through(proceed, *args[1:], **kwargs)
                else:
                    output = proceed(*args, **kwargs)
                # A dropout in inference returns its input, which must keep its own value.
                if any(output is each for each in args) and not getattr(module, "inplace", False):
                    output = output.clone()
            is_trained = any(weight.requires_grad for weight in module.parameters())
            made = tensors_in((output[0].padded, output[1]) if packed else output)
            self.tracer.made(step, list(made), is_trained)
        return output

    def _module_of(self, scope: Scope) -> Any:
        return self.catalog.originals[scope.module]

    def _path_to(self, module: Any) -> tuple[str, ...]:
        """From the scope's module. It is empty if that cannot own it."""
        owner = self._module_of(self.tracer.scope)
        is_taken = self._owners.get(module, owner) is not owner and bool(module.state_dict())
        found = (path for path, each in owner.named_modules() if each is module and path)
        return (
            ()
            if is_taken or module in self.inlined
            else tuple(filter(None, next(found, "").split(".")))
        )

    def _as_a_stock_layer(self, module: Any, args: Any, kwargs: Any) -> Call | None:
        is_changed = has_hooks(module) or hasattr(module, "parametrizations")
        if not FRAMEWORK.is_stock(module) or is_changed:
            return None
        homes = (self._homes.get(id(weight)) for weight in module.parameters())
        if any(home and home[1].layer is not self.catalog.described(module) for home in homes):
            return None  # It is tied to another.
        with self.tracer.busy():
            return call_of(module, _bound(module, args, kwargs))

    def _is_a_class(self, module: Any, path: tuple[str, ...]) -> bool:
        """A small part of torch's own becomes part of its caller, unless a list holds it."""
        is_small = type(module) is nn.Sequential or FRAMEWORK.is_stock(module)
        is_inner = "parametrizations" in path
        return not is_inner and (
            not is_small
            or path[-1].isdigit()
            or bool([*module.parameters(False)])
            or hasattr(module, "parametrizations")
        )

    def _claim(self, tensor: Tensor, name: str, layer: Any = None) -> Stored:
        """The first to use a tensor owns it."""
        if id(tensor) not in self._homes:
            array, owner = FRAMEWORK.to_numpy(tensor, copy=False), self.tracer.scope.module
            holder = None if layer is None else self.catalog.described(layer)
            self._homes[id(tensor)] = (
                tensor,
                Stored(owner, name, array, tensor.requires_grad, holder),
            )
        return self._homes[id(tensor)][1]

    def _stored(self, tensor: Tensor) -> Value:
        """It is read in the nearest scope that can reach its owner."""
        stored = self._claim(tensor, _name_within(self._module_of(self.tracer.scope), tensor))
        owners = [self.catalog.originals[stored.owner]]
        while owners[-1] is not None:
            owners.append(self._owners[owners[-1]])
        scope = next(
            s for s in reversed(self.tracer.scope.lineage()) if self._module_of(s) in owners
        )
        if (scope, id(tensor)) not in self._read:
            step = self.tracer.add(Op.STORED, {"stored": stored}, scope=scope)
            step.outputs = [Value(FRAMEWORK.dtype_name(tensor), stored.array.shape, step)]
            step.outputs[0].has_gradient = stored.is_trainable
            self._read[scope, id(tensor)] = step.outputs[0]
        return self._read[scope, id(tensor)]

    def _note_chance(self) -> None:
        before, self._chance = self._chance, _state_of_chance()
        if before != self._chance and self.tracer.running:
            self.drawing.append(self.tracer.running[-1][0])


def _state_of_chance() -> Any:
    state: Any = np.random.get_state()
    return random.getstate()[1][-2:], state[2], int(state[1][0])


def _name_within(owner: nn.Module, tensor: Tensor) -> str:
    for path, module in owner.named_modules():
        held = [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]
        for name, each in (*held, *vars(module).items()):
            if each is tensor:
                return f"{path}.{name}".replace("parametrizations.", "").strip(".")
    return "constant"


def _bound(module: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    if args and isinstance(args[0], Packed):
        return _bound(module, (args[0].padded, *args[1:]), kwargs) | {"lengths": args[0].lengths}
    try:
        return dict(inspect.signature(module.forward).bind(*args, **kwargs).arguments)
    except TypeError:  # A wrapper adds or drops some.
        return {"args": args, **kwargs}


def _named(module: Any, args: Any, kwargs: Any) -> Iterator[tuple[str, Any]]:
    """The tensors and followed numbers among its arguments."""
    for name, given in _bound(module, args, kwargs).items():
        for key, item in given.items() if isinstance(given, dict) else [(name, given)]:
            for leaf in leaves_in(item):
                if isinstance(leaf, Tensor | Followed):
                    yield "x" if key in ("args", "input") and key not in kwargs else str(key), leaf


def _as_containers(output: Any) -> Any:
    """What is no tensor, such as a cache, is left out of a dict and is None in a sequence."""
    if dataclasses.is_dataclass(output) and not isinstance(output, Mapping | type):
        output = {field.name: getattr(output, field.name) for field in dataclasses.fields(output)}
    if isinstance(output, Mapping):
        items = ((key, _as_containers(item)) for key, item in output.items())
        return {key: item for key, item in items if item is not None}
    if isinstance(output, list | tuple):
        return (list if isinstance(output, list) else tuple)(map(_as_containers, output))
    return output if isinstance(output, Tensor | int | float) else None
