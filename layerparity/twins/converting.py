"""From a checkpoint to a file in another format, verified before it takes its name."""

import glob
import io
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from conformer_spec.stamp import STAMP_KEY, stamp
from layerparity.report import Report
from layerparity.twins import runtimes
from layerparity.twins.building import FRAMEWORKS, Framework, new_twin, twin_with
from parity_core.backends import side_for
from parity_core.gaps import Gap, is_informative, worst
from parity_core.side import Side
from weight_transfer import FrontEnd, read_front_end
from weight_transfer.writing import write_safetensors, write_state_dict

RANDOM_LENGTHS, LONGEST_EXTRA = 6, 120


@dataclass(frozen=True)
class Format:
    """`open` runs a written file as its users will. An export has no weights to read back."""

    write: Callable[[FrontEnd, Path], None]
    open: Callable[[FrontEnd, Path], Side] | None = None
    is_export: bool = False


def _twin(found: FrontEnd, framework: Framework) -> Any:
    return twin_with(found.spec, found.weights, framework)


def _export(framework: Framework, write: Callable[[Any, Path], None]) -> Format:
    return Format(lambda found, path: write(_twin(found, framework), path), _open, True)


def _open(found: FrontEnd, path: Path) -> Side:
    return side_for(path)


def _write_pt(found: FrontEnd, path: Path) -> None:
    write_state_dict(found.spec, found.weights, path, found.keys.get("projection.kernel", ""))


def _keras_archive(found: FrontEnd) -> io.BytesIO:
    from parity_core.backends.exported.keras_file import archive_of

    return archive_of(_twin(found, "tf"))


def _write_keras(found: FrontEnd, path: Path) -> None:
    path.write_bytes(_keras_archive(found).getbuffer())


def _write_weights_h5(found: FrontEnd, path: Path) -> None:
    import h5py

    with zipfile.ZipFile(_keras_archive(found)) as archive:
        weights = io.BytesIO(archive.read("model.weights.h5"))
    with h5py.File(weights, "r+") as file:
        file.attrs[STAMP_KEY] = stamp(found.spec)
    path.write_bytes(weights.getbuffer())


def _open_weights_h5(found: FrontEnd, path: Path) -> Side:
    from parity_core.backends.exported.keras_file import load_weights

    twin = new_twin(found.spec, "tf", np.result_type(*found.weights.values()).name)
    load_weights(twin, path)
    return side_for(twin)


FORMATS = {
    "keras": Format(_write_keras, _open),
    "weights.h5": Format(_write_weights_h5, _open_weights_h5),
    "pt": Format(_write_pt),
    "safetensors": Format(lambda f, path: write_safetensors(f.spec, f.weights, path)),
    "tflite": _export("tf", runtimes.write_litert),
    "pt2": _export("torch", runtimes.write_exported),
    "savedmodel": _export("tf", runtimes.write_saved_model),
}


def format_for(destination: Path, name: str | None) -> Format:
    suffixes = [known for known in FORMATS if known != "savedmodel"]
    by_suffix = next((s for s in suffixes if destination.name.lower().endswith(f".{s}")), None)
    if name == "savedmodel" and not by_suffix:
        if glob.has_magic(str(destination.absolute())):
            raise ValueError(
                "TensorFlow cannot use a path with [, * or ? in it; choose another DST"
            )
        return FORMATS[name]
    if not by_suffix:
        raise ValueError(
            f"cannot tell a format from {destination.name}; end it in .{', .'.join(suffixes)}, "
            "or pass --format savedmodel"
        )
    if name not in (None, by_suffix):
        raise ValueError(f"{destination.name} does not suit --format {name}; drop one of the two")
    return FORMATS[by_suffix]


def verified(found: FrontEnd, chosen: Format, path: Path) -> Report:
    """What `path` computes, against the reference on the weights that went into it."""
    back = found if chosen.is_export else read_front_end(path)
    changed = [n for n, w in found.weights.items() if back.weights[n].tobytes() != w.tobytes()]
    if changed or back.spec != found.spec:
        return Report("different", finding=f"{(changed or ['the spec'])[0]} changed in the file")
    sides = {f"the {way} twin": side_for(_twin(back, way)) for way in FRAMEWORKS}
    if chosen.open:
        sides["the file"] = chosen.open(found, path)
    cases = list(_gaps_by_case(found, sides))
    shape, gap = max(((s, worst(gaps)) for s, gaps in cases), key=lambda pair: pair[1].ratio)
    if not gap.ok:
        return Report("different", len(cases), gap.error, gap.allowance, shape, str(gap))
    if not any(is_informative(gaps) for _, gaps in cases):
        raise ValueError(
            "these weights give only NaN or constant outputs, so nothing can be verified; use "
            "another checkpoint, or pass --no-verify"
        )
    shapes = [shape for shape, gaps in cases if is_informative(gaps)]
    sizes = {axis: [shape[axis] for shape in shapes] for axis in ("batch", "time")}
    return Report(
        "equal",
        len(cases),
        gap.error,
        gap.allowance,
        sizes={axis: (min(each), max(each)) for axis, each in sizes.items()},
        resolution=_resolution(found, list(sides.values())[-1]),
    )


def _resolution(found: FrontEnd, side: Side) -> float | None:
    from layerparity.checks.outputs import resolutions
    from layerparity.twins.cases import Case
    from layerparity.twins.trial import Trial, TwinCache, in_dtype

    spec, dtype = found.spec.without_dropout(), np.result_type(*found.weights.values()).name
    case = Case(spec, 2, spec.min_length + LONGEST_EXTRA // 2, seed=0)
    trial = Trial(case, TwinCache(), found.weights)
    pair = trial.pair(trial.side("torch", dtype), side)
    return max(resolutions(pair, in_dtype(case.padded(), dtype), None).values(), default=None)


def _gaps_by_case(
    found: FrontEnd, sides: dict[str, Side]
) -> Iterator[tuple[dict[str, Any], list[Gap]]]:
    from layerparity.twins.cases import Case
    from layerparity.twins.deployment import against_reference
    from layerparity.twins.trial import Trial, TwinCache

    spec, cache, rng = found.spec.without_dropout(), TwinCache(), np.random.default_rng(0)
    for extra in (0, 1, 2, 3, *rng.integers(4, LONGEST_EXTRA, RANDOM_LENGTHS).tolist()):
        case = Case(spec, 1 + extra % 3, spec.min_length + extra, seed=extra)
        yield case.shape, against_reference(Trial(case, cache, found.weights), sides, case.padded())
