"""A model that has other weights than a recording was made with, as after it is trained further.

Each layer would count as a fault of its own, and a recording holds too few weights to see past
them. So they are told as one fault, by the checksums that the recording has of its weights. A fault
in the code that an experiment has confirmed stays beside that one.
"""

from collections import Counter
from collections.abc import Sequence

from layerparity.diagnosis.findings import Located
from layerparity.results import Fault
from layerparity.views.text import listed
from parity_core.backends.recorded import RecordedSide
from parity_core.layers.checksums import Checksum, checksums_of
from parity_core.pair import Pair

# A batch norm has a scale, an offset and two statistics.
MOST_IN_ONE_LAYER = 4
_FIX = (
    "if the change is meant, renew the recording with layerparity refresh for a translation, or "
    "else with layerparity record; if not, load the weights that were recorded"
)


def with_other_weights_as_one(pair: Pair, found: Sequence[Located]) -> list[Located]:
    recording = next((side for side in pair.sides if isinstance(side, RecordedSide)), None)
    if recording is None:
        return list(found)
    other = pair.port if recording is pair.reference else pair.reference
    in_weights = [each for each in found if each.fault.cause in ("weights", "norm-statistics")]
    in_code = [each for each in found if each.confirmed and each not in in_weights]
    own = checksums_of(other.weights())
    changed = _changed(own, recording.checksums)
    # The weights of one layer are better told as a fault of that layer.
    is_one_layer = len(in_weights) == 1 and len(changed) <= MOST_IN_ONE_LAYER
    if changed and not is_one_layer:
        which = f"{len(changed)} of its {len(own)} tensors differ: {listed(changed)}"
    elif len(in_weights) > 1:  # An older recording has no checksums.
        which = f"they differ in {len(in_weights)} layers or more"
    else:
        return list(found)
    evidence = (
        f"the {pair.role_of(other)} has other weights than were recorded; {which}. Its code can be "
        "judged only with the same weights"
    )
    return [Located(Fault("weights", evidence, _FIX), position=0.0), *in_code]


def _changed(own: dict[str, Checksum], recorded: Sequence[Sequence[Checksum]]) -> list[str]:
    """The names of its tensors that no recorded model has. A port may also join or split some, so
    unless it has just the same sizes as a recorded model, most of its values have to be new."""
    known = {checksum for model in recorded for checksum in model}
    new = [name for name, checksum in own.items() if checksum not in known]
    sizes = Counter(size for size, _ in own.values())
    if any(sizes == Counter(size for size, _ in model) for model in recorded):
        return new
    known_sizes = {size for size, _ in known}
    replaced = sum(own[name][0] for name in new if own[name][0] in known_sizes)
    return new if replaced > sum(size for size, _ in own.values()) / 2 else []
