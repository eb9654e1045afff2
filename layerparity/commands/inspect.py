"""`layerparity inspect`"""

import shlex

from layerparity.commands.convert import Source
from layerparity.views.specs import settings
from layerparity.views.text import printable, table
from weight_transfer import CheckpointError
from weight_transfer.candidates import Candidate, likeliest
from weight_transfer.configs import stamp_for
from weight_transfer.files import open_checkpoint
from weight_transfer.files.checkpoint import Checkpoint
from weight_transfer.reading import candidates_in, known_options, matched_keys, spec_of
from weight_transfer.sizing import options_to_ask

MOST_SHOWN = 8


def inspect(file: Source) -> int:
    """Show the front ends in a checkpoint, and the command that converts each."""
    with open_checkpoint(file) as checkpoint:
        candidates = likeliest(candidates_in(checkpoint))
        sections, refusals = [], []
        for candidate in candidates[:MOST_SHOWN]:
            choice = ["--prefix", candidate.prefix] if len(candidates) > 1 else []
            try:
                sections.append(_section(checkpoint, candidate, file, choice))
            except CheckpointError as refusal:
                refusals.append(refusal)
                sections.append(printable(f"Under {candidate.prefix!r}: {refusal}"))
        if len(refusals) == len(sections):
            raise refusals[0]
    if len(candidates) > MOST_SHOWN:
        sections.append(f"And {len(candidates) - MOST_SHOWN} more.")
    head = f"{printable(file)}: {checkpoint.form}, {len(checkpoint.tensors)} tensors"
    print(head, *sections, sep="\n\n")
    return 0


def _section(checkpoint: Checkpoint, candidate: Candidate, file: str, choice: list[str]) -> str:
    naming = candidate.naming
    stamped = stamp_for(checkpoint, candidate.prefix)
    names = [spec_of(checkpoint, candidate, None, {}).name] if stamped else list(naming.presets)
    known = {} if stamped else known_options(checkpoint, candidate, names[0], {})
    missing = [] if stamped else options_to_ask(names[0], known)
    if missing:
        rows = [*known.items(), *((name, "not recorded; give it as N") for name in missing)]
    else:
        spec = spec_of(checkpoint, candidate, names[0], {})
        matched_keys(checkpoint, candidate, spec)
        rows = list(settings(spec)[1:])
    keys = naming.keys_under(candidate.prefix, checkpoint.tensors)
    target = "front_end.keras" if naming.is_torch else "front_end.pt"
    asked = [word for name in missing for word in (f"--{name}", "N")]
    commands = (
        shlex.join(["layerparity", "convert", file, target, "--preset", name, *choice, *asked])
        for name in names
    )
    return "\n".join(
        [
            printable(f"Front end under {candidate.prefix!r}: {' or '.join(names)}"),
            table([(key, checkpoint.tensors[key].shape) for key in keys], "  "),
            f"Settings:\n{table(rows, '  ')}",
            "To convert it:",
            *(f"  {printable(command)}" for command in commands),
        ]
    )
