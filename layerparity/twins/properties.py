"""What must hold of the twins in eager execution. Each property maps a trial to its gaps."""

import tempfile
from pathlib import Path

import numpy as np

from conformer_spec import refusals
from layerparity.twins.building import FRAMEWORKS, Framework
from layerparity.twins.cases import drawn_weights
from layerparity.twins.trial import LABELS, Trial
from parity_core.arrays import Arrays, same_bits
from parity_core.errors import ModelError
from parity_core.gaps import Gap, claim
from weight_transfer import get_weights, read_front_end, set_weights, transfer
from weight_transfer.writing import write_safetensors, write_state_dict

BOTH_WIDTHS = ("float32", "float64")


def equal_in_inference(trial: Trial) -> list[Gap]:
    return trial.agreement([trial.case.x()], BOTH_WIDTHS)


def equal_in_training(trial: Trial) -> list[Gap]:
    """Outputs and the statistics left behind. Padding must not count toward them."""
    return trial.agreement(trial.case.either_input(), BOTH_WIDTHS, training=True)


def length_law(trial: Trial) -> list[Gap]:
    spec, x = trial.spec, trial.case.x()
    longer = np.pad(x, [(0, 0), (0, spec.factor), (0, 0)])
    expected = spec.output_length(x.shape[1])
    seen: dict[str, tuple[object, object]] = {
        "spec.output_length, a factor later": (spec.output_length(longer.shape[1]), expected + 1)
    }
    for who in (*FRAMEWORKS, "reference"):
        side = trial.side(who)
        for given, wanted in ((x, expected), (longer, expected + 1)):
            frames, lengths = side.run([given]).values()
            label = f"{LABELS[who]} at time {given.shape[1]}"
            seen[f"frames of {label}"] = (frames.shape[1], wanted)
            seen[f"lengths of {label}"] = (lengths.tolist(), [wanted] * len(x))
    return [claim(what, got == due, f"{got}, not {due}") for what, (got, due) in seen.items()]


def padding_changes_nothing(trial: Trial) -> list[Gap]:
    """The reference runs each item alone, so to equal it is to equal the item alone."""
    x, lengths = trial.case.padded()
    gaps = trial.agreement([x, lengths], ("float32",))
    for framework in FRAMEWORKS:
        frames, _ = trial.side(framework).run([x, lengths]).values()
        past = [
            item[trial.spec.output_length(n) :] for item, n in zip(frames, lengths, strict=True)
        ]
        zero = not np.concatenate(past).any()
        gaps.append(claim(f"frames past the end in {LABELS[framework]}", zero, "are not zero"))
    return gaps


def round_trips_are_exact(trial: Trial) -> list[Gap]:
    spec, dtype = trial.spec, BOTH_WIDTHS[trial.case.seed % 2]
    weights = drawn_weights(spec, trial.case.seed, dtype)
    arrived = {}
    blank = {name: np.zeros_like(array) for name, array in weights.items()}
    for start, other in (FRAMEWORKS, FRAMEWORKS[::-1]):
        first, second = (trial.twin(way, dtype, will_change=True) for way in (start, other))
        set_weights(first, weights)
        for source, target in ((first, second), (second, first)):
            set_weights(target, blank)
            transfer(source, target)
        arrived[f"{LABELS[start]} to {LABELS[other]} and back"] = get_weights(first)
    with tempfile.TemporaryDirectory() as folder:
        for suffix, write in ((".pt", write_state_dict), (".safetensors", write_safetensors)):
            write(spec, weights, path := Path(folder, f"weights{suffix}"))
            arrived[f"a {suffix} file"] = read_front_end(path).weights
    return [
        claim(f"{name} through {route}", same_bits(array, back.get(name)), "changed")
        for route, back in arrived.items()
        for name, array in weights.items()
    ]


def refusals_match(trial: Trial) -> list[Gap]:
    spec, x = trial.spec, trial.case.x()
    full, least = np.full(len(x), x.shape[1]), spec.min_length
    wide, last = np.pad(x, [(0, 0), (0, 0), (0, 1)]), np.arange(len(x)) == len(x) - 1
    bad: dict[str, tuple[Arrays, str]] = {
        "rank 2": ([x[0]], refusals.wrong_shape(x[0].shape, spec.features)),
        "rank 4": ([x[..., None]], refusals.wrong_shape((*x.shape, 1), spec.features)),
        "an extra feature": ([wide], refusals.wrong_shape(wide.shape, spec.features)),
        "an empty batch": ([x[:0]], refusals.EMPTY_BATCH),
        "a short input": ([x[:, : least - 1]], refusals.too_short(least)),
        "a long length": ([x, full + last], refusals.length_out_of_range(least)),
        "a short length": (
            [x, np.where(last, least - 1, full)],
            refusals.length_out_of_range(least),
        ),
        "an extra length": (
            [x, np.append(full, least)],
            refusals.wrong_lengths((len(x) + 1,), "int64"),
        ),
        "float lengths": ([x, full * 1.0], refusals.wrong_lengths(full.shape, "float32")),
    }
    return [
        claim(f"{what} in {LABELS[framework]}", said == due, f"gave {said!r}, not {due!r}")
        for what, (arrays, due) in bad.items()
        for framework in FRAMEWORKS
        for said in [_refusal(trial, framework, arrays)]
    ]


def _refusal(trial: Trial, framework: Framework, arrays: Arrays) -> str:
    try:
        trial.side(framework).run(arrays)
    except ModelError as error:
        return str(error.__cause__ if isinstance(error.__cause__, ValueError) else error)
    return "a result"
