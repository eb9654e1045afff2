"""The plain description of each of a model's layers and weights, which a program holds for it."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from layerparity.translation.importers.keras.calls import NotDescribed
from layerparity.translation.ir.program import Module, Stored
from parity_core import nesting
from parity_core.arrays import Array
from parity_core.backends.inventory import Inventory
from parity_core.backends.tensorflow_keras import FRAMEWORK
from parity_core.backends.tensorflow_keras.libraries import (
    classes,
    has_a_stock_call,
    is_libraries_own,
)
from parity_core.backends.tensorflow_keras.operations import storage_of
from parity_core.layers import Layer, Unit, Weight

# What to call a layer that the user has not named, by a part of its class's name.
_USUAL_NAMES = {
    "Conv": "conv",
    "Normalization": "norm",
    "Pooling": "pool",
    "Dropout": "dropout",
    "Bidirectional": "rnn",
}


class Catalog:
    """A layer or a variable has one description in all runs, and one owner. The model is built."""

    def __init__(self, model: Any, with_training: bool) -> None:
        # Without training, a layer's settings for it are no reason to do without torch's layer.
        self.with_training = with_training
        self.model, self.inventory = model, Inventory(model)
        self.layers = {id(each.native): each for each in self.inventory.layers()}
        self.originals: dict[Module, Any] = {}
        # By a layer's id: the layer whose class builds it.
        self.owners: dict[int, Any] = {}
        # Of each stock layer's module.
        self.units: dict[Module, list[Unit]] = {}
        # The layer and the attribute that hold a plain weight, where they are known.
        self.places: dict[int, tuple[Any, str]] = {}
        self._described: dict[tuple[int, str | None], Module] = {}
        # By the id of a variable's handle.
        self._weights = {
            _key(w.variable): w for layer in self.layers.values() for w in layer.weights
        }
        self._claims: dict[Any, Stored] = {}

    def described(self, layer: Any, part: str | None = None) -> Module:
        if (id(layer), part) not in self._described:
            name, key = type(layer).__name__, f"{type(layer).__name__}@{id(type(layer))}"
            if is_flat(layer) and is_libraries_own(type(layer)):
                name = key = _class_name_of_a_graph(layer)
            made = self._described[id(layer), part] = Module(name, key)
            self.originals[made] = layer
        return self._described[id(layer), part]

    def stock_part(self, layer: Any, name: str, units: slice) -> Module:
        made = self.described(layer, name)
        if made not in self.units:
            own = self.layers[id(layer)]
            # A recurrent layer's weights are in its cells. Those of a subclass's parts are not its.
            within = (
                [x for x in self.layers.values() if own in x.lineage()]
                if own.kind.is_recurrent
                else [own]
            )
            self.units[made] = [unit for each in within for unit in each.units][units]
        return made

    def weights_of(self, part: Module, owner: Module) -> dict[str, Stored]:
        """By role, in torch's axis order. It raises if something else has used one first."""
        slots = [slot for unit in self.units[part] for slot in unit.slots]
        claims = [self._claims.get(_key(slot.weight.variable)) for slot in slots]
        if any(claim and claim.layer is not part for claim in claims):
            raise NotDescribed
        found = {}
        for slot in slots:
            array = slot.arrange(slot.weight.read())
            if slot.role == "kernel":
                array = array.transpose(-1, -2, *range(array.ndim - 2))
            stored = Stored(owner, slot.role, array, slot.weight.is_trainable, part, slot.role)
            found[slot.role] = self._claims.setdefault(_key(slot.weight.variable), stored)
        return found

    def claim_on(self, variable: Any) -> Stored | None:
        return self._claims.get(_key(variable))

    def claim_on_a_handle(self, handle: Any) -> Stored | None:
        return self._claims.get(id(handle))

    def holds(self, module: Module, variable: Any) -> bool:
        layer = self.layers.get(id(self.originals[module]))
        return layer is not None and self._weights.get(_key(variable)) in layer.weights

    def claimed(self, variable: Any, owner: Module) -> Stored:
        """The first `owner` that is given for a variable keeps it."""
        if (key := _key(variable)) not in self._claims:
            weight = self._weights.get(key) or Weight(variable.name, variable, FRAMEWORK)
            name, place = self._place_of(
                self.originals[owner], lambda x: FRAMEWORK.is_variable(x) and _key(x) == key
            )
            is_trainable = weight.is_trainable and "float" in weight.dtype.name
            stored = self._claims[key] = Stored(
                owner, name or weight.own_name.removesuffix(":0"), weight.read(), is_trainable
            )
            if weight.is_parameter or key in self._weights:
                self.places[id(stored.array)] = place or (None, "")
        return self._claims[key]

    def table(self, array: Array, owner: Module) -> Stored:
        """A constant may be made anew in each call, so it is known by its values."""

        def is_it(held: Any) -> bool:
            is_an_array = isinstance(held, np.ndarray | tf.Tensor) and not tf.is_symbolic_tensor(
                held
            )
            return is_an_array and held.shape == array.shape and np.allclose(held, array)

        if (key := (owner, array.dtype.name, array.shape, array.tobytes())) not in self._claims:
            name, _ = self._place_of(self.originals[owner], is_it)
            self._claims[key] = Stored(owner, name or "constant", array, is_trainable=False)
        return self._claims[key]

    def path_from(self, outer: Any, layer: Any) -> tuple[str, ...] | None:
        """The attributes that lead to a layer, or else the names of the layers on the way."""
        known = self.layers.get(id(layer))
        lineage = known.lineage() if known else []
        if (
            start := next((i for i, x in enumerate(lineage) if x.native is outer), None)
        ) is not None:
            way = [_path_of(each) for each in lineage[start + 1 :]]
            between = [path for path in way[:-1] if path != ("sequential",)]
            return tuple(part for path in (*between, *way[-1:]) for part in path)
        # It has been found first in another layer, which shares it.
        return next(
            (path or (name,) for name, path, x in FRAMEWORK.children(outer) if x is layer), None
        )

    def _place_of(self, owner: Any, is_it: Any) -> tuple[str, tuple[Any, str] | None]:
        own = self.layers.get(id(owner))
        for layer in (each for each in self.layers.values() if own in each.lineage()):
            for name, attribute in _attributes_of(layer.native):
                if is_it(attribute):
                    way = () if layer is own else self.path_from(owner, layer.native) or ()
                    return ".".join([*way, name]), (layer.native, name)
        return "", None


def is_flat(layer: Any) -> bool:
    """Whether it is a Sequential or functional model, which has no code of its own."""
    return isinstance(layer, classes("Model")) and has_a_stock_call(layer)


def _key(variable: Any) -> int:
    return id(storage_of(variable).handle)


def _attributes_of(layer: Any) -> Iterator[tuple[str, Any]]:
    """The public ones come first, since Keras keeps private lists of the same things."""
    for name in sorted(vars(layer), key=lambda name: name.startswith("_")):
        held = vars(layer)[name]
        if not isinstance(held, list | tuple | dict):
            yield name, held
        elif not name.startswith("_"):
            yield from (("_".join(map(str, (name, *path))), x) for path, x in nesting.leaves(held))


def _has_its_usual_name(layer: Any) -> bool:
    """Keras numbers those, so they would differ from one block or one program to the next."""
    bare = re.sub(r"_\d+$", "", layer.name).replace("_", "")
    return bare in (type(layer).__name__.lower(), "model")


def _path_of(layer: Layer) -> tuple[str, ...]:
    assert layer.parent is not None
    # Keras and TensorFlow keep lists of the same layers for themselves.
    private = "_" if is_flat(layer.parent.native) else "_self_"
    if layer.attributes and not layer.attributes[0].startswith(private):
        return layer.attributes
    if not _has_its_usual_name(layer.native):
        return (_without_its_parents_words(layer.native.name, layer.parent.native.name),)
    usual = (name for word, name in _USUAL_NAMES.items() if word in layer.class_name)
    return (next(usual, re.sub(r"_\d+$", "", layer.native.name)),)


def _without_its_parents_words(name: str, of_the_parent: str) -> str:
    """Names must be unique in a Keras model, so "stem_conv_2" lies in "stem_2"."""
    words, outer = name.split("_"), of_the_parent.split("_")
    while len(words) > 1 and words[0] in outer and not words[1].isdigit():
        words = words[1:]
    return "_".join(words[:-1] if words[1:] and words[-1] == outer[-1] else words)


def _class_name_of_a_graph(layer: Any) -> str:
    if _has_its_usual_name(layer):
        return "Model" if layer.name.startswith(("model", "functional")) else "Stack"
    words = re.split(r"[^A-Za-z0-9]+", re.sub(r"_\d.*", "", layer.name))
    return "".join(word[:1].upper() + word[1:] for word in words)
