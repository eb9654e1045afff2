"""Each cause is a function from a scene to a finding or None. To add one, list it here.

Causes that an experiment confirms come before those that only fit the evidence.
"""

from collections.abc import Callable

from layerparity.diagnosis.causes.activation import activation
from layerparity.diagnosis.causes.flatten_order import flatten_order
from layerparity.diagnosis.causes.kernel_layout import kernel_layout
from layerparity.diagnosis.causes.norms import norm_epsilon, norm_statistics
from layerparity.diagnosis.causes.padding import padding
from layerparity.diagnosis.causes.shape import shape
from layerparity.diagnosis.causes.weights import unequal_weights, weights_that_heal
from layerparity.diagnosis.scene import Finding, Scene

CAUSES: tuple[Callable[[Scene], Finding | None], ...] = (
    padding,
    norm_epsilon,
    norm_statistics,
    flatten_order,
    kernel_layout,
    weights_that_heal,
    activation,
    unequal_weights,
    shape,
)
