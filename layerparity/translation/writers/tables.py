"""A model's constant tables: the small ones stand in its source, and the others in a file."""

import numpy as np

from layerparity.translation.passes.names import identifier, unused
from parity_core.arrays import Array, same_bits

# Up to this many values of a table stand in the source.
LARGEST_WRITTEN_TABLE = 8


class Tables(dict[str, Array]):
    """Those for the file, by their names in it."""

    def name_for(self, wanted: str, array: Array) -> str:
        """Equal tables are stored once."""
        known = (name for name, each in self.items() if same_bits(each, array))
        name = next(known, None) or unused(identifier(wanted, ["file"]), self)
        self[name] = array
        return name


def shortest(number: np.generic) -> float:
    """The fewest digits that give this very number in its own type."""
    return float(str(number)) if isinstance(number, np.floating) else int(number.item())
