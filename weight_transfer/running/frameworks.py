"""What torch, Keras 3 and tf_keras each call a layer, a weight and a tensor.

A framework is looked up among the modules already imported: if it is not there, nothing can be
one of its objects.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def layer_classes() -> dict[str, type]:
    found = {}
    if "torch" in sys.modules:
        found["torch"] = sys.modules["torch"].nn.Module
    for name in ("keras", "tf_keras"):
        if name in sys.modules:
            found[name] = sys.modules[name].layers.Layer
    return found


def framework_of(layer: object) -> str | None:
    return next((name for name, base in layer_classes().items() if isinstance(layer, base)), None)


def library_classes(layer: object) -> list[str]:
    """The framework's own classes that `layer` descends from, so a user's subclass counts too."""
    own = (c for c in type(layer).__mro__ if c.__module__.split(".")[0] in layer_classes())
    return [c.__name__ for c in own]


def is_torch_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def tensor_type(value: object) -> str:
    if "tensorflow" in sys.modules and sys.modules["tensorflow"].is_tensor(value):
        return "tensorflow"
    return "torch" if is_torch_tensor(value) else "numpy"


def is_tensor(value: object) -> bool:
    return hasattr(value, "shape") and (hasattr(value, "numpy") or isinstance(value, np.ndarray))


def is_float(array: Array) -> bool:
    return array.dtype.kind == "f" or array.dtype.name == "bfloat16"


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes  # noqa: F401  Teaches NumPy the name, but takes a second to import.
    return np.dtype(name)


def dtype_of(tensor: Any) -> np.dtype[Any]:
    name = getattr(tensor.dtype, "name", str(tensor.dtype))
    return numpy_dtype(name.removeprefix("torch."))


def to_numpy(value: Any) -> Array:
    """A copy, which a later in-place operation cannot change."""
    if is_torch_tensor(value):
        value = value.detach().cpu()
        if dtype_of(value).name == "bfloat16":
            return value.float().numpy().astype(dtype_of(value))
    return np.array(value.numpy() if hasattr(value, "numpy") else value)


def to_torch(array: Array, device: Any = None) -> Any:
    import torch

    if array.dtype.name == "bfloat16":
        return to_torch(array.astype(np.float32), device).bfloat16()
    return torch.from_numpy(np.array(array, order="C")).to(device)


def to_tensor_like(array: Array, like: Any) -> Any:
    array = array.astype(dtype_of(like))
    if is_torch_tensor(like):
        return to_torch(array, like.device)
    return array if isinstance(like, np.ndarray) else sys.modules["tensorflow"].constant(array)


def assign(variable: Any, array: Array) -> None:
    if is_torch_tensor(variable):
        variable.data.copy_(to_tensor_like(array, variable))
    else:
        variable.assign(array.astype(dtype_of(variable)))


def is_trainable(variable: Any) -> bool:
    return variable.requires_grad if is_torch_tensor(variable) else variable.trainable


def is_state(variable: Any) -> bool:
    """Whether running the model may change it: a torch buffer, or what Keras does not train."""
    if is_torch_tensor(variable):
        return not isinstance(variable, sys.modules["torch"].nn.Parameter)
    return not variable.trainable


def sublayers(layer: Any) -> list[Any]:
    if framework_of(layer) == "torch":
        return list(layer.children())
    # Only a keras.Model lists its layers in public.
    return list(layer._flatten_layers(include_self=False, recursive=False))


def named_layers(root: Any) -> list[tuple[str, Any]]:
    """`root` and all within it, each by its framework's own name for it."""
    if framework_of(root) == "torch":
        return list(root.named_modules())
    return [(layer.name, layer) for layer in root._flatten_layers()]


def own_weights(layer: Any) -> dict[str, Any]:
    """The float weights and statistics that belong to `layer` and to none of its sublayers."""
    if framework_of(layer) == "torch":
        named = [*layer.named_parameters(recurse=False), *layer.named_buffers(recurse=False)]
        unsaved = layer._non_persistent_buffers_set
        return {name: t for name, t in named if t.is_floating_point() and name not in unsaved}
    inner = {id(weight) for child in sublayers(layer) for weight in child.weights}
    weights: dict[str, Any] = {}
    for weight in layer.weights:
        if id(weight) not in inner and "float" in dtype_of(weight).name:
            name = weight.name.split("/")[-1].removesuffix(":0")
            weights[f"{name}_{len(weights)}" if name in weights else name] = weight
    return weights


@contextmanager
def attribute_set(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Shadow an attribute for a while, unseen by either framework's attribute tracking."""
    state = vars(owner)
    had, before = name in state, state.get(name)
    state[name] = value
    try:
        yield
    finally:
        if had:
            state[name] = before
        else:
            del state[name]


@contextmanager
def weights_set(values: list[tuple[Any, Array]]) -> Iterator[None]:
    before = [(variable, to_numpy(variable)) for variable, _ in values]
    try:
        for variable, array in values:
            assign(variable, array)
        yield
    finally:
        for variable, array in before:
            assign(variable, array)
