"""A run's modules: which become classes, which stock layers, and which own each weight."""

import inspect
import random
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from layerparity.translation.importers import frames
from layerparity.translation.importers.nests import nests_of
from layerparity.translation.importers.outputs import as_containers
from layerparity.translation.importers.pytorch.adopting import OWN_PATH, adopted_call
from layerparity.translation.importers.pytorch.calls.table import Call
from layerparity.translation.importers.pytorch.catalog import Catalog
from layerparity.translation.importers.pytorch.files import followed_through
from layerparity.translation.importers.pytorch.layers import call_of
from layerparity.translation.importers.pytorch.numbers import Followed, plain
from layerparity.translation.importers.pytorch.packing import Packed
from layerparity.translation.importers.pytorch.tracing import Draws, Tracer
from layerparity.translation.ir.program import (
    Module,
    Problem,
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
from parity_core.arrays import Arrays
from parity_core.backends.generators import generators_kept
from parity_core.backends.inventory import Inventory
from parity_core.backends.pytorch import FRAMEWORK
from parity_core.backends.pytorch.exporting import as_if_exporting, has_hooks
from parity_core.backends.pytorch.modes import each_module_call, gradients_set, in_mode
from parity_core.backends.pytorch.signatures import tensors_in
from parity_core.backends.pytorch.training import switches_itself
from parity_core.space import Space
from parity_core.undoing import attribute_set, undone_by
from parity_core.vocabulary import Op

# What a stock layer's settings come to while it is in inference mode.
_IN_INFERENCE = {"rate": 0.0, "momentum": None}
_OTHER_DRAWS = "draws random numbers from NumPy or Python"


class Run:
    """With `training`, the model is as its `train()` leaves it, but for the `held` modules."""

    def __init__(
        self,
        catalog: Catalog,
        ruled: Collection[str],
        training: bool,
        held: Collection[Any],
        draws: Draws,
    ) -> None:
        self.model, self.catalog, self.training, self.held = catalog.model, catalog, training, held
        self.program = Program(Scope(catalog.described(self.model)))
        self.tracer = Tracer(self.program, self._stored, self._adopted, ruled, draws)
        # The innermost module that has raised.
        self.raising: Any = None
        self._read: dict[tuple[Scope, Stored], Value] = {}
        self._chance = _state_of_chance()

    def __call__(self, args: list[Tensor], kwargs: dict[str, Tensor]) -> Program:
        tracer, root = self.tracer, self.program.root
        given = list(_named(self.model, args, kwargs))
        for name, tensor in given:
            value = Value(FRAMEWORK.dtype_name(tensor), tuple(tensor.shape), follows_inputs=True)
            value.has_gradient, root.arguments[value] = tensor.is_floating_point(), name
            tracer.values.bind(tensor, value)
        places = {id(tensor): place for place, (_, tensor) in enumerate(given)}
        parameters = list(inspect.signature(self.model.forward).parameters)
        self.program.nests = nests_of(parameters, args, kwargs, lambda x: places[id(x)])
        with self._watching():
            output = self.model(*args, **kwargs)
            with tracer.busy():
                self.program.output = tracer.described(as_containers(output))
        for name, tensor in given:
            self._require_unchanged(name, tracer.values[tensor])
        return self.program

    def _require_unchanged(self, name: str, value: Value) -> None:
        """The caller would see the write, and the port's caller cannot."""
        if value.step and value not in values_in(self.program.output):
            what = f"writes into its input `{name}`; return it too, or write into a clone"
            self.tracer.problems.append(Problem(value.step.line, what))

    @contextmanager
    def _watching(self) -> Iterator[None]:
        with ExitStack() as undo:
            undo.enter_context(in_mode_and_restored(self.model, self.training, self.held))
            undo.enter_context(followed_through(self.catalog.paths, self.tracer))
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
            step = self._stock_step(self.catalog.described(module), path, call)
            return self._run_stock(step, module, proceed, args, kwargs)
        with ExitStack() as undo:
            if is_root or (path and self._is_a_class(module, path)):
                undo.enter_context(self._scope(module, path, args, kwargs, sys._getframe()))
            tracer.running.append((module, self.catalog.paths.get(module, "")))
            undo.callback(tracer.running.pop)
            undo.callback(self._note_chance)
            try:
                if not self.training:
                    _remake_kept_tensors(module)
                output = proceed(*args, **kwargs)
            except Exception:
                self.raising = self.raising or module
                raise
            if tracer.scope is not outer:
                with tracer.busy():
                    tracer.scope.results = [*values_in(tracer.described(as_containers(output)))]
            return output

    @contextmanager
    def _scope(
        self, module: Any, path: tuple[str, ...], args: Any, kwargs: Any, frame: Any
    ) -> Iterator[None]:
        tracer, scope = self.tracer, self.tracer.scope
        with ExitStack() as undo:
            if path:
                self.catalog.owners[module] = self._module_of(scope)
                scope = Scope(self.catalog.described(module), scope, path)
                scope.site = tracer.site(".".join(path), frames.running_frames(tracer.entry))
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

    def _stock_step(self, layer: Module, path: tuple[str, ...], call: Call) -> Step:
        tracer, module = self.tracer, self.catalog.originals[layer]
        self.catalog.owners.setdefault(module, self._module_of(tracer.scope))
        if self.training and not module.training:
            call.arguments |= {n: each for n, each in _IN_INFERENCE.items() if n in call.arguments}
        with tracer.busy():
            weights = module.state_dict(keep_vars=True).items()
            own = {
                id(x): self.catalog.claimed(x, tracer.scope.module, n, layer) for n, x in weights
            }
            arguments = tracer.described(mapped(lambda x: own.get(id(x), x), call.arguments))
            step = tracer.add(call.op, arguments, type(module).__name__)
        step.layer = StockLayer(layer, path)
        return step

    def _adopted(self, name: str, function: Any, args: Any, kwargs: Any) -> Any:
        """The result of a function that is the stock layer in a subclass of one, or None."""
        tracer, module = self.tracer, self._module_of(self.tracer.scope)
        numbers = [each.value for each in leaves_in([args, kwargs]) if isinstance(each, Followed)]
        if FRAMEWORK.is_stock(module) or not tracer.of_tensors.isdisjoint(numbers):
            return None
        with tracer.busy():
            call = adopted_call(module, name, *mapped(plain, (tuple(args), kwargs)))
        if call is None or self.catalog.is_tied(layer := self.catalog.stock_part(module)):
            return None
        step = self._stock_step(layer, OWN_PATH, call)
        return self._run_stock(step, module, function, args, kwargs)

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
            if any(output is each for each in args):
                self.tracer.values.note_write(output)
        return output

    def _module_of(self, scope: Scope) -> Any:
        return self.catalog.originals[scope.module]

    def _path_to(self, module: Any) -> tuple[str, ...]:
        """From the scope's module. It is empty if that cannot own it."""
        owner = self._module_of(self.tracer.scope)
        is_taken = self.catalog.owners.get(module, owner) is not owner and bool(module.state_dict())
        found = (path for path, each in owner.named_modules() if each is module and path)
        return () if is_taken else tuple(filter(None, next(found, "").split(".")))

    def _as_a_stock_layer(self, module: Any, args: Any, kwargs: Any) -> Call | None:
        is_changed = has_hooks(module) or hasattr(module, "parametrizations")
        if not FRAMEWORK.is_stock(module) or is_changed:
            return None
        if self.catalog.is_tied(self.catalog.described(module)):
            return None
        with self.tracer.busy():
            return call_of(module, _bound(module, args, kwargs))

    def _is_a_class(self, module: Any, path: tuple[str, ...]) -> bool:
        """A small part of torch's own becomes part of its caller, unless a list holds it."""
        is_small = type(module) is nn.Sequential or FRAMEWORK.is_stock(module)
        is_inner = "parametrizations" in path
        return not is_inner and (
            not is_small
            or path[-1].isdigit()
            or self.catalog.owns_a_weight(module)
            or hasattr(module, "parametrizations")
        )

    def _stored(self, tensor: Tensor) -> Value:
        """It is read in the nearest scope that can reach its owner."""
        stored = self.catalog.claimed(tensor, self.tracer.scope.module)
        owners = [self.catalog.originals[stored.owner]]
        while owners[-1] is not self.model:
            owners.append(self.catalog.owners[owners[-1]])
        scope = next(
            s for s in reversed(self.tracer.scope.lineage()) if self._module_of(s) in owners
        )
        if (scope, stored) not in self._read:
            step = self.tracer.add(Op.STORED, {"stored": stored}, scope=scope)
            step.outputs = [Value(FRAMEWORK.dtype_name(tensor), stored.array.shape, step)]
            step.outputs[0].has_gradient = stored.is_trainable
            self._read[scope, stored] = step.outputs[0]
        return self._read[scope, stored]

    def _note_chance(self) -> None:
        before, self._chance = self._chance, _state_of_chance()
        if before != self._chance and self.tracer.running and self.training:
            module = self.tracer.running[-1][0]
            code = getattr(inspect.unwrap(type(module).forward), "__code__", None)
            line = f"{code.co_filename}:{code.co_firstlineno}" if code else ""
            if module not in self.held:
                self.tracer.problems_by_module.setdefault(module, Problem(line, _OTHER_DRAWS))


@contextmanager
def in_mode_and_restored(model: Any, training: bool, held: Collection[Any]) -> Iterator[None]:
    with ExitStack() as undo:
        undo.enter_context(undone_by(Inventory(model).state.restore, True))
        undo.enter_context(FRAMEWORK.prepared(list(model.modules()), training))
        if not training:
            FRAMEWORK.refresh(model)
        for module in held:
            undo.enter_context(attribute_set(module, "training", False))
        undo.enter_context(generators_kept())
        yield


def _remake_kept_tensors(module: Any) -> None:
    """Its own `eval()` may compute a table from its weights. The port computes that in each call,
    so that it is never stale."""
    if switches_itself(module) and any(isinstance(x, Tensor) for x in vars(module).values()):
        with attribute_set(module, "children", tuple):  # Each of those has a turn of its own.
            module.train(False)


def split_arguments(model: Any, space: Space, arrays: Arrays) -> tuple[list[Any], dict[str, Any]]:
    """As tensors on the model's device: those that go by position, and those that go by keyword."""
    device = FRAMEWORK.device_tensor(list(model.modules()))
    tensors = [FRAMEWORK.to_tensor(array, device) for array in arrays]
    return space.conventions()[0].split(tensors)


def _state_of_chance() -> Any:
    state: Any = np.random.get_state()
    return random.getstate()[1][-2:], state[2], int(state[1][0])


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
