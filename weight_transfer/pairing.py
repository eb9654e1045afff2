"""What a transfer did, as plain data."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass


@dataclass(frozen=True)
class Row:
    """A tensor and its counterpart, by their full names. One that has none is not copied."""

    source: str | None
    target: str | None
    rearrangement: str
    is_exact: bool = True


@dataclass(frozen=True)
class Pairing:
    rows: tuple[Row, ...]

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __str__(self) -> str:
        cells = [("tensor", "counterpart", "rearrangement")]
        for row in self.rows:
            source, target, how = (as_text(cell or "-") for cell in astuple(row)[:3])
            cells.append((source, target, how + " (not bit-exact)" * (not row.is_exact)))
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def as_text(name: str) -> str:
    """Names come from users' models, and must not steer the terminal."""
    return name if name.isprintable() else name.encode("unicode_escape").decode()
