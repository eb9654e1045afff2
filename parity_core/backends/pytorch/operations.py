"""Each call of a torch function, as an operation."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._C import _functorch
from torch.overrides import TorchFunctionMode

from parity_core.backends.interception import Interception
from parity_core.backends.pytorch import composites
from parity_core.backends.pytorch.signatures import Call, name_of
from parity_core.operations import (
    WHOLE_RUN,
    Converter,
    Effect,
    LayerCall,
    Operation,
    Tensors,
    effect_of,
)

# These only ask about a tensor, or take its values out of torch.
_QUERIES = frozenset(
    """size dim ndimension numel nelement len stride storage_offset is_contiguous is_floating_point
    is_complex element_size data_ptr untyped_storage get_device item tolist numpy array index_of
    format repr hash iter deepcopy requires_grad backward register_hook retain_grad
    _set_grad_enabled""".split()
)
_UNCHECKED = (*composites.RECURRENT, "as_strided", "write", "embedding_bag", "ctc_loss")
_VIEWING_ATTRIBUTES = frozenset(("T", "mT", "H", "mH", "data", "real", "imag"))
_WIDER = dict.fromkeys((torch.float16, torch.bfloat16, torch.float32), torch.float64)
_WIDER[torch.complex64] = torch.complex128
_NARROWER = {torch.float64: torch.float32, torch.complex128: torch.complex64}
_SET_REQUIRES_GRAD = Tensor.requires_grad.__set__  # type: ignore[attr-defined]
_CASTS = (Tensor.float, Tensor.half, Tensor.bfloat16)


def storage_of(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr() if tensor.layout == torch.strided else id(tensor)


class Watching(TorchFunctionMode):
    def __init__(self, interception: Interception, converter: Converter) -> None:
        super().__init__()
        self.interception, self.converter = interception, converter
        # By storage: the tensors written to, and how many of those writes each tensor has seen.
        self._writes: dict[int, list[Tensor]] = {}
        self._seen: dict[int, int] = {}

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, interception = kwargs or {}, self.interception
        name, is_in_place, is_attribute = name_of(function)
        if function == _SET_REQUIRES_GRAD and args[1] and args[0].requires_grad:
            return None  # A model may ask for what our gradient of its input has already set.
        is_query = name in _QUERIES or (is_attribute and name not in _VIEWING_ATTRIBUTES)
        # Under vmap, a tensor has no values of its own to show.
        if is_query or not interception.is_on or _functorch.peek_interpreter_stack() is not None:
            result = function(*args, **kwargs)
            # A model that asks must not learn that it is upcast, or it might pick another epsilon.
            is_disguised = name == "dtype" and interception.is_on and interception.is_upcast
            return torch.float32 if is_disguised and result == torch.float64 else result
        call = Call(function, args, kwargs)
        if steps := composites.steps_of(name, call, interception):
            with self:
                return steps()
        if interception.is_detailed:
            self._show_writes(call.tensors)
        results = self._dispatch(name, call, is_in_place)
        if interception.is_detailed:
            self._note(results, is_in_place)
        return call.with_results(results)

    def _dispatch(self, name: str, call: Call, is_in_place: bool) -> Tensors:
        raised: list[Exception] = []
        effect = effect_of(name)
        if name in ("max", "min") and len(call.args) + len(call.kwargs) == len(call.tensors):
            effect = Effect.COMPUTES  # With no axis, it returns no positions.
        operation = Operation(
            name,
            effect,
            call.tensors,
            self.converter,
            partial(_run, call, raised),
            partial(_upcast, call, raised, effect, is_in_place),
            call.signature,
            self.interception.call,
            checks_operands=not (name.startswith("_") or name in _UNCHECKED),
        )
        return self.interception.dispatch(operation, raised)

    def _note(self, results: Tensors, is_in_place: bool) -> None:
        for tensor in results:
            if is_in_place:
                self._writes.setdefault(storage_of(tensor), []).append(tensor)
            self._seen[id(tensor)] = len(self._writes.get(storage_of(tensor), ()))

    def _show_writes(self, operands: Tensors) -> None:
        """A write through one view changes the others, which no call shows."""
        for tensor in operands if self._writes else ():
            writes = self._writes.get(storage_of(tensor), [])
            for written in writes[self._seen.get(id(tensor), 0) :]:
                self._dispatch(
                    "write", Call(_writing(tensor, written), (tensor, written), {}), False
                )
            self._seen[id(tensor)] = len(writes)


def _writing(whole: Tensor, part: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
    places = [(t.shape, t.stride(), t.storage_offset()) for t in (whole, part)]
    size = whole.untyped_storage().nbytes() // whole.element_size()

    def write(old: Tensor, new: Tensor) -> Tensor:
        if old is whole:
            return whole
        memory = old.new_zeros(size)
        for tensor, place in zip((old, new), places, strict=True):
            memory.as_strided(*place).copy_(tensor)
        return memory.as_strided(*places[0])

    return write


def _run(
    call: Call, raised: list[Exception], operands: Tensors, changes: Mapping[str, Any]
) -> Tensors:
    try:
        return call.run(operands, changes)
    except Exception as error:
        raised.append(error)
        raise


def _upcast(
    call: Call,
    raised: list[Exception],
    effect: Effect,
    is_in_place: bool,
    operands: Tensors,
    scope: LayerCall | None,
) -> Tensors:
    is_whole = scope is WHOLE_RUN
    if not is_whole and (effect is Effect.MOVES or is_in_place or not _is_in_float32(operands)):
        return _run(call, raised, operands, {})
    given = _upcast_operands(operands, effect, is_in_place)
    if call.function in _CASTS:
        return call.adopt(given[0].double())
    changes = {}
    if call.function is torch.nn.functional.rms_norm and call.signature().arguments["eps"] is None:
        changes["eps"] = torch.finfo(torch.float32).eps  # By default it follows the type.
    try:
        results = call.run(given, changes, _WIDER)
        if is_whole and any(tensor.dtype in _WIDER for tensor in results) and not is_in_place:
            results = _in_float64(call, given, effect, results)
    except Exception as error:
        raised.append(error)
        raise
    if call.function in (torch.nn.functional.batch_norm, torch.nn.functional.instance_norm):
        _keep_running_statistics(call, operands, given)
    if is_whole:
        return results
    return [tensor.to(_NARROWER.get(tensor.dtype, tensor.dtype)) for tensor in results]


def _is_in_float32(operands: Tensors) -> bool:
    types = {tensor.dtype for tensor in operands}
    return (
        torch.float32 in types
        and types.isdisjoint((torch.float16, torch.bfloat16, torch.float64))
        and not torch.is_autocast_enabled(operands[0].device.type)
    )


def _upcast_operands(operands: Tensors, effect: Effect, is_in_place: bool) -> list[Tensor]:
    if is_in_place:  # It must write where it was told to.
        dtype = operands[0].dtype
        return [
            t.to(dtype) if t.is_floating_point() and dtype.is_floating_point else t
            for t in operands
        ]
    types = {tensor.dtype for tensor in operands}
    mixes_in_float64 = torch.float64 in types and len(types) > 1
    if effect is Effect.MOVES and not mixes_in_float64:
        return list(operands)  # A view must stay a view of the same memory.
    return [t.to(_WIDER[t.dtype]) if t.dtype in _WIDER else t for t in operands]


def _keep_running_statistics(call: Call, operands: Tensors, copies: Tensors) -> None:
    """A norm has just updated the upcast copies."""
    for name, tensor, copy in zip(call.signature().operands, operands, copies, strict=True):
        if name.startswith("running_") and copy is not tensor:
            tensor.data.copy_(copy)


def _in_float64(call: Call, operands: Tensors, effect: Effect, results: Tensors) -> list[Tensor]:
    """For results that took torch's default type, as `arange(0.5)` and `ids / 2` do. Changing
    that default would change it for every thread."""
    if effect is Effect.MOVES and operands:
        return list(results)
    if effect is not Effect.DRAWS:
        as_floats = [t if t.is_complex() else t.double() for t in operands]
        with suppress(TypeError, RuntimeError):  # It takes no type, or only integers.
            results = call.run(as_floats, {} if operands else {"dtype": torch.float64})
    return [tensor.to(_WIDER.get(tensor.dtype, tensor.dtype)) for tensor in results]
