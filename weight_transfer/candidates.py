"""Finding the front ends in a checkpoint, and choosing the one that the user means."""

import re
import shlex
from dataclasses import dataclass

from conformer_spec import PRESETS
from conformer_spec import preset as make_preset
from weight_transfer.errors import CheckpointError
from weight_transfer.files.checkpoint import Checkpoint
from weight_transfer.namings import NAMINGS, Naming


@dataclass(frozen=True)
class Candidate:
    naming: Naming
    prefix: str

    @property
    def at_home(self) -> bool:
        return self.naming.is_home(self.prefix)

    @property
    def identified_preset(self) -> str | None:
        telling = self.at_home or not self.naming.commonplace
        return self.naming.presets[0] if telling and len(self.naming.presets) == 1 else None

    def accepts(self, preset: str) -> bool:
        # Parakeet models are also published as NeMo archives.
        return preset in self.naming.presets or (preset, self.naming.presets) == _NEMO_PARAKEET


_NEMO_PARAKEET = ("parakeet", ("nemo",))


def find_candidates(checkpoint: Checkpoint) -> list[Candidate]:
    """A prefix that is one toolkit's own rules out the others, whose keys may look alike."""
    found = [Candidate(n, prefix) for n in NAMINGS for prefix in n.prefixes(checkpoint.tensors)]
    claimed = {candidate.prefix for candidate in found if candidate.at_home}
    return [
        candidate
        for candidate in found
        if candidate.at_home or (candidate.prefix not in claimed and _fits(checkpoint, candidate))
    ]


def likeliest(candidates: list[Candidate]) -> list[Candidate]:
    return [c for c in candidates if c.at_home or not c.naming.commonplace] or candidates


def choose(candidates: list[Candidate], preset: str | None, prefix: str | None) -> Candidate:
    chosen = [c for c in candidates if preset is None or c.accepts(preset)]
    if not chosen:
        holds = "; ".join(_describe(candidate) for candidate in candidates[:8])
        raise CheckpointError(f"no {preset} front end here. It holds {holds}; change --preset")
    if prefix is not None:
        chosen = _narrowed(chosen, prefix)
    elif preset is None:
        chosen = likeliest(chosen)
    prefixes = list(dict.fromkeys(candidate.prefix for candidate in chosen))
    if len(prefixes) > 1:
        raise CheckpointError(
            f"it holds {len(prefixes)} front ends; choose one with --prefix: {_listed(prefixes)}"
        )
    if len(chosen) > 1:
        raise which_preset([name for candidate in chosen for name in candidate.naming.presets])
    return chosen[0]


def which_preset(names: list[str]) -> CheckpointError:
    return CheckpointError(
        f"the file does not say which front end it holds; name it with --preset: {', '.join(names)}"
    )


def nothing_found(checkpoint: Checkpoint) -> CheckpointError:
    return CheckpointError(
        f"no known front end among its {len(checkpoint.tensors)} tensors; pass a checkpoint with "
        f"the keys of {', '.join(PRESETS)}, which docs/checkpoints.md lists"
    )


def _fits(checkpoint: Checkpoint, candidate: Candidate) -> bool:
    """Whether tensors under a prefix that says nothing look like this front end at all."""
    naming, prefix = candidate.naming, candidate.prefix
    if naming.presets == PRESETS:
        return True
    spec = make_preset(naming.presets[0])
    first = checkpoint.tensors[prefix + naming.key(naming.conv, "kernel")].shape
    needed = [key for name, key in naming.keys_for(spec).items() if name == "stages.1.conv.kernel"]
    projections = [prefix + naming.key(name, "kernel") for name in naming.projections]
    return (
        len(first) == (3 if spec.layout == "sequence" else 4)
        and (spec.layout != "image" or not naming.is_torch or first[1] == 1)
        and all(prefix + key in checkpoint.tensors for key in needed)
        and (not projections or any(key in checkpoint.tensors for key in projections))
    )


def _narrowed(candidates: list[Candidate], prefix: str) -> list[Candidate]:
    """The whole prefix, else its start, else any run of its parts."""
    wanted = re.escape(prefix.strip("./"))
    for pattern in (
        rf"^{wanted}[./_]?$",
        rf"^{wanted}[./]",
        rf"[./]{wanted}[./_]?$",
        rf"[./]{wanted}[./]",
    ):
        if matching := [c for c in candidates if re.search(pattern, c.prefix)]:
            return matching
    known = _listed([candidate.prefix for candidate in candidates])
    raise CheckpointError(f"no front end under {prefix!r}; set --prefix to one of: {known}")


def _listed(prefixes: list[str]) -> str:
    return ", ".join(map(shlex.quote, prefixes[:8])) + (", ..." if len(prefixes) > 8 else "")


def _describe(candidate: Candidate) -> str:
    return f"{' or '.join(candidate.naming.presets)} under {candidate.prefix!r}"
