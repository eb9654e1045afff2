"""What a backend for a live framework provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from parity_core.arrays import Array
from parity_core.backends.interception import Interception
from parity_core.errors import ModelError
from parity_core.layers import Layer, Weight
from parity_core.operations import Tensors
from parity_core.rounding import Rounding
from parity_core.specs import Declared

# (layer, proceed, args, kwargs) -> output, where proceed(*args, **kwargs) runs the layer.
LayerHandler = Callable[[Any, Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]
# Puts a value back, and says whether it had changed. The argument asks for a full comparison.
Restorer = Callable[[bool], bool]
# Runs a model. It gives (output, weights) for each term of a loss, and the tensors to ask about.
Forward = Callable[[], tuple[list[tuple[Any, Array]], Tensors]]


class Framework(ABC):
    name: str
    # Between the parts of a layer's path.
    separator: str
    output_axis: int
    writes_in_place = True

    @abstractmethod
    def is_tensor(self, value: object) -> bool: ...
    @abstractmethod
    def is_variable(self, value: object) -> bool: ...
    @abstractmethod
    def to_numpy(self, tensor: Any, copy: bool = True) -> Array: ...
    @abstractmethod
    def to_tensor(self, array: Array, like: Any = None) -> Any:
        """A copy, on the device of `like`."""

    @abstractmethod
    def dtype_name(self, tensor: Any) -> str: ...
    @abstractmethod
    def with_values(self, tensor: Any, array: Array) -> Any: ...
    @abstractmethod
    def is_view(self, result: Any, operands: Tensors) -> bool: ...
    @abstractmethod
    def copied(self, tensor: Any) -> Any:
        """One that no write into `tensor` reaches, and that passes gradients on."""

    @abstractmethod
    def joined(self, tensors: Tensors, axis: int) -> Any: ...

    @abstractmethod
    def assign(self, variable: Any, array: Array) -> None: ...
    @abstractmethod
    def is_trainable(self, variable: Any) -> bool: ...
    @abstractmethod
    def restorer(self, tensor: Any, may_copy: bool) -> Restorer | None:
        """For a tensor that a run may write to. Without `may_copy`, it spends no memory."""

    @abstractmethod
    def is_layer(self, value: object) -> bool: ...
    @abstractmethod
    def is_built(self, layer: Any) -> bool: ...
    @abstractmethod
    def is_stock(self, layer: Any) -> bool: ...
    @abstractmethod
    def is_part(self, layer: Any, parent: Any) -> bool:
        """Whether users think of `layer` as the inside of `parent`, and not as a layer."""

    @abstractmethod
    def own_name(self, layer: Any) -> str:
        """What a layer is called where it has no parent."""

    @abstractmethod
    def children(self, layer: Any) -> list[tuple[str, tuple[str, ...], Any]]:
        """(name, attributes that lead to it, sublayer)"""

    @abstractmethod
    def own_weights(self, layer: Any, path: str) -> list[Weight]: ...
    @abstractmethod
    def describe(self, layer: Layer) -> None:
        """Fill in its kind, settings and units."""

    @abstractmethod
    def attribute_tables(self, layer: Any) -> list[tuple[dict[str, Any], frozenset[str]]]:
        """The dicts in which a run may leave state, each with the keys that are not state."""

    @abstractmethod
    def signature_of(self, layer: Any) -> Callable[..., Any]:
        """The method that takes a layer's inputs."""

    @abstractmethod
    def call(
        self, layer: Any, args: list[Any], kwargs: dict[str, Any], training: bool | None
    ) -> Any: ...

    def declared_inputs(self, layer: Any) -> list[Declared]:
        """What a model has been told that it will take, if anything."""
        return []

    def noted_arguments(self, layer: Any) -> dict[str, Any]:
        """Those of its constructor, as far as the framework has kept them."""
        return {}

    @abstractmethod
    def with_training(self, kwargs: dict[str, Any], training: bool) -> dict[str, Any]:
        """The keywords that put an outermost layer in that mode."""

    @abstractmethod
    def prepared(self, layers: Sequence[Any], training: bool | None) -> AbstractContextManager[Any]:
        """For one run: the mode, true float32, and no gradients unless asked for."""

    @abstractmethod
    def generators_kept(self) -> AbstractContextManager[Any]:
        """Put its global random generators back after the block."""

    @abstractmethod
    def each_layer_call(
        self, handler: LayerHandler, on_built: Callable[[Any], None]
    ) -> AbstractContextManager[Any]: ...
    @abstractmethod
    def each_operation(
        self, interception: Interception, weights: Sequence[Weight]
    ) -> AbstractContextManager[Any]: ...
    @abstractmethod
    def watch(self, tensor: Any) -> None:
        """Inside `gradients`, follow what is computed from `tensor`."""

    @abstractmethod
    def gradients(self, forward: Forward, rounding: Rounding | None) -> list[Array | None]:
        """The backward pass rounds as `rounding` has made the forward one."""

    def writable(self, tensor: Any) -> Any:
        """Inside `gradients`, a stand-in for a watched input that the model may write into."""
        return tensor

    def is_refused_write(self, error: ModelError) -> bool:
        """Whether a run failed because it wrote into a watched tensor."""
        return False

    def is_parameter(self, variable: Any) -> bool:
        return self.is_trainable(variable)

    def seed_variables(self, layer: Any) -> list[Any]:
        """The state of a layer's own random generators."""
        return []

    def device_tensor(self, layers: Sequence[Any]) -> Any:
        """A tensor that lies where these layers want their inputs, if that has to be said."""
        return None

    def is_opaque(self, layer: Any) -> bool:
        """Whether it runs outside Python, where no operation can be watched."""
        return False

    def refresh(self, layer: Any) -> None:  # noqa: B027
        """Have a model in inference mode work out again what it keeps of its weights."""

    def speed_ups(self, layers: Sequence[Any]) -> list[tuple[Any, str, Any]]:
        """(layer, attribute, value) to set in runs that nothing watches. No result may change."""
        return []

    def declared_half(self, layer: Any) -> str | None:
        """The half precision in which a layer is set to compute, whatever its weights are."""
        return None

    @abstractmethod
    def is_quantised(self, layer: Any) -> bool: ...

    def error_kind(self, error: BaseException) -> type[ModelError]:
        return ModelError
