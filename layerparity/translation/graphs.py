"""A port under tf.function, with each size unknown that its inputs leave free."""

from collections.abc import Sequence
from typing import Any

from parity_core.arrays import Arrays
from parity_core.inputs import Input, Lengths
from parity_core.space import Space


def graph_of(port: Any, space: Space, examples: Sequence[Arrays]) -> Any:
    """A function of the inputs by position, which takes the `examples` too. It raises whatever
    tracing the port raises."""
    import tensorflow as tf  # Only now, so that importing this loads no framework.

    signature = []
    for index, item in enumerate(space.inputs):
        first, *_ = arrays = [example[index] for example in examples]
        shape = [
            None if is_free or any(x.shape[axis] != size for x in arrays) else size
            for axis, (size, is_free) in enumerate(
                zip(first.shape, _free_axes(item, space, first.ndim), strict=True)
            )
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


def _free_axes(item: Any, space: Space, rank: int) -> list[bool]:
    if not isinstance(item, Input | Lengths):
        return [False] * rank
    names = list(item.axes) if isinstance(item, Input) else [item.batch, item.time][:rank]
    return [space.ranges[name][0] < space.ranges[name][1] for name in names]
