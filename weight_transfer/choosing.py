"""Finding the front ends in a checkpoint, and choosing the one that the user means."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass

from conformer_spec import PRESETS
from conformer_spec import preset as make_preset
from weight_transfer.errors import CheckpointError
from weight_transfer.files.checkpoint import Checkpoint
from weight_transfer.settling import spec_in
from weight_transfer.toolkits import NAMINGS, TOOLKITS, upstream_keys
from weight_transfer.toolkits.base.naming import Naming
from weight_transfer.toolkits.base.toolkit import Toolkit
from weight_transfer.toolkits.base.twins import TWIN_NAMINGS


@dataclass(frozen=True)
class Candidate:
    naming: Naming
    prefix: str

    @property
    def at_home(self) -> bool:
        return self.naming.is_home(self.prefix)

    @property
    def is_informative(self) -> bool:
        return self.at_home or not self.naming.commonplace

    def toolkits(self, checkpoint: Checkpoint, preset: str | None = None) -> list[Toolkit]:
        """Those that `preset` can mean, or else those that the file can be from."""
        every = NAMINGS[self.naming]
        if preset:
            named = [toolkit for toolkit in every if toolkit.name == preset]
            return named or [toolkit for toolkit in every if preset in toolkit.aliases]
        is_twin = self.naming in TWIN_NAMINGS
        shown = [t for t in every if not is_twin and t.recognizes(checkpoint, self.prefix)]
        return shown or list(every)


def candidates_in(checkpoint: Checkpoint) -> list[Candidate]:
    """A prefix that is one toolkit's own rules out the others, whose keys may look alike."""
    namings = list(NAMINGS)
    if checkpoint.stamp:
        namings = list(dict.fromkeys([upstream_keys(spec_in(checkpoint.stamp))[0], *TWIN_NAMINGS]))
    found = [Candidate(n, prefix) for n in namings for prefix in n.prefixes(checkpoint.tensors)]
    claimed = {candidate.prefix for candidate in found if candidate.at_home}
    if not checkpoint.stamp:
        found = [
            c for c in found if c.at_home or (c.prefix not in claimed and _fits(checkpoint, c))
        ]
    if not found:
        for toolkit in TOOLKITS:
            toolkit.refuse_unseen(checkpoint)
        raise CheckpointError(
            f"no known front end among its {len(checkpoint.tensors)} tensors; pass a checkpoint "
            f"with the keys of {', '.join(PRESETS)}, which docs/checkpoints.md lists"
        )
    return found


def likeliest(candidates: list[Candidate]) -> list[Candidate]:
    return [candidate for candidate in candidates if candidate.is_informative] or candidates


def choose(checkpoint: Checkpoint, preset: str | None, prefix: str | None) -> Candidate:
    candidates = candidates_in(checkpoint)
    chosen = [candidate for candidate in candidates if candidate.toolkits(checkpoint, preset)]
    if not chosen:
        holds = "; ".join(
            f"{' or '.join(t.name for t in c.toolkits(checkpoint))} under {c.prefix!r}"
            for c in candidates[:8]
        )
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
        raise which_preset(t.name for candidate in chosen for t in candidate.toolkits(checkpoint))
    return chosen[0]


def which_preset(names: Iterable[str], remark: str = "") -> CheckpointError:
    return CheckpointError(
        f"the file does not say which front end it holds; name it with --preset: "
        f"{', '.join(names)}{remark}"
    )


def _fits(checkpoint: Checkpoint, candidate: Candidate) -> bool:
    """Whether tensors under a prefix that says nothing look like this front end at all."""
    naming, prefix = candidate.naming, candidate.prefix
    if naming in TWIN_NAMINGS:
        return True
    spec = make_preset(NAMINGS[naming][0].name)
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
