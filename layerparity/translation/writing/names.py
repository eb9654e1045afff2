"""Identifiers. Whatever a model calls something, only letters, digits and _ reach the code."""

import keyword
import re
from collections.abc import Collection
from itertools import count

# What a translation's own code refers to.
RESERVED = frozenset(
    """keras layers ops np math Path self kwargs training load example l O I min max int float zip
    range super group require flatten tile triangle assigned windows attention_weights resized
    root weight_norm flat_places put scattered nearest binned_mean PaddedEmbedding
    ValueError""".split()
)


def identifier(name: str, reserved: Collection[str] = RESERVED) -> str:
    plain = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:60] or "x"
    plain = f"part_{plain}" if plain[0].isdigit() else plain
    return plain + "_" * (keyword.iskeyword(plain) or plain in reserved)


def unused(name: str, taken: Collection[str], separator: str = "_") -> str:
    numbered = (f"{name.rstrip('_')}{separator}{number}" for number in count(2))
    return next(each for each in numbered if each not in taken) if name in taken else name
