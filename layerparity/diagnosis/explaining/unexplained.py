"""What is said where no cause is found.

At a coarse precision, a small difference may be rounding after all. Otherwise the finding only
lists what each side computes there, and whether the shapes or the types differ.
"""

from layerparity.diagnosis.branches import Branch, Branches
from layerparity.diagnosis.explaining.clues import Clues
from layerparity.diagnosis.findings import Finding
from layerparity.diagnosis.listing import described
from layerparity.diagnosis.precision import USE_FLOAT32
from parity_core.arrays import differences, is_float
from parity_core.gaps import root_mean_square
from parity_core.graph.shapes import first_odd_shape

# A tolerance of this or more is that of int8, or of something as coarse.
INT8_STEP = 2.0**-7
# An error of this share of the values is too large for any rounding.
MOST_ROUNDING = 1 / 2
MOST_OPERATIONS_NAMED = 4
_NOTHING = "nothing"


def maybe_quantisation(clues: Clues) -> Finding | None:
    """A few outliers can make one layer of a sound file lose far more than the others do."""
    port = clues.branches.port
    if port.tolerance < INT8_STEP or port.wanted is None:
        return None
    error = root_mean_square(differences(port.region.array, port.wanted))
    if error < MOST_ROUNDING * root_mean_square(port.wanted):
        return Finding("precision", "this may be rounding", USE_FLOAT32)
    return None


def what_was_seen(branches: Branches) -> Finding:
    in_reference, in_port = map(_operations_in_words, branches)
    evidence = f"from the same values, the reference computes {in_reference} and the port {in_port}"
    expected, actual = (branch.region.array for branch in branches)
    if expected.size != actual.size:
        evidence += f", which gives {expected.shape} against {actual.shape}"
        odd = [first_odd_shape(x.region.own, branches.opposite(x).graph) for x in branches]
        return Finding("shape", evidence, None, odd, confirmed=False)
    if is_float(expected) != is_float(actual):
        evidence += f", which gives {expected.dtype} against {actual.dtype}"
        return Finding("operation", evidence, "return the reference's type")
    return Finding("unknown", evidence, None, confirmed=False)


def _operations_in_words(branch: Branch) -> str:
    nodes = (branch.computing or branch.region.own)[:MOST_OPERATIONS_NAMED]
    if nodes:
        return ", ".join(dict.fromkeys(described(branch, node) for node in nodes))
    return "what cannot be seen" if branch.is_opaque else _NOTHING
