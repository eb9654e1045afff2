"""What Keras adds to a model's loss by itself."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial, reduce
from typing import Any

import numpy as np
import tensorflow as tf

from layerparity.translation.importers.keras.calls import Call, plain_number
from layerparity.translation.importers.keras.catalog import Catalog
from layerparity.translation.importers.keras.tracing import Tracer
from layerparity.translation.ir.program import Value
from parity_core.backends.tensorflow_keras import FRAMEWORK
from parity_core.backends.tensorflow_keras.libraries import libraries
from parity_core.undoing import replaced
from parity_core.vocabulary import Op


def added_loss(tracer: Tracer, catalog: Catalog) -> Value:
    """Their sum, after a traced call. A plain penalty on a stock layer's weight is not part of it,
    and is noted in that layer's description."""
    nothing = tf.constant(0.0)

    def noting(original: Callable[..., Any], regularizer: Any, x: Any) -> Any:
        stored = catalog.claim_on(x) if FRAMEWORK.is_variable(x) else None
        if stored is None or stored.layer is None or stored.role is None:
            return original(regularizer, x)
        l1, l2 = (plain_number(np.float32(getattr(regularizer, n, 0.0))) for n in ("l1", "l2"))
        stored.layer.penalties["bias" if stored.role == "recurrent_bias" else stored.role] = l1, l2
        return nothing

    with ExitStack() as undo:
        for library in libraries():
            for name in ("L1", "L2", "L1L2"):
                kind = getattr(library.regularizers, name)
                undo.enter_context(replaced(kind, "__call__", lambda own: partial(noting, own)))
        terms = [each for each in catalog.model.losses if each is not nothing]
    steps = tracer.steps
    if not terms:
        return steps.add(Op.FULL, Value("float32", ()), shape=[], value=0)
    total = reduce(tf.add, (tf.reduce_sum(tf.cast(each, tf.float32)) for each in terms))
    return Call(steps, [], tracer.table).tensor(total)
