"""Whether a port gives the losses that Keras adds by itself: penalties, and those of `add_loss`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from layerparity.checking import check
from layerparity.report import Report
from layerparity.translation import plans
from layerparity.translation.importers.outputs import as_containers
from parity_core.backends.tensorflow_keras import FRAMEWORK
from parity_core.space import Space

# Sizes have been searched on the outputs. A loss is seen at a usual one and at the smallest.
CASES = 2


def other_losses(model: Any, port: Any, space: Space, trains: bool, seed: int) -> Report | None:
    """None if their sums agree, in inference and with their gradients in training."""
    convention = space.conventions()[0]
    cases = plans.in_training(space, [], seed, is_lean=False)[:CASES]

    # The outputs come too, since a sum of penalties alone is a constant, and that proves nothing.
    def original(*given: Any) -> Any:
        args, kwargs = convention.split(given)
        output = FRAMEWORK.call(model, args, kwargs, None)
        return {"output": as_containers(output), "losses": sum(model.losses)}

    def ported(*given: Any) -> Any:
        args, kwargs = convention.split(given)
        return {"output": port(*args, **kwargs), "losses": sum(port.losses())}

    sides: list[Callable[..., Any]] = [original, ported]
    samples = [tuple(space.arrays(case)) for case in cases]
    for training in (False, True)[: 1 + trains]:
        report = check(
            *sides, samples=samples, exact_inputs=True, training=training, gradients=training
        )
        if not report.ok:
            return replace(report, notes=["The outputs agree, but the sums of the losses do not."])
    return None
