"""Each cause is a function from a scene to a finding or None. To add one, list it here.

CONFIRMED causes run an experiment. They come before the LIKELY ones, which only fit the evidence.
"""

from collections.abc import Callable

from layerparity.diagnosis.causes.activation import activation
from layerparity.diagnosis.causes.flatten_order import flatten_order, flattened_in_own_code
from layerparity.diagnosis.causes.kernel_layout import kernel_layout
from layerparity.diagnosis.causes.norms import hand_written_norm, norm_epsilon, norm_statistics
from layerparity.diagnosis.causes.padding import padding
from layerparity.diagnosis.causes.shape import shape
from layerparity.diagnosis.causes.weights import unequal_weights, weights_that_heal
from layerparity.diagnosis.scene import Finding, Scene

Explanation = Callable[[Scene], Finding | None]

CONFIRMED: tuple[Explanation, ...] = (
    padding,
    norm_epsilon,
    norm_statistics,
    kernel_layout,
    flatten_order,
    flattened_in_own_code,
    weights_that_heal,
    hand_written_norm,
    activation,
)
LIKELY: tuple[Explanation, ...] = (unequal_weights, shape)
