"""The table of readers for stock layers, and what a reader is given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from layerparity.translation.importers.keras.calls import Call
from layerparity.translation.importers.keras.catalog import Catalog
from layerparity.translation.ir.program import Module, StockLayer, Stored, Value
from parity_core.backends.tensorflow_keras import FRAMEWORK
from parity_core.backends.tensorflow_keras.libraries import (
    class_with_the_call,
    classes,
    is_libraries_own,
)
from parity_core.vocabulary import Op

Reader = TypeVar("Reader", bound=Callable[..., Any])
# By the names of classes. The first that a layer is an instance of decides.
READERS: dict[tuple[str, ...], Callable[..., Any]] = {}
# A subclass may have its own of these methods, and still compute what its base does.
_HARMLESS = frozenset(
    """build call get_config from_config compute_output_shape compute_output_spec compute_mask
    get_build_config build_from_config save_own_variables load_own_variables quantize
    quantized_build quantized_call variable_serialization_spec""".split()
)

_OF_ANY_CLASS = ("__", "_abc", "_api", "_keras_api")


@dataclass
class Stock:
    """One call of a stock `layer`, which lies at `path` in the module `owner`."""

    call: Call
    layer: Any
    path: tuple[str, ...]
    owner: Module
    catalog: Catalog
    # Whether the model trains, and whether this layer was told to.
    model_trains: bool
    trains: bool

    def part(self, name: str = "", units: slice = slice(None)) -> StockLayer:
        """The whole layer, or with a `name` one of the several that it becomes."""
        path = (*self.path[:-1], f"{self.path[-1]}_{name}") if name else self.path
        return StockLayer(self.catalog.stock_part(self.layer, name, units), path)

    def weights(self, part: StockLayer, *roles: str) -> dict[str, Stored | None]:
        found = self.catalog.weights_of(part.module, self.owner)
        return {role: found.get(role) for role in roles}

    def add(self, op: Op, like: Value, part: StockLayer, /, **arguments: Any) -> Value:
        step = self.call.steps.step(op, [like], **arguments)
        step.layer, step.outputs[0].has_gradient = part, True
        return step.outputs[0]

    def in_training_only(self, setting: Any, otherwise: Any) -> Any:
        """A setting that acts in training. The runs in inference take it from those in training."""
        if self.trains and not self.model_trains:
            self.call.steps.refuse(f"runs the {type(self.layer).__name__} as in training, always")
        return setting if self.trains or not self.model_trains else otherwise


def reads(*names: str) -> Callable[[Reader], Reader]:
    """{} in a name stands for each rank."""

    def add(reader: Reader) -> Reader:
        READERS[tuple(name.format(rank) for name in names for rank in (1, 2, 3))] = reader
        return reader

    return add


def free_axes(layer: Any, x: Value) -> frozenset[int]:
    """Those of a layer's result, which keeps its input's axes. Weights fix its features."""
    if not layer.weights or isinstance(layer, classes("Embedding")):
        return x.free
    return x.free - {1 if getattr(layer, "data_format", "") == "channels_first" else x.rank - 1}


def hooked_classes() -> set[type]:
    """Those that define the `call` of a layer with a reader."""
    kinds = (kind for names in READERS for kind in classes(*names))
    return set(map(class_with_the_call, kinds))


def reader_for(layer: Any) -> Callable[..., Any] | None:
    """None too if a subclass has changed a step of its base's `call`, such as `convolution_op`."""
    if _computes_its_weights(layer):
        return None
    bases = type(layer).__mro__
    depth = next(index for index, base in enumerate(bases) if is_libraries_own(base))
    own = {
        name for base in bases[:depth] for name in vars(base) if not name.startswith(_OF_ANY_CLASS)
    }
    if any(hasattr(bases[depth], name) for name in own - _HARMLESS):
        return None
    return next(
        (each for names, each in READERS.items() if isinstance(layer, classes(*names))), None
    )


def _computes_its_weights(layer: Any) -> bool:
    """As LoRA, quantisation and weight norm do."""
    if getattr(layer, "lora_enabled", False) or FRAMEWORK.is_quantised(layer):
        return True
    held = (getattr(layer, name, None) for name in ("kernel", "embeddings"))
    return any(each is not None and not FRAMEWORK.is_variable(each) for each in held)
