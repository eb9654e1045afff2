"""`layerparity inspect`"""

import shlex

from layerparity.commands.convert import Source, notes
from layerparity.views.specs import settings
from layerparity.views.text import printable, table
from weight_transfer import CheckpointError
from weight_transfer.choosing import Candidate, candidates_in, likeliest
from weight_transfer.files import open_checkpoint
from weight_transfer.files.checkpoint import Checkpoint
from weight_transfer.reading import readings
from weight_transfer.toolkits import needed_keys

MOST_SHOWN = 8


def inspect(file: Source) -> int:
    """Show the front ends in a checkpoint, and the command that converts each."""
    with open_checkpoint(file, needed_keys) as checkpoint:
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
    fitting = readings(checkpoint, candidate, None, {})
    keys = candidate.naming.keys_under(candidate.prefix, checkpoint.tensors)
    target = "front_end.keras" if candidate.naming.is_torch else "front_end.pt"
    lines = [
        printable(f"Front end under {candidate.prefix!r}: {' or '.join(fitting)}"),
        table([(key, checkpoint.tensors[key].shape) for key in keys], "  "),
    ]
    for name, settled in fitting.items():
        missing = ((option, "not recorded; give it as N") for option in settled.missing)
        rows = settings(settled.spec)[1:] if settled.spec else [*settled.known.items(), *missing]
        asked = [word for option in settled.missing for word in (f"--{option}", "N")]
        command = ["layerparity", "convert", file, target, "--preset", name, *choice, *asked]
        lines += [
            f"Settings as {name}:" if len(fitting) > 1 else "Settings:",
            table(rows, "  "),
            *notes(settled.assumed, settled.before),
            f"To convert it:\n  {printable(shlex.join(command))}",
        ]
    return "\n".join(lines)
