"""A subclass of a stock layer with a `forward` of its own, as timm's norms are.

Where it hands its own weights to the function of its base class, that call is the stock layer.
"""

from collections.abc import Callable, Iterable
from typing import Any

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from layerparity.translation.decisions.traces import Trace
from layerparity.translation.importers.pytorch.calls import networks, windows
from layerparity.translation.importers.pytorch.calls.table import Call, NotDescribed
from layerparity.translation.ir.program import Module, Scope, Step
from parity_core.backends.pytorch.layers import kept_share
from parity_core.backends.pytorch.signatures import tensors_in
from parity_core.vocabulary import Op

# The path of such a layer from the class that it is part of. It has no name of its own.
OWN_PATH = ("",)


def _batch_norm(
    module: Any,
    x: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any,
    bias: Any,
    training: bool,
    momentum: Any,
    eps: Any,
) -> Call:
    if module.momentum is None or running_mean is None:
        raise NotDescribed
    call = networks.batch_norm(None, x, running_mean, running_var, weight, bias, eps=eps)
    call.arguments["momentum"] = kept_share(momentum) if training else None
    return call


# A function's name -> its layer's class, and its reader. Only batch norm's uses its first argument.
_FUNCTIONS: dict[str, tuple[Any, Callable[..., Call]]] = {
    "linear": (nn.Linear, networks.linear),
    "embedding": (nn.Embedding, networks.embedding),
    "batch_norm": (_BatchNorm, _batch_norm),
    "group_norm": (nn.GroupNorm, networks.group_norm),
    "layer_norm": (nn.LayerNorm, networks.layer_norm),
    **{f"conv{rank}d": (getattr(nn, f"Conv{rank}d"), windows.conv) for rank in (1, 2, 3)},
}


def adopted_call(module: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Call | None:
    """It holds real tensors, as those of `layers.py` do."""
    kind, reader = _FUNCTIONS.get(name, ((), networks.linear))
    if not (isinstance(module, kind) and args):
        return None
    own = {
        id(x) for x in (*module.parameters(False), *module.buffers(False)) if x.is_floating_point()
    }
    if own != set(map(id, tensors_in([args[1:], [*kwargs.values()]]))):
        return None
    try:
        return reader(module, *args, **kwargs)
    except (NotDescribed, TypeError):
        return None


def bare_subclasses(traces: Iterable[Trace]) -> set[Module]:
    """Those that do no more than their stock layer and transpositions, and so need no class."""
    found: dict[Module, bool] = {}
    for trace in traces:
        for scope in trace.program.root.scopes():
            work = [each for each in trace.items_of(scope) if not _only_transposes(each)]
            found[scope.module] = found.get(scope.module, True) and _is_its_own_layer(work)
    return {module for module, is_bare in found.items() if is_bare}


def _only_transposes(item: Step | Scope) -> bool:
    return isinstance(item, Step) and item.op is Op.PERMUTE


def _is_its_own_layer(items: list[Step | Scope]) -> bool:
    layers = [item.layer if isinstance(item, Step) else None for item in items]
    return len(layers) == 1 and layers[0] is not None and layers[0].path == OWN_PATH
