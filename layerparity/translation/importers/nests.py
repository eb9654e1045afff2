"""How a model's arguments nest, for the port to take them in the same way."""

from collections.abc import Callable, Sequence
from itertools import chain, repeat
from typing import Any

from layerparity.translation.passes.names import unused
from parity_core.arguments import mapped


def nests_of(
    parameters: Sequence[str],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    place: Callable[..., int],
) -> dict[str, Any]:
    """For `Program.nests`. `place` gives an input's position among the program's own."""
    if not any(isinstance(each, list | tuple | dict) for each in (*args, *kwargs.values())):
        return {}
    found: dict[str, Any] = {}
    for name, argument in zip(chain(parameters, repeat("inputs")), args, strict=False):
        found[unused(name, [*found, *kwargs])] = argument
    return mapped(place, found | kwargs)
