"""From a checkpoint to a spec and its weights in the neutral form. No setting is guessed."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from conformer_spec import PRESETS, Spec
from conformer_spec import preset as make_preset
from conformer_spec.presets import option_names
from conformer_spec.stamp import read_stamp
from weight_transfer.candidates import (
    Candidate,
    choose,
    find_candidates,
    nothing_found,
    which_preset,
)
from weight_transfer.configs import Options, stamp_for, stated_options, unsupported
from weight_transfer.errors import CheckpointError
from weight_transfer.files import damage_named, open_checkpoint
from weight_transfer.files.checkpoint import FRONT_END_LIMIT, Checkpoint, require_within
from weight_transfer.layer_settings import require_same_settings
from weight_transfer.namings import NAMINGS, upstream_keys
from weight_transfer.running.frameworks import Array
from weight_transfer.sizing import options_from_weights, options_to_ask


@dataclass(frozen=True)
class FrontEnd:
    """`keys` gives the file's own name for each of `weights`."""

    spec: Spec
    weights: dict[str, Array]
    keys: dict[str, str]
    form: str


def read_front_end(
    source: str | Path, preset: str | None = None, prefix: str | None = None, **options: Any
) -> FrontEnd:
    """`options` are the preset's own, for what neither the weights nor a config fix."""
    options = {name: value for name, value in options.items() if value is not None}
    if preset is not None:
        option_names(preset)  # Refuses an unknown name before any file is opened.
    with open_checkpoint(source) as checkpoint:
        candidate = choose(candidates_in(checkpoint), preset, prefix)
        spec = spec_of(checkpoint, candidate, preset, options)
        keys = matched_keys(checkpoint, candidate, spec)
        size = sum(math.prod(shape) for shape in spec.weight_shapes().values())
        require_within(4 * size, FRONT_END_LIMIT, "the front end")
        with damage_named():
            stored = {name: checkpoint.tensors[key].read() for name, key in keys.items()}
        for name, array in stored.items():
            if array.dtype.name not in ("float16", "bfloat16", "float32", "float64"):
                raise unsupported(f"{keys[name]} as {array.dtype}", "a floating-point checkpoint")
    # Widening half precision is exact. Narrowing float64 would not be.
    dtype = np.float64 if any(a.dtype.name == "float64" for a in stored.values()) else np.float32
    axes = candidate.naming.stored_axes(spec)
    weights = {
        name: np.ascontiguousarray(array.transpose(np.argsort(axes[name])), dtype)
        for name, array in stored.items()
    }
    return FrontEnd(spec, weights, keys, checkpoint.form)


def candidates_in(checkpoint: Checkpoint) -> list[Candidate]:
    candidates = find_candidates(checkpoint)
    if checkpoint.stamp:
        with _as_checkpoint_error():
            written = upstream_keys(read_stamp(checkpoint.stamp))[0]
        ours = (n for n in NAMINGS if n is written or n.presets == PRESETS)
        candidates = [Candidate(n, p) for n in ours for p in n.prefixes(checkpoint.tensors)]
    if not candidates:
        # NeMo's stacking variants have no convolution to find, but their config names them.
        stated_options(checkpoint, "nemo", "")
        raise nothing_found(checkpoint)
    return candidates


def known_options(
    checkpoint: Checkpoint, candidate: Candidate, preset: str, given: Options
) -> Options:
    """What the config, the weights and the user say. They must not contradict each other."""
    stated = stated_options(checkpoint, preset, candidate.prefix)
    known = options_from_weights(checkpoint, candidate, preset)
    for who, options in (("the config", stated), ("you", given)):
        for name, value in options.items():
            held = known.setdefault(name, value)
            if held != value and not (isinstance(held, tuple) and set(held) == {value}):
                raise CheckpointError(
                    f"{who} gave {name}={value}, but the file has {name}={held}; "
                    + ("leave it out" if who == "you" else "use the config of these weights")
                )
    return known


def spec_of(
    checkpoint: Checkpoint, candidate: Candidate, preset: str | None, given: Options
) -> Spec:
    if stamp := stamp_for(checkpoint, candidate.prefix):
        return _stamped_spec(stamp, preset, given)
    name = preset if preset in candidate.naming.presets else None
    name = name or (candidate.naming.presets[0] if preset else candidate.identified_preset)
    if name is None:
        raise which_preset(list(candidate.naming.presets))
    options = known_options(checkpoint, candidate, name, given)
    if missing := options_to_ask(name, options):
        flags = " ".join(f"--{option} N" for option in missing)
        raise CheckpointError(f"the file does not record {' or '.join(missing)}; give {flags}")
    with _as_checkpoint_error():
        if name != "nemo" or "causal" in options:
            return make_preset(name, **options)
        specs = [make_preset(name, **options, causal=causal) for causal in (False, True)]
    # Without NeMo's config, the width of the projection usually tells the padding.
    fitting = [spec for spec in specs if _matches(checkpoint, candidate, spec)]
    if len(fitting) == 2:
        raise CheckpointError("the weights do not show the padding; give --causal or --no-causal")
    return (fitting or specs)[0]


def matched_keys(checkpoint: Checkpoint, candidate: Candidate, spec: Spec) -> dict[str, str]:
    """Neutral name -> key, once every tensor of the front end is accounted for."""
    naming, prefix = candidate.naming, candidate.prefix
    present = [key.removeprefix(prefix) for key in naming.keys_under(prefix, checkpoint.tensors)]
    keys = naming.keys_for(spec, present)
    for extra in (key for key in present if key not in keys.values()):
        raise unsupported(f"a front end with {prefix}{extra}", f"plain {spec.name}")
    axes = naming.stored_axes(spec)
    for name, shape in spec.weight_shapes().items():
        key = prefix + keys[name]
        expected = tuple(shape[axis] for axis in axes[name])
        if key not in checkpoint.tensors:
            raise CheckpointError(f"{key} is missing, which {spec.name} needs; check --preset")
        if checkpoint.tensors[key].shape != expected:
            advice = "" if ".conv." in name else "check --features, or else "
            raise CheckpointError(
                f"{key} is {checkpoint.tensors[key].shape}, but {spec.name} with {spec.features} "
                f"features and factor {spec.factor} needs {expected}; {advice}the file holds a "
                "variant that is not implemented"
            )
    keys = {name: prefix + key for name, key in keys.items()}
    require_same_settings(checkpoint, prefix, spec, keys)
    return keys


def _matches(checkpoint: Checkpoint, candidate: Candidate, spec: Spec) -> bool:
    try:
        matched_keys(checkpoint, candidate, spec)
    except CheckpointError:
        return False
    return True


def _stamped_spec(stamp: str, preset: str | None, given: Options) -> Spec:
    with _as_checkpoint_error():
        spec = read_stamp(stamp)
    first = spec.stages[0]
    carried = {
        "preset": spec.name,
        "features": spec.features,
        "factor": spec.factor,
        "stride": first.stride,
        "causal": first.padding[0] != first.padding[1],
        "dropout": first.dropout,
    }
    for name, value in {"preset": preset or spec.name, **given}.items():
        if carried.get(name) != value:
            held = f", with {name}={carried[name]}" if name in carried else ""
            raise CheckpointError(f"the file carries its own spec{held}; leave out {name}={value}")
    return spec


@contextmanager
def _as_checkpoint_error() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise CheckpointError(str(error)) from error
