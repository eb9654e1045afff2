"""Identifiers. Whatever a model calls something, only letters, digits and _ reach the code."""

import keyword
import re
from collections.abc import Collection
from itertools import count


def identifier(name: str, reserved: Collection[str]) -> str:
    plain = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:60] or "x"
    plain = f"part_{plain}" if plain[0].isdigit() else plain
    return f"{plain}_" if keyword.iskeyword(plain) or plain in reserved else plain


def unused(name: str, taken: Collection[str], separator: str = "_") -> str:
    numbered = (f"{name.rstrip('_')}{separator}{number}" for number in count(2))
    return next(each for each in numbered if each not in taken) if name in taken else name
