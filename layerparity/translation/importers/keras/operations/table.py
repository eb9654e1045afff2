"""The table of readers."""

from collections.abc import Callable
from typing import Any, TypeVar

Reader = TypeVar("Reader", bound=Callable[..., Any])
# By the kind of node, as `tf.raw_ops` names it.
READERS: dict[str, Callable[..., Any]] = {}


def reads(*kinds: str) -> Callable[[Reader], Reader]:
    def add(reader: Reader) -> Reader:
        READERS.update(dict.fromkeys(kinds, reader))
        return reader

    return add
