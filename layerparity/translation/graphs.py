"""A port under tf.function, with each size unknown that its inputs leave free."""

from collections.abc import Sequence
from typing import Any

from parity_core.arrays import Arrays
from parity_core.space import Space


def graph_of(port: Any, space: Space, examples: Sequence[Arrays]) -> Any:
    """A function of the inputs by position, which takes the `examples` too. It raises whatever
    tracing the port raises."""
    import tensorflow as tf  # Only now, so that importing this loads no framework.

    signature = []
    for index in range(len(space.inputs)):
        first, *_ = arrays = [example[index] for example in examples]
        ranges = [space.axes.ends[name] for name in space.axes_of(index)]
        free = {axis for axis, (low, high) in enumerate(ranges) if low < high}
        shape = [
            None if axis in free or any(x.shape[axis] != size for x in arrays) else size
            for axis, size in enumerate(first.shape)
        ]
        signature.append(tf.TensorSpec(shape, first.dtype))
    function = tf.function(by_position(port, space), autograph=False)
    return function.get_concrete_function(*signature)


def by_position(model: Any, space: Space) -> Any:
    convention = space.conventions()[0]

    def called(*given: Any) -> Any:
        args, kwargs = convention.split(given)
        return model(*args, **kwargs)

    return called
