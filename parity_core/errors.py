"""The ways in which a side gives no result."""

import re
import traceback

from parity_core.source_lines import is_users


class ModelError(Exception):
    """The user's model raised. Any other exception is a fault of ours, and is not caught."""

    # The last line of the user's own that led to it.
    line: str | None = None


class TooFewValues(ModelError):
    """A norm in training mode got one value. torch refuses it; Keras returns the offset."""


class Unsupported(Exception):
    """The side lacks a capability, or has no answer for these arrays."""


class NoSuchSignature(ValueError):
    """Its words follow a file's name."""


class WrongBackend(RuntimeError):
    """Keras is not running on TensorFlow."""


def summary_of(error: BaseException) -> str:
    """One line. Keras puts the real message in the middle of its own, in terminal bold."""
    text = re.sub(r"\x1b\[\d+m|Exception encountered when calling .*", "", str(error))
    text = re.split(r"\n(?:Call a|A)rguments received by", text)[0]
    return f"{type(error).__name__}: {' '.join(text.split())[:240]}"


def raise_any_interrupt(error: BaseException | None) -> None:
    """A library that catches everything turns Ctrl-C into an error of its own, which is no
    finding about the model."""
    while error is not None:
        if isinstance(error, KeyboardInterrupt):
            raise error from None
        error = error.__context__


def model_error(error: BaseException, kind: type[ModelError] = ModelError) -> ModelError:
    """`error` in one line, with the last line of the user's own that led to it."""
    raise_any_interrupt(error)
    frames = traceback.walk_tb(error.__traceback__)
    lines = [f"{f.f_code.co_filename}:{n}" for f, n in frames if is_users(f.f_code)]
    if not lines:
        return kind(summary_of(error))
    located = kind(f"{summary_of(error)} (at {lines[-1]})")
    located.line = lines[-1]
    return located
