"""One side of a pair: any model or function, as a function from arrays to a dict of arrays."""

import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from weight_transfer.running.frameworks import (
    Array,
    attribute_set,
    dtype_of,
    framework_of,
    is_float,
    tensor_type,
    to_numpy,
    to_torch,
)
from weight_transfer.running.intercept import intercept
from weight_transfer.running.inventory import Inventory, WrongBackend
from weight_transfer.running.outputs import numeric_leaves
from weight_transfer.running.precision import torch_in_float64, without_tf32

Arrays = Sequence[Array]
Outputs = dict[str, Array]


class Side:
    """`training=None` runs the model in the mode it is in. Each run leaves statistics as found.

    `keywords` has, for each input, its keyword or None to pass it by position.
    """

    def __init__(
        self, model: Any, keywords: Sequence[str | None] = (), training: bool | None = None
    ) -> None:
        if not callable(model):
            raise TypeError(f"expected a model, layer or function, got {type(model).__name__}")
        self.model, self.keywords, self.training = model, keywords, training
        self.inventory = Inventory(model)
        self.framework = framework_of(model)
        # Whose tensors it takes. For a plain function, the first run that works tells.
        self.takes = {None: None, "torch": "torch"}.get(self.framework, "tensorflow")
        self._in_float64 = False
        self._has_run = False

    def __call__(self, arrays: Arrays) -> Outputs:
        with self.prepared():
            if self.takes is None:
                return self._find_tensor_type(arrays)
            return self._run(arrays)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The float type that it computes in, as far as its weights tell."""
        if self._in_float64:
            return np.dtype(np.float64)
        dtypes = (dtype_of(variable) for variable in self.inventory.variables)
        return next((d for d in dtypes if "float" in d.name), np.dtype(np.float32))

    @property
    def is_torch(self) -> bool:
        roots = {framework_of(root) for root in self.inventory.roots}
        return roots == {"torch"} or (not roots and self.takes == "torch")

    @contextmanager
    def in_float64(self) -> Iterator[None]:
        with (
            torch_in_float64(self.inventory.torch_tensors),
            attribute_set(self, "_in_float64", True),
        ):
            yield

    @contextmanager
    def prepared(self) -> Iterator[None]:
        """Set the mode and precision for a run, and put back whatever the run changes."""
        with ExitStack() as undo:
            undo.callback(self.inventory.restore, weights_too=False)
            undo.enter_context(without_tf32())
            if torch := sys.modules.get("torch"):
                undo.enter_context(torch.no_grad())
            if self.training is not None:
                for layer in self.inventory.layers:
                    if framework_of(layer) == "torch":
                        undo.enter_context(attribute_set(layer, "training", self.training))
            yield

    def tensors(self, arrays: Arrays) -> list[Any]:
        dtype = self.dtype
        copies = [a.astype(dtype if is_float(a) else a.dtype, order="C") for a in arrays]
        if self.takes == "torch":
            device = next((tensor.device for tensor in self.inventory.torch_tensors), None)
            return [to_torch(array, device) for array in copies]
        if self.takes == "tensorflow":
            return [sys.modules["tensorflow"].constant(array) for array in copies]
        return copies

    def forward(self, tensors: Sequence[Any]) -> dict[str, Any]:
        """The model's outputs, still as its own tensors. Call it inside `prepared`."""
        keywords = self.keywords or [None] * len(tensors)
        args = [t for t, keyword in zip(tensors, keywords, strict=True) if keyword is None]
        kwargs = {keyword: t for t, keyword in zip(tensors, keywords, strict=True) if keyword}
        if self.framework is None:
            with intercept(self._adopt_layers):
                return numeric_leaves(self.model(*args, **kwargs))
        if self.framework != "torch":
            args, kwargs = _keras_arguments(self.model, args, kwargs)
            if self.training is not None:
                kwargs["training"] = self.training
        outputs = numeric_leaves(self.model(*args, **kwargs))
        if not self._has_run:
            self.inventory.adopt(self.model)
            self._has_run = True
        return outputs

    def _run(self, arrays: Arrays) -> Outputs:
        return {path: to_numpy(leaf) for path, leaf in self.forward(self.tensors(arrays)).items()}

    def _find_tensor_type(self, arrays: Arrays) -> Outputs:
        used = {framework_of(root) for root in self.inventory.roots}
        likeliest = ["torch"] if used == {"torch"} else ["tensorflow"] if used else []
        errors: list[Exception] = []
        foreign: tuple[str, Outputs] | None = None
        for takes in dict.fromkeys([*likeliest, "numpy", "torch", "tensorflow"]):
            if takes in sys.modules:
                self.takes = takes
                try:
                    leaves = self.forward(self.tensors(arrays))
                except WrongBackend:
                    raise
                except Exception as error:
                    errors.append(error)
                    continue
                outputs = {path: to_numpy(leaf) for path, leaf in leaves.items()}
                # A framework's ops may take arrays too, but give gradients only for its tensors.
                if takes in {tensor_type(leaf) for leaf in leaves.values()}:
                    return outputs
                foreign = foreign or (takes, outputs)
        self.takes = foreign[0] if foreign else None
        if not foreign:
            raise errors[0]
        return foreign[1]

    def _adopt_layers(
        self, layer: Any, proceed: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        if layer not in self.inventory:
            self.inventory.adopt(layer)
        unbuilt = not getattr(layer, "built", True)
        if self.training is not None and framework_of(layer) != "torch":
            is_root = any(layer is root for root in self.inventory.roots)
            kwargs = {"training": self.training, **kwargs} if is_root else kwargs
        output = proceed(*args, **kwargs)
        if unbuilt:
            self.inventory.adopt(layer)
        return output


def _keras_arguments(
    model: Any, args: list[Any], kwargs: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """A Keras model often takes all of its inputs as one list or dict."""
    parameters = inspect.signature(model.call).parameters.values()
    data = [p for p in parameters if p.name != "training" and p.kind != p.VAR_KEYWORD]
    is_graph = any(c.__name__ == "Functional" for c in type(model).__mro__)
    if is_graph or (len(data) == 1 and data[0].kind != data[0].VAR_POSITIONAL):
        if len(args) > 1:
            return [args], kwargs
        if not args and data[0].name not in kwargs:
            return [kwargs], {}
    return args, kwargs
