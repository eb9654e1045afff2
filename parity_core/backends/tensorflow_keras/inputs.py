"""The inputs that a functional or Sequential model is built on."""

from dataclasses import replace
from typing import Any

import tensorflow as tf

from parity_core.backends.tensorflow_keras.libraries import classes
from parity_core.specs import ANY_SIZE, Declared


def declared_inputs(model: Any) -> list[Declared]:
    tensors = getattr(model, "inputs", None) or []
    nest = getattr(model, "input", None)
    keys = {id(tensor): key for key, tensor in nest.items()} if isinstance(nest, dict) else {}
    declared = []
    for tensor in tensors:
        name = keys.get(id(tensor), tensor.name)
        spec = Declared.declared(name, tf.as_dtype(tensor.dtype).as_numpy_dtype, tensor.shape)
        if is_built_by_a_call(model):
            spec = _with_free_sizes(spec)
        vocabulary = _vocabulary_of(tensor, model)
        declared.append(replace(spec, vocabulary=vocabulary, is_keyword=id(tensor) in keys))
    return declared


def is_built_by_a_call(model: Any) -> bool:
    """Such a Sequential keeps that call's sizes, but may take others."""
    return isinstance(model, classes("Sequential")) and not model.input_spec


def _with_free_sizes(spec: Declared) -> Declared:
    """All but its features. Those between batch and features are freed only if they are alike."""
    if not spec.sizes or len(spec.sizes) < 2:
        return spec
    _, *inner, features = spec.sizes
    if len(set(inner)) != 1 or ANY_SIZE in inner:
        return replace(spec, sizes=(ANY_SIZE, *inner, features))
    free = [ANY_SIZE for _ in spec.sizes[:-1]]
    return replace(spec, sizes=(*free, features), usual_size=inner[0][0])


def _vocabulary_of(tensor: Any, model: Any) -> int | None:
    """That of the embeddings which take this input as it is."""
    sizes = [
        layer.input_dim
        for layer in model.layers
        if isinstance(layer, classes("Embedding"))
        and any(tensor is x for node in layer._inbound_nodes for x in _taken_by(node))
    ]
    return min(sizes, default=None)


def _taken_by(node: Any) -> list[Any]:
    return tf.nest.flatten(node.input_tensors)
