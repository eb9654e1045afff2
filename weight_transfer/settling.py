"""From the evidence to the one spec that all of it fits."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from conformer_spec import Spec
from conformer_spec import preset as make_preset
from conformer_spec.stamp import read_stamp
from weight_transfer.errors import CheckpointError
from weight_transfer.toolkits.base.evidence import Evidence, Options, collapsed, flags, unsupported
from weight_transfer.toolkits.base.pickles import require_same_layers
from weight_transfer.toolkits.base.toolkit import Toolkit
from weight_transfer.toolkits.base.twins import TWIN_NAMINGS


@dataclass(frozen=True)
class Settled:
    """There is no `spec` while options are `missing`. `keys` gives each neutral name's key."""

    spec: Spec | None
    keys: dict[str, str] = field(default_factory=dict)
    known: Options = field(default_factory=dict)
    missing: tuple[str, ...] = ()
    assumed: Options = field(default_factory=dict)
    before: tuple[str, ...] = ()


def settle(found: Evidence, toolkit: Toolkit) -> Settled:
    if found.naming in TWIN_NAMINGS:  # The configs around a twin are its user's, not the toolkit's.
        found = replace(found, checkpoint=replace(found.checkpoint, config=None, sidecars={}))
    toolkit.read(found)
    found.record("you", **found.given)
    known = found.recorded
    usual = {name: value for name, value in found.usual.items() if name not in known}
    missing = tuple(name for name in found.required if name not in known | usual)
    unsettled = Settled(None, {}, known, missing, usual, tuple(found.before))
    if missing:
        return unsettled
    fitting: dict[Spec, tuple[Options, dict[str, str]]] = {}
    refusals = []
    for variant in found.variants:
        try:
            with _as_checkpoint_error():
                spec = make_preset(toolkit.name, **usual | variant | known)
            fitting.setdefault(spec, (variant, _matched_keys(found, spec, usual)))
        except CheckpointError as refusal:
            refusals.append(refusal)
        if fitting and not variant:
            break
    if not fitting:
        raise refusals[0]
    if len(fitting) > 1:
        choices = sorted(flags(variant) for variant, _ in fitting.values())
        raise CheckpointError(f"the weights fit several variants; give {' or '.join(choices)}")
    ((spec, (variant, keys)),) = fitting.items()
    assumed = {name: collapsed(variant.get(name, value)) for name, value in usual.items()}
    return replace(unsettled, spec=spec, keys=keys, assumed=assumed)


def settle_stamped(found: Evidence, stamp: str, preset: str | None = None) -> Settled:
    spec = _stamped_spec(stamp, preset, found.given)
    return Settled(spec, _matched_keys(found, spec, {}))


def spec_in(stamp: str) -> Spec:
    with _as_checkpoint_error():
        return read_stamp(stamp)


def _matched_keys(found: Evidence, spec: Spec, assumed: Options) -> dict[str, str]:
    """Neutral name -> key, once every tensor and saved layer of the front end is accounted for."""
    naming, prefix = found.naming, found.prefix
    keys = naming.keys_for(spec, found.shapes)
    for extra in (key for key in found.shapes if key not in keys.values()):
        raise unsupported(f"a front end with {prefix}{extra}", f"plain {spec.name}")
    for key in (key for key in keys.values() if key not in found.shapes):
        raise CheckpointError(f"{prefix}{key} is missing, which {spec.name} needs; check --preset")
    whole_keys = {name: prefix + key for name, key in keys.items()}
    if naming not in TWIN_NAMINGS:
        require_same_layers(found, spec, whole_keys)

    tried = f"{spec.name} with {spec.features} features and factor {spec.factor}"
    state = f"state what differs from {flags(assumed)}, " if assumed else ""
    advice = f"check --features, {state}or else {found.other_cause}"
    axes = naming.stored_axes(spec)
    for name, shape in spec.weight_shapes().items():
        held, expected = found.shapes[keys[name]], tuple(shape[axis] for axis in axes[name])
        if held != expected and ".conv." in name:
            raise unsupported(f"{whole_keys[name]} of shape {held}", expected)
        if held != expected:
            raise CheckpointError(
                f"{whole_keys[name]} is {held}, but {tried} needs {expected}; {advice}"
            )
    if found.next_layer and found.next_layer[1] != spec.width:
        key, width = found.next_layer
        raise CheckpointError(
            f"the next layer, {key}, takes frames of {width}, but {tried} gives {spec.width}; "
            + advice
        )
    return whole_keys


def _stamped_spec(stamp: str, preset: str | None, given: Options) -> Spec:
    spec = spec_in(stamp)
    first = spec.stages[0]
    carried = {
        "preset": spec.name,
        "features": spec.features,
        "factor": spec.factor,
        "stride": first.stride,
        "feature_stride": first.along_features.stride,
        "activation": first.activation,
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
    except (TypeError, ValueError) as error:
        raise CheckpointError(str(error)) from error
