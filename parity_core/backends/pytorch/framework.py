"""torch's tensors and modules."""

import inspect
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.compiler import is_dynamo_compiling
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.lazy import LazyModuleMixin

from parity_core.arrays import Array, numpy_dtype
from parity_core.backends.framework import (
    Forward,
    Framework,
    LayerHandler,
    Restorer,
)
from parity_core.backends.interception import Interception
from parity_core.backends.pytorch import layers, operations
from parity_core.backends.pytorch.cudnn import recurrence_differentiable
from parity_core.backends.pytorch.modes import each_module_call, gradients_set, in_mode
from parity_core.backends.pytorch.tf32 import without_tf32
from parity_core.backends.pytorch.training import in_training, switches_itself
from parity_core.errors import ModelError, TooFewValues, model_error
from parity_core.layers import Layer, Weight
from parity_core.operations import Tensors
from parity_core.rounding import Rounding
from parity_core.undoing import attribute_set, replaced, setting_changed, undone_by

# State up to this size is compared after each run: a write through `.data` leaves no other sign.
_SMALL = 65_536
_MODULES_OWN = frozenset(vars(nn.Module())) - {"training"}
_ONE_VALUE_CHECKS = [
    vars(nn.functional)[name].__code__ for name in ("_verify_batch_size", "_verify_spatial_size")
]


class PyTorch(Framework):
    name, separator, output_axis = "torch", ".", 0

    def is_tensor(self, value: object) -> bool:
        return isinstance(value, torch.Tensor)

    def is_variable(self, value: object) -> bool:
        return isinstance(value, nn.Parameter)

    def to_numpy(self, tensor: Any, copy: bool = True) -> Array:
        if tensor.layout != torch.strided:
            tensor = tensor.to_dense()
        if tensor.dtype == torch.bfloat16:
            array = tensor.detach().cpu().view(torch.int16).numpy().view(numpy_dtype("bfloat16"))
        else:
            array = tensor.numpy(force=True)
        return array.copy() if copy else array

    def to_tensor(self, array: Array, like: Any = None) -> Any:
        copy = np.array(array, order="C")
        if array.dtype.name == "bfloat16":
            tensor = torch.from_numpy(copy.view(np.int16)).view(torch.bfloat16)
        else:
            tensor = torch.from_numpy(copy)
        return tensor if like is None else tensor.to(like.device)

    def dtype_name(self, tensor: Any) -> str:
        return _dtype_name(tensor.dtype)

    def with_values(self, tensor: Any, array: Array) -> Any:
        changed = tensor.clone()
        is_shareable = array.dtype == np.float32 and array.flags.writeable
        is_shareable = is_shareable and min(array.strides, default=0) >= 0
        changed.data.copy_(torch.from_numpy(array) if is_shareable else self.to_tensor(array))
        return changed

    def is_view(self, result: Any, operands: Tensors) -> bool:
        return operations.storage_of(result) in map(operations.storage_of, operands)

    def copied(self, tensor: Any) -> Any:
        return tensor.clone(memory_format=torch.contiguous_format)

    def joined(self, tensors: Tensors, axis: int) -> Any:
        return torch.cat(list(tensors), axis)

    def assign(self, variable: Any, array: Array) -> None:
        variable.data.copy_(self.to_tensor(array))

    def is_trainable(self, variable: Any) -> bool:
        return variable.requires_grad

    def is_parameter(self, variable: Any) -> bool:
        return self.is_variable(variable)

    def restorer(self, tensor: Any, may_copy: bool) -> Restorer | None:
        if tensor.is_meta or tensor.layout != torch.strided or tensor.is_inference():
            return None
        found = tensor.data
        before = found.clone() if may_copy else None
        version = tensor._version
        is_watched = found.numel() <= _SMALL and not tensor.requires_grad

        def restore(thoroughly: bool) -> bool:
            nonlocal version
            changed = tensor.data_ptr() != found.data_ptr()
            if changed:
                tensor.data = found
            is_suspect = thoroughly or is_watched or version != tensor._version
            version = tensor._version
            if is_suspect and before is not None and not torch.equal(found, before):
                found.copy_(before)
                return True
            return changed

        return restore

    def is_layer(self, value: object) -> bool:
        return isinstance(value, nn.Module)

    def is_built(self, layer: Any) -> bool:
        is_lazy = isinstance(layer, LazyModuleMixin)
        return not (is_lazy and layer.has_uninitialized_params())

    def is_stock(self, layer: Any) -> bool:
        return _is_stock(layer.__class__)

    def is_part(self, layer: Any, parent: Any) -> bool:
        parts = getattr(parent, "parametrizations", None)
        return isinstance(parts, nn.Module) and any(layer is part for part in parts.modules())

    def own_name(self, layer: Any) -> str:
        return ""

    def children(self, layer: Any) -> list[tuple[str, tuple[str, ...], Any]]:
        return [(name, (name,), child) for name, child in layer.named_children()]

    def own_weights(self, layer: Any, path: str) -> list[Weight]:
        unsaved = getattr(layer, "_non_persistent_buffers_set", ())
        named = [*layer._parameters.items(), *layer._buffers.items()]
        return [
            Weight(f"{path}.{name}".lstrip("."), tensor, self, name not in unsaved)
            for name, tensor in named
            if tensor is not None and tensor.is_floating_point()
        ]

    def describe(self, layer: Layer) -> None:
        layers.describe(layer)

    def attribute_tables(self, layer: Any) -> list[tuple[dict[str, Any], frozenset[str]]]:
        if isinstance(layer, torch.jit.ScriptModule):
            return []
        return [
            (vars(layer), _MODULES_OWN),
            (layer._buffers, frozenset()),
            (layer._parameters, frozenset()),
        ]

    def signature_of(self, layer: Any) -> Callable[..., Any]:
        return layer.forward

    def call(
        self, layer: Any, args: list[Any], kwargs: dict[str, Any], training: bool | None
    ) -> Any:
        if training is False:
            self.refresh(layer)
        return layer(*args, **kwargs)

    def is_opaque(self, layer: Any) -> bool:
        return isinstance(layer, torch.jit.ScriptModule)

    def is_quantised(self, layer: Any) -> bool:
        home = layer._c.qualified_name if self.is_opaque(layer) else type(layer).__module__
        return "torch.ao.nn.quantized" in home

    def refresh(self, layer: Any) -> None:
        for module in layer.modules():
            if switches_itself(module) and not any(each.training for each in module.modules()):
                module.train(False)

    def with_training(self, kwargs: dict[str, Any], training: bool) -> dict[str, Any]:
        return kwargs

    @contextmanager
    def prepared(self, layers: Sequence[Any], training: bool | None) -> Iterator[None]:
        with ExitStack() as undo:
            undo.enter_context(without_tf32())
            undo.enter_context(gradients_set(False))
            # The fused path calls no layer, and zeroes padding that the usual path does not.
            undo.enter_context(
                replaced(
                    torch.backends.mha,
                    "get_fastpath_enabled",
                    lambda original: lambda: False,
                    unless=is_dynamo_compiling,
                )
            )
            if training:
                undo.enter_context(in_training(layers))
            switched = [each for each in layers if training is False and each.training]
            for layer in switched:
                undo.enter_context(attribute_set(layer, "training", False))
            # Its own `train` may write to its weights, as one that merges a low-rank update does.
            for layer in filter(switches_itself, switched):
                for weight in layer.parameters(recurse=False):
                    undo.enter_context(undone_by(weight.data.copy_, weight.data.clone()))
            yield

    @contextmanager
    def generators_kept(self) -> Iterator[None]:
        with ExitStack() as undo:
            undo.enter_context(undone_by(torch.set_rng_state, torch.get_rng_state()))
            if torch.cuda.is_initialized():
                states = torch.cuda.get_rng_state_all()
                undo.enter_context(undone_by(torch.cuda.set_rng_state_all, states))
            yield

    def device_tensor(self, layers: Sequence[Any]) -> Any:
        parameters = (each for layer in layers for each in layer.parameters(recurse=False))
        buffers = (each for layer in layers for each in layer.buffers(recurse=False))
        return next(chain(parameters, buffers), None)

    def each_layer_call(
        self, handler: LayerHandler, on_built: Callable[[Any], None]
    ) -> AbstractContextManager[Any]:
        def building_first(layer: Any, proceed: Any, args: Any, kwargs: Any) -> Any:
            if not self.is_built(layer):
                layer._infer_parameters(layer, args, kwargs)
                on_built(layer)
            return handler(layer, proceed, args, kwargs)

        return each_module_call(building_first, unless=torch.compiler.is_compiling)

    @contextmanager
    def each_operation(
        self, interception: Interception, weights: Sequence[Weight]
    ) -> Iterator[None]:
        with ExitStack() as undo:
            if "torch._dynamo" in sys.modules:
                undo.enter_context(_uncompiled(interception))
            undo.enter_context(in_mode(operations.Watching(interception, self)))
            yield

    def watch(self, tensor: Any) -> None:
        if not tensor.requires_grad:
            tensor.requires_grad_()

    def writable(self, tensor: Any) -> Any:
        return tensor.clone()

    def is_refused_write(self, error: ModelError) -> bool:
        return "leaf Variable that requires grad" in str(error)

    def gradients(self, forward: Forward, rounding: Rounding | None) -> list[Array | None]:
        # Autograd goes back through the very casts that the rounding has made.
        with gradients_set(True), self.each_layer_call(_with_plain_strides, lambda layer: None):
            with recurrence_differentiable():
                terms, sources = forward()
            loss: Any = sum((y * self.to_tensor(weights, y)).sum() for y, weights in terms)
            if not (sources and getattr(loss, "requires_grad", False)):
                return [None] * len(sources)
            try:  # Unlike backward(), this leaves every .grad as it is.
                found = torch.autograd.grad(loss, list(sources), allow_unused=True)
            except RuntimeError as error:
                raise model_error(error) from error
        return [None if each is None else self.to_numpy(each, copy=False) for each in found]

    def error_kind(self, error: BaseException) -> type[ModelError]:
        codes = (frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__))
        return TooFewValues if any(code in _ONE_VALUE_CHECKS for code in codes) else ModelError


@contextmanager
def _uncompiled(interception: Interception) -> Iterator[None]:
    """As `torch.compiler.set_stance("force_eager")`, which would act on every thread."""
    dynamo = sys.modules["torch._dynamo.eval_frame"]

    def noting(original: Callable[..., Any]) -> Callable[..., Any]:
        def callback_for(compiler: Any) -> Any:
            interception.skipped_compiled_code |= bool(compiler)
            return original(compiler)

        return callback_for

    with (
        setting_changed(dynamo, "_stance", dynamo.DynamoStance("force_eager")),
        replaced(dynamo, "_callback_from_stance", noting),
    ):
        yield


def _with_plain_strides(layer: Any, proceed: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """For a batch of one, torch 2.13's batch norm misreads a gradient that arrives transposed."""
    output = proceed(*args, **kwargs)
    if isinstance(layer, _BatchNorm) and output.requires_grad and len(output) == 1:
        output.register_hook(lambda grad: grad.clone(memory_format=torch.contiguous_format))
    return output


@cache
def _dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


@cache
def _is_stock(layer_class: type[nn.Module]) -> bool:
    composed = (
        nn.Sequential,
        nn.Transformer,
        nn.TransformerEncoder,
        nn.TransformerDecoder,
        nn.TransformerEncoderLayer,
        nn.TransformerDecoderLayer,
    )
    module = getattr(inspect.getattr_static(layer_class, "forward"), "__module__", None) or ""
    is_container = module == nn.Module.__module__ or issubclass(layer_class, composed)
    return module.startswith("torch.nn.") and not is_container
