"""Recording what flows through a side's layers, with or without a change made for an experiment."""

from collections import Counter
from collections.abc import Callable, Mapping, MutableMapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

from weight_transfer.running.frameworks import (
    Array,
    attribute_set,
    dtype_of,
    is_tensor,
    library_classes,
    own_weights,
    sublayers,
    to_numpy,
    to_tensor_like,
)
from weight_transfer.running.intercept import each_result, intercept, layer_by_layer
from weight_transfer.running.outputs import tensors_in
from weight_transfer.running.side import Arrays, Side

# (id of the layer, which of its calls, whether this is the activation fused into it)
Key = tuple[int, int, bool]


@dataclass(eq=False)
class Call:
    """`owner` is the layer that the user would name: attention, not the dense layer inside it."""

    key: Key
    layer: Any
    owner: Any
    inputs: list[Array]
    outputs: list[Array]
    is_leaf: bool = True
    # Results of plain functions, such as F.relu, since the call before this one finished.
    steps: list[Array] = field(default_factory=list)

    @property
    def is_fused_activation(self) -> bool:
        return self.key[2]


def is_kind(call: Call | None, *words: str) -> bool:
    """Whether the layer's class, or a framework class above it, has one of these in its name."""
    if call is None or call.is_fused_activation or not call.is_leaf:
        return False
    names = [type(call.layer).__name__, *library_classes(call.layer)]
    return any(word in name for name in names for word in words)


@dataclass(frozen=True)
class Patch:
    """A change to one call. `context` holds for the whole run."""

    key: Key | None = None
    on_input: Callable[[Array], Array] | None = None
    on_output: Callable[[Array, Array], Array] | None = None
    keywords: Mapping[str, Any] = field(default_factory=dict)
    context: Callable[[], AbstractContextManager[Any]] = nullcontext


class _Enough(BaseException):
    """Not an Exception, so that no model or framework catches it."""


def record(side: Side, arrays: Arrays, patch: Patch | None = None, limit: int = -1) -> list[Call]:
    """Calls in the order they finish, up to `limit` or an error. The last is the whole side's.

    Only an unpatched run records steps, which slow it down.
    """
    recorder = _Recorder(patch or Patch(), limit)
    whole = Call((0, 0, False), side.model, side.model, recorder.floats(arrays), [], is_leaf=False)
    with (
        suppress(Exception, _Enough),
        recorder.patch.context(),
        layer_by_layer(),
        side.prepared(),
    ):
        tensors = side.tensors(arrays)
        with intercept(recorder.handle), nullcontext() if patch else each_result(recorder.observe):
            outputs = side.forward(tensors)
        recorder.finish(whole, list(outputs.values()))
    return recorder.calls


class _Recorder:
    def __init__(self, patch: Patch, limit: int) -> None:
        self.patch, self.limit = patch, limit
        self.calls: list[Call] = []
        self.running: list[Any] = []
        self.counts: Counter[int] = Counter()
        self.steps: list[Array] = []
        self.copying = False

    def floats(self, nested: Any) -> list[Array]:
        # Copying a tensor calls torch functions too, which are no steps of the model.
        with attribute_set(self, "copying", True):
            return [to_numpy(t) for t in tensors_in(nested) if "float" in dtype_of(t).name]

    def observe(self, result: Any) -> None:
        if not (self.copying or (self.running and _is_opaque(self.running[-1]))):
            self.steps += [array for array in self.floats(result)[:1] if array.ndim > 1]

    def handle(self, layer: Any, proceed: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if self.running and "RNN" in library_classes(self.running[-1]):
            return proceed(*args, **kwargs)  # Its cell, once for each step.
        key = (id(layer), self.counts[id(layer)], False)
        self.counts[id(layer)] += 1
        if key == self.patch.key:
            kwargs = {**kwargs, **self.patch.keywords}
            if (change := self.patch.on_input) and args:
                args = (_replaced(args[0], change), *args[1:])
        owner = next(filter(_is_keras_builtin, self.running), layer)
        call = Call(key, layer, owner, self.floats([args, kwargs]), [])
        before = len(self.calls)
        fused = _has_fused_activation(layer)
        activation = layer.activation if fused else None

        def activate(linear: Any) -> Any:
            nonlocal call
            linear = self.finish(call, linear)
            call = Call((*key[:2], True), layer, owner, self.floats(linear), [])
            return activation(linear)  # type: ignore[misc]

        self.running.append(layer)
        try:
            with attribute_set(layer, "activation", activate) if fused else nullcontext():
                output = proceed(*args, **kwargs)
        finally:
            self.running.pop()
        call.is_leaf = fused or len(self.calls) == before
        return self.finish(call, output)

    def finish(self, call: Call, output: Any) -> Any:
        if call.key == self.patch.key and (change := self.patch.on_output):
            given = call.inputs[0] if call.inputs else None
            output = _replaced(output, lambda y: change(y if given is None else given, y))
        call.outputs, call.steps, self.steps = self.floats(output), self.steps, []
        self.calls.append(call)
        if len(self.calls) == self.limit:
            raise _Enough
        return output


def _replaced(nested: Any, change: Callable[[Array], Array]) -> Any:
    if is_tensor(nested) and "float" in dtype_of(nested).name:
        changed = to_tensor_like(change(to_numpy(nested)), nested)
        if (mask := getattr(nested, "_keras_mask", None)) is not None:
            changed._keras_mask = mask
        return changed
    if isinstance(nested, MutableMapping):
        for name in list(nested):
            nested[name] = _replaced(nested[name], change)
    elif isinstance(nested, list | tuple):
        items = [_replaced(item, change) for item in nested]
        return getattr(nested, "_make", type(nested))(items)
    return nested


def _is_keras_builtin(layer: Any) -> bool:
    package = type(layer).__module__.partition(".")[0]
    return package in ("keras", "tf_keras") and "Model" not in library_classes(layer)


def _is_opaque(layer: Any) -> bool:
    """A framework's own layer, whose inner steps the other side would not mirror."""
    if type(layer).__module__.startswith("torch."):
        return not sublayers(layer)
    return _is_keras_builtin(layer) and "Lambda" not in library_classes(layer)


def _has_fused_activation(layer: Any) -> bool:
    activation = vars(layer).get("activation")
    return (
        _is_keras_builtin(layer)
        and callable(activation)
        and getattr(activation, "__name__", "") != "linear"
        and any("kernel" in name for name in own_weights(layer))
        and not type(layer).__name__.endswith("Cell")
    )
