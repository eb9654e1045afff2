"""The layers that a model or function uses, their names, and their state as it was found."""

import inspect
import sys
from functools import partial
from typing import Any

from weight_transfer.running.frameworks import (
    Array,
    assign,
    framework_of,
    is_state,
    is_torch_tensor,
    named_layers,
    to_numpy,
)


class Inventory:
    def __init__(self, model: Any) -> None:
        self.roots: list[Any] = []
        self.layers: list[Any] = []
        self._names: dict[int, str] = {}
        self._found: dict[int, tuple[Any, Array]] = {}
        self._buffers: list[tuple[dict[str, Any], dict[str, Any]]] = []
        _require_tensorflow_backend()
        owners = _layers_held_by(model)
        for variable_name, owner in owners.items():
            self.adopt(owner, variable_name if len(owners) > 1 else "")

    def adopt(self, root: Any, prefix: str = "") -> None:
        """Learn `root` and all within it. Calling again picks up what Keras has built since."""
        if id(root) not in self._names:
            self.roots.append(root)
        framework = framework_of(root)
        _require_tensorflow_backend()
        for name, layer in named_layers(root):
            if id(layer) not in self._names:
                in_torch = framework == "torch"
                self._names[id(layer)] = f"{prefix}.{name}".strip(".") if in_torch else name
                self.layers.append(layer)
                if in_torch:
                    self._buffers.append((layer._buffers, dict(layer._buffers)))
        variables = _variables_of(root)
        for variable in variables:
            # A lazy torch module has no values until it has run.
            if id(variable) not in self._found and "Uninitialized" not in type(variable).__name__:
                self._found[id(variable)] = (variable, to_numpy(variable))

    def __contains__(self, layer: object) -> bool:
        return id(layer) in self._names

    def name(self, layer: Any) -> str:
        return self._names.get(id(layer), getattr(layer, "name", type(layer).__name__))

    @property
    def variables(self) -> list[Any]:
        return [variable for variable, _ in self._found.values()]

    @property
    def weights(self) -> list[Any]:
        return [variable for variable in self.variables if not is_state(variable)]

    @property
    def torch_tensors(self) -> list[Any]:
        return [variable for variable in self.variables if is_torch_tensor(variable)]

    def restore(self, weights_too: bool) -> None:
        for live, found in self._buffers:
            live.update(found)
        for variable, array in self._found.values():
            # Resetting a Keras seed after each run would make its dropout look repeatable.
            wanted = weights_too or (is_state(variable) and array.dtype.kind != "u")
            if wanted and to_numpy(variable).tobytes() != array.tobytes():
                assign(variable, array)


def _variables_of(root: Any) -> list[Any]:
    if framework_of(root) == "torch":
        return [*root.parameters(), *root.buffers()]
    # A tf_keras model raises if asked before it is built.
    return root.variables if root.built or framework_of(root) == "keras" else []


def _layers_held_by(model: Any) -> dict[str, Any]:
    """A layer itself, or the layers that a function refers to, by their variable names."""
    if framework_of(model):
        return {"": model}
    if isinstance(model, partial):
        return _layers_held_by(model.func)
    if inspect.ismethod(model):
        return _layers_held_by(model.__self__)
    if not inspect.isfunction(model):
        return {}
    seen = inspect.getclosurevars(model)
    return {k: v for k, v in {**seen.globals, **seen.nonlocals}.items() if framework_of(v)}


class WrongBackend(RuntimeError):
    """Keras is not running on TensorFlow."""


def _require_tensorflow_backend() -> None:
    """On torch, a Keras layer is a torch module and keras.ops are torch's, so none can be told."""
    keras = sys.modules.get("keras")
    if keras and (backend := keras.backend.backend()) != "tensorflow":
        raise WrongBackend(
            f"Keras is running on its {backend} backend, so a Keras side would not be TensorFlow. "
            "Set KERAS_BACKEND=tensorflow before Keras is imported."
        )
