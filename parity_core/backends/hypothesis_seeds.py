"""Making a Hypothesis seed repeat its run."""

from contextlib import AbstractContextManager

from hypothesis.internal.conjecture import providers

from parity_core.undoing import replaced


def without_local_constants() -> AbstractContextManager[None]:
    """Hypothesis also draws numbers that it finds in whatever local source happens to be imported,
    and caches them in the working folder."""
    return replaced(providers, "is_local_module_file", lambda original: lambda path: False)
