"""From a checkpoint to a spec and its weights in the neutral form. No setting is guessed."""

import math
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from conformer_spec import Spec
from conformer_spec.presets import option_names
from parity_core.arrays import Array
from weight_transfer.choosing import Candidate, choose, which_preset
from weight_transfer.errors import CheckpointError
from weight_transfer.files import damage_named, open_checkpoint
from weight_transfer.files.checkpoint import FRONT_END_LIMIT, Checkpoint, require_within
from weight_transfer.settling import Settled, settle, settle_stamped, spec_in
from weight_transfer.toolkits import needed_keys
from weight_transfer.toolkits.base.evidence import Evidence, Options, flags, unsupported
from weight_transfer.toolkits.base.twins import stamp_for


@dataclass(frozen=True)
class FrontEnd:
    """`keys` gives the file's own name for each of `weights`.

    `assumed` has the options that nothing recorded, and that naming the preset stood for.
    `before` names what the file's model applies to its input first, which is not in `spec`.
    """

    spec: Spec
    weights: dict[str, Array]
    keys: dict[str, str]
    form: str
    assumed: Options = field(default_factory=dict)
    before: tuple[str, ...] = ()


def read_front_end(
    source: str | Path, preset: str | None = None, prefix: str | None = None, **options: Any
) -> FrontEnd:
    """`options` are the preset's own, for what neither the weights nor a config fix."""
    options = {name: value for name, value in options.items() if value is not None}
    if preset is not None:
        option_names(preset)  # Refuses an unknown name before any file is opened.
    with open_checkpoint(source, needed_keys) as checkpoint:
        candidate = choose(checkpoint, preset, prefix)
        settled = _answered(checkpoint, candidate, preset, options)
        spec, keys = settled.spec, settled.keys
        assert spec is not None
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
    return FrontEnd(spec, weights, keys, checkpoint.form, settled.assumed, settled.before)


def readings(
    checkpoint: Checkpoint, candidate: Candidate, preset: str | None, given: Options
) -> dict[str, Settled]:
    """The front end as each preset that fits it would read it."""
    evidence = partial(Evidence, checkpoint, candidate.naming, candidate.prefix, given)
    if stamp := stamp_for(checkpoint, candidate.prefix):
        return {spec_in(stamp).name: settle_stamped(evidence(), stamp, preset)}
    fitting, refusals = {}, []
    for toolkit in candidate.toolkits(checkpoint, preset):
        try:
            fitting[toolkit.name] = settle(evidence(), toolkit)
        except CheckpointError as refusal:
            refusals.append(refusal)
    if not fitting:
        raise refusals[0]
    return fitting


def _answered(
    checkpoint: Checkpoint, candidate: Candidate, preset: str | None, given: Options
) -> Settled:
    """Raises one error that asks for all that is still open."""
    fitting = readings(checkpoint, candidate, preset, given)
    name, settled = next(iter(fitting.items()))
    if stamp_for(checkpoint, candidate.prefix):
        return settled
    if len(candidate.toolkits(checkpoint, preset)) > 1:
        assuming = (f"; {n} assumes {flags(s.assumed)}" for n, s in fitting.items() if s.assumed)
        raise which_preset(fitting, "".join(assuming))
    questions = []
    if missing := settled.missing:
        asked = flags(dict.fromkeys(missing, "N"))
        questions.append(f"the file does not record {' or '.join(missing)}; give {asked}")
    if preset is None and settled.assumed:
        questions.append(
            f"the file does not settle {', '.join(settled.assumed)}, which {name}'s users "
            f"choose; name it with --preset {name} to assume {flags(settled.assumed)}, "
            "and give any of those options that differ"
        )
    elif preset is None and not candidate.is_informative:
        raise which_preset([name])
    if questions:
        raise CheckpointError(". Also, ".join(questions))
    return settled
