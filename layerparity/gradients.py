"""Gradients in either framework, and judging them where an activation has a kink."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from weight_transfer.running.frameworks import (
    Array,
    attribute_set,
    dtype_of,
    is_float,
    is_torch_tensor,
    is_trainable,
    library_classes,
    to_numpy,
    to_tensor_like,
)
from weight_transfer.running.intercept import intercept
from weight_transfer.running.noise_rule import Gap, Judge, stepped, worst
from weight_transfer.running.side import Arrays

KINK_RETRIES = 4

# (name of an output, its shape) -> the weights of the loss, sum(weights * output)
Cotangent = Callable[[str, tuple[int, ...]], Array]


def random_cotangent(name: str, shape: tuple[int, ...]) -> Array:
    """Random, because a plain sum has no gradient through a norm or a softmax."""
    return np.random.default_rng(len(name)).standard_normal(shape, dtype=np.float32)


def gradients(
    forward: Callable[[], dict[str, Any]],
    inputs: Sequence[Any],
    weights: Sequence[Any],
    cotangent: Cotangent = random_cotangent,
) -> list[Array]:
    """One for each of `inputs`, then of `weights`. Zeros where no gradient arrives."""
    live = [w for w in weights if is_trainable(w)]
    differentiate = _in_torch if is_torch_tensor([*inputs, *weights][0]) else _in_tensorflow

    def weighted_outputs() -> list[tuple[Any, Any]]:
        floats = {n: y for n, y in forward().items() if "float" in dtype_of(y).name}
        return [(y, to_tensor_like(cotangent(n, tuple(y.shape)), y)) for n, y in floats.items()]

    results = differentiate(weighted_outputs, inputs, live)
    found = dict(zip(map(id, [*inputs, *live]), results, strict=True))
    return [
        np.zeros(tuple(t.shape), dtype_of(t))
        if found.get(id(t)) is None
        else to_numpy(found[id(t)])
        for t in (*inputs, *weights)
    ]


def _in_torch(outputs: Callable[[], Any], inputs: Sequence[Any], weights: Sequence[Any]) -> Any:
    torch = sys.modules["torch"]
    sources = [*(tensor.requires_grad_() for tensor in inputs), *weights]
    with torch.enable_grad():
        loss = sum((y * weight).sum() for y, weight in outputs())
        if not (sources and getattr(loss, "requires_grad", False)):
            return [None] * len(sources)
        # Unlike backward(), this leaves every .grad as it is.
        found = torch.autograd.grad(loss, sources, allow_unused=True)
    return [None if gradient is None else gradient.to_dense() for gradient in found]


def _in_tensorflow(
    outputs: Callable[[], Any], inputs: Sequence[Any], weights: Sequence[Any]
) -> Any:
    tf = sys.modules["tensorflow"]
    with tf.GradientTape() as tape, intercept(_striding_first):
        tape.watch(list(inputs))
        losses = [tf.reduce_sum(y * weight) for y, weight in outputs()]
    found = tape.gradient(losses, [*inputs, *weights])
    return [None if gradient is None else tf.convert_to_tensor(gradient) for gradient in found]


def _striding_first(layer: Any, proceed: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """The gradient of a strided 1x1 convolution can crash TensorFlow's oneDNN, and the process."""
    is_conv = {"Conv1D", "Conv2D", "Conv3D"} & set(library_classes(layer)[:1])
    if not (is_conv and args and max(layer.kernel_size) == 1 < max(layer.strides)):
        return proceed(*args, **kwargs)
    leading = [slice(None)] * (2 if layer.data_format == "channels_first" else 1)
    picked = args[0][*leading, *(slice(None, None, stride) for stride in layer.strides)]
    with attribute_set(layer, "strides", (1,) * len(layer.strides)):
        return proceed(picked, *args[1:], **kwargs)


def judge_off_kinks(judge: Judge, arrays: Arrays) -> list[Gap]:
    """Rounding can put a value on either side of a kink. A real fault survives a small step."""
    first = judge(arrays)
    rng = np.random.default_rng(0)
    for _ in range(0 if worst(first).ok else KINK_RETRIES):
        # Tokens cannot take a small step, so they change places.
        moved = [
            stepped(a, rng) if is_float(a) or a.ndim < 2 else rng.permuted(a, axis=-1)
            for a in arrays
        ]
        if worst(again := judge(moved)).ok:
            return again
    return first
