"""Outputs of different sizes, where padding does not explain it."""

from layerparity.diagnosis.alignment import Track
from layerparity.diagnosis.scene import Finding, Scene, setting

_SETTINGS = {
    "stride": ("strides", "stride"),
    "window": ("kernel_size", "pool_size"),
    "dilation": ("dilation_rate", "dilation"),
}
_FIX = "give the port the reference's stride, window, slicing and output layout here"


def shape(scene: Scene) -> Finding | None:
    ours, theirs = scene.reference, scene.port
    if ours.site and theirs.site and ours.site.is_leaf and theirs.site.is_leaf:
        sizes = {call.outputs[0].size for call in theirs.lost[:3]}
        ends_differ = (scene.gap.problem or "").startswith("shape")
        if ends_differ or not sizes & {call.outputs[0].size for call in ours.lost[:2]}:
            evidence = f"the reference gives {_described(ours)} and the port {_described(theirs)}"
            return Finding("shape", evidence, _FIX)
    if (scene.gap.problem or "").startswith(("shape", "only the")):
        return Finding("shape", str(scene.gap), _FIX)
    for track in scene.tracks:
        if any(y.size == 0 for call in track.calls[-1:] for y in call.outputs):
            return Finding(
                "shape",
                f"the {track.side.role} returns an empty tensor where the other side raises",
                "refuse inputs that are too short in both, or start the Input's range above them",
            )
    return None


def _described(track: Track) -> str:
    site = track.lost[0]
    found = {label: setting(site.layer, *names) for label, names in _SETTINGS.items()}
    settings = ", ".join(f"{label} {value}" for label, value in found.items() if value is not None)
    return f"{site.outputs[0].shape}" + (f" ({settings})" if settings else "")
