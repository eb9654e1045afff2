"""Another activation function, or none where there should be one."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np

from layerparity.diagnosis.alignment import Pool, Track, Value, only_moves
from layerparity.diagnosis.scene import Finding, Scene
from layerparity.diagnosis.trace import Call, Patch, is_kind
from weight_transfer.running.frameworks import Array, attribute_set, framework_of

Function = Callable[[Array], Array]
NONE = "no activation"


def _sigmoid(x: Array) -> Array:
    return np.exp(-np.logaddexp(0, -x))


def _elu(x: Array, alpha: float = 1.0) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


def _leaky(slope: float, x: Array) -> Array:
    return np.where(x > 0, x, slope * x)


_FUNCTIONS: dict[str, Function] = {
    NONE: lambda x: x,
    "ReLU": lambda x: np.maximum(x, 0),
    "exact (erf) GELU": lambda x: x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2,
    "tanh GELU": lambda x: x * _sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)),
    "sigmoid GELU": lambda x: x * _sigmoid(1.702 * x),
    "SiLU (swish)": lambda x: x * _sigmoid(x),
    "ReLU6": lambda x: np.clip(x, 0, 6),
    **{f"LeakyReLU({s})": partial(_leaky, s) for s in (0.01, 0.02, 0.05, 0.1, 0.2, 0.25, 0.3)},
    "tanh": np.tanh,
    "sigmoid": _sigmoid,
    "ELU": _elu,
    "SELU": lambda x: 1.0507009873554805 * _elu(x, 1.6732632423543772),
    "softplus": lambda x: np.logaddexp(0, x),
    "softsign": lambda x: x / (1 + np.abs(x)),
    "Mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "hard tanh": lambda x: np.clip(x, -1, 1),
    "hard sigmoid, x / 6 + 0.5": lambda x: np.clip(x / 6 + 0.5, 0, 1),
    "hard sigmoid, x / 5 + 0.5": lambda x: np.clip(x / 5 + 0.5, 0, 1),
    "hard swish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "softmax": lambda x: np.exp(x - np.logaddexp.reduce(x, axis=-1, keepdims=True)),
    "log softmax": lambda x: x - np.logaddexp.reduce(x, axis=-1, keepdims=True),
}
_CLASS_WORDS = ("LU", "Activation", "Tanh", "tanh", "igmoid", "oftmax", "oftplus", "wish", "Mish")


def activation(scene: Scene) -> Finding | None:
    known = {track: _identify(track) for track in scene.tracks}
    used = {track: name for track, name in known.items() if name}
    if len(used) < 2 and all(_is_activation(t.site) and _fed_alike(t) for t in scene.tracks):
        used = {track: known[track] or _class_name(track.lost[0]) for track in scene.tracks}
    elif len(used) < 2 or len(set(used.values())) == 1:
        used = next(_experiments(scene, known), {})
    if not used:
        return None
    wanted, found = used[scene.reference], used[scene.port]
    # A function call or a missing activation has no name, so it goes by the layer that it follows.
    blamed = [
        call
        for track in scene.tracks
        if not (_is_activation(track.site) or _is_recurrent(track.site))
        for call in [c for c in track.before(track.site) if not only_moves(c)][:1]
    ]
    return Finding(
        "activation",
        f"on the same values the reference applies {wanted} and the port {found}",
        f"use {wanted} in the port" + (", with the same settings" if wanted == found else ""),
        tuple(blamed),
    )


def _is_activation(call: Call | None) -> bool:
    return call is not None and (call.is_fused_activation or is_kind(call, *_CLASS_WORDS))


def _is_recurrent(call: Call | None) -> bool:
    return is_kind(call, "RNN")


def _fed_alike(track: Track) -> bool:
    return all(map(track.is_shared, track.inputs[track.lost[0]][:1]))


def _class_name(call: Call) -> str:
    function = getattr(call.layer, "activation", None)
    return getattr(function, "__name__", type(function or call.layer).__name__)


def _last_shared(track: Track) -> list[Value]:
    """What an activation before or at the site may have been given, latest first."""
    shared = {value.array.tobytes(): value for value in track.lead_up() if track.is_shared(value)}
    return list(shared.values())[::-1][:4]


def _identify(track: Track) -> str | None:
    """The function that turns a shared value into one that is this side's own."""
    own = [value for value in track.lead_up() if not track.is_shared(value)]
    first = Pool(own[:12])
    for given in _last_shared(track):
        for name, function in _FUNCTIONS.items() if first.by_size[given.array.size] else ():
            if first.find(Value(function(given.array.astype(np.float64)), given.allowance)):
                return name
    return None


def _experiments(scene: Scene, known: dict[Track, str | None]) -> Iterator[dict[Track, str]]:
    for track in scene.tracks:
        site, own, theirs = track.site, known[track], known[track.other]
        if own and not track.other.lost:
            yield {track: own, track.other: NONE}
        if site is None:
            continue
        for name, patch in _changes(track, site, bool(own), theirs):
            if track.heals(patch, site):
                yield {track: own or _current(track, site), track.other: name}


def _current(track: Track, site: Call) -> str:
    if _is_recurrent(site):
        names = (getattr(site.layer.cell, n, None) for n in ("activation", "recurrent_activation"))
        return " with ".join(function.__name__ for function in names if function) + " gates"
    return _class_name(site) if _is_activation(site) else NONE if _fed_alike(track) else "another"


@contextmanager
def _set_on_all(cells: list[Any], attribute: str, function: Any) -> Iterator[None]:
    with ExitStack() as undo:
        for cell in cells:
            undo.enter_context(attribute_set(cell, attribute, function))
        yield


def _changes(
    track: Track, site: Call, identified: bool, theirs: str | None
) -> Iterator[tuple[str, Patch]]:
    """Each function in the place where this side has, or could have, an activation."""
    if _is_recurrent(site) and (module := framework_of(site.layer)) not in (None, "torch"):
        activations = sys.modules[str(module)].activations
        for attribute, name in (
            ("recurrent_activation", "sigmoid"),
            ("activation", "tanh"),
            ("activation", "relu"),
        ):
            cells = [call.layer.cell for call in track.lost if _is_recurrent(call)]
            change = partial(_set_on_all, cells, attribute, activations.get(name))
            yield f"{name} as its {attribute}", Patch(context=change)
    names = [theirs] if theirs else list(_FUNCTIONS) if identified or _is_activation(site) else []
    for name in names:
        function = _FUNCTIONS[name]
        if _is_activation(site) or (identified and _fed_alike(track) and site.is_leaf):
            yield name, Patch(site.key, on_output=lambda x, _, f=function: f(x))  # type: ignore[misc]
        for given in _last_shared(track):
            if site.inputs and given.array.shape == site.inputs[0].shape:
                result = function(given.array)
                yield name, Patch(site.key, on_input=lambda _, x=result: x)  # type: ignore[misc]
                break
