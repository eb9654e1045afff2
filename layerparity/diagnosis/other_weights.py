"""A model that has other weights than a recording was made with, as after it is trained further.

Each layer would count as a fault of its own, and a recording holds too few weights to see past
them. So they are told as one fault, by the checksums that the recording has of its weights. If most
weights are new, that is all that is said. Otherwise faults in the code are looked for too.
"""

from collections import Counter
from collections.abc import Sequence

from layerparity.diagnosis.findings import Located
from layerparity.results import Fault
from layerparity.views.text import listed
from parity_core.backends.recorded import RecordedSide
from parity_core.graph.storing import LARGEST_CONSTANT
from parity_core.layers.checksums import checksums_of
from parity_core.pair import Pair

# A batch norm has a scale, an offset and two statistics.
MOST_IN_ONE_LAYER = 4
# Keras has one bias where a recurrent layer of torch's has two, which leaves three tensors of four.
LEAST_SHARE_OF_TENSORS = 3 / 4
_IN_THE_WEIGHTS = ("weights", "norm-statistics")
_WHATEVER_THE_WEIGHTS = ("activation", "padding", "flatten-order", "wiring")
_FIX = (
    "load the weights that were recorded, or renew the recording: for a translation with "
    "layerparity refresh, and --back if the port was trained; otherwise with layerparity record"
)


class OtherWeights:
    """Of the side that is checked against a recording. With no recording, none are other ones."""

    def __init__(self, pair: Pair) -> None:
        recording = next((side for side in pair.sides if isinstance(side, RecordedSide)), None)
        side = pair.port if recording is pair.reference else pair.reference
        recorded = recording.checksums if recording else []
        own = checksums_of(side.weights()) if recorded else {}
        # Casting changes every weight, and so does folding each norm into its convolution.
        is_folded = len(own) < LEAST_SHARE_OF_TENSORS * min(map(len, recorded), default=0)
        if pair.precision.is_coarse or is_folded:
            own = {}
        known = {checksum for model in recorded for checksum in model}
        known_sizes = {size for size, _ in known}
        self._is_recorded, self._role, self._count = bool(recording), pair.role_of(side), len(own)
        # By name, the sizes of its tensors that a recorded model has with other values only.
        self._new = {n: x[0] for n, x in own.items() if x not in known and x[0] in known_sizes}
        sizes = Counter(size for size, _ in own.values())
        self.are_most = sum(self._new.values()) > sum(sizes.elements()) / 2
        # A port that joins or splits some tensors has a few new ones with no fault.
        if not (self.are_most or any(sizes == Counter(n for n, _ in x) for x in recorded)):
            self._new = {}

    def fault(self, layers: int = 0) -> Fault:
        """`layers` were seen to differ, which is all that an older recording can tell."""
        which = f"they differ in {layers} layers or more"
        if self._new:
            which = f"{len(self._new)} of its {self._count} tensors differ: {listed([*self._new])}"
        return Fault(
            "weights", f"the {self._role} has other weights than were recorded; {which}", _FIX
        )

    def as_one_among(self, found: Sequence[Located]) -> list[Located]:
        seen = [each for each in found if each.fault.cause in _IN_THE_WEIGHTS]
        # The weights of one layer are better told as a fault of that layer.
        is_one_layer = len(seen) == 1 and len(self._new) <= MOST_IN_ONE_LAYER
        are_out_of_sight = any(size > LARGEST_CONSTANT for size in self._new.values())
        if not self._is_recorded or is_one_layer or not (seen or are_out_of_sight):
            return list(found)
        in_code = [each for each in found if _lies_in_the_code(each) and each not in seen]
        return [Located(self.fault(len(seen)), position=0.0), *in_code]


def _lies_in_the_code(found: Located) -> bool:
    """Values that merely differ do not count, since the weights may have made them so."""
    return found.confirmed and (any(found.cures) or found.fault.cause in _WHATEVER_THE_WEIGHTS)
