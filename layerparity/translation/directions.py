"""The two ways to translate. Which is meant follows from the model."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from layerparity.translation.importers import Importer
from layerparity.translation.importers.keras import KerasImporter
from layerparity.translation.importers.pytorch import TorchImporter
from layerparity.translation.writers.keras.port import KerasPort
from layerparity.translation.writers.port import Port
from layerparity.translation.writers.pytorch.port import TorchPort
from parity_core.backends import pytorch
from parity_core.backends.loaded import framework_of
from parity_core.backends.pytorch.signatures import name_of
from parity_core.backends.tensorflow_keras.building import built_in_one_trace
from parity_core.space import Space

# By a function of the original's framework, or by its name: what gives the port's code for it.
Rules = Mapping[Any, Callable[..., Any]]


@dataclass(frozen=True)
class Direction:
    """`imported` takes the model, its inputs, the user's rules and whether to train. It gives the
    importer, and those rules by the names that its steps have."""

    imported: Callable[[Any, Space, Rules, bool], tuple[Importer, Rules]]
    port: type[Port]
    # It makes the port's `load()` faster.
    loading: Callable[[], AbstractContextManager[None]] = nullcontext


def _from_pytorch(model: Any, space: Space, rules: Rules, training: bool) -> tuple[Importer, Rules]:
    named = {key if isinstance(key, str) else name_of(key)[0]: rule for key, rule in rules.items()}
    return TorchImporter(model, space, named, training), named


def _from_keras(model: Any, space: Space, rules: Rules, training: bool) -> tuple[Importer, Rules]:
    named = {key if isinstance(key, str) else key.__name__: rule for key, rule in rules.items()}
    return KerasImporter(model, space, rules, training), named


TO_KERAS = Direction(_from_pytorch, KerasPort, built_in_one_trace)
TO_PYTORCH = Direction(_from_keras, TorchPort)


def direction_of(model: Any) -> Direction:
    framework = framework_of(model)
    if framework is None or framework.is_opaque(model):
        raise TypeError(
            "expected a torch module with Python source or a function that uses one, a Keras model "
            f"or layer, or a .keras or .h5 file; got {type(model).__name__}"
        )
    return TO_KERAS if framework is pytorch.FRAMEWORK else TO_PYTORCH
