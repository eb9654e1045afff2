"""Standing between a model and its layers. Keras has no hooks, so this wraps `__call__`."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from weight_transfer.running.frameworks import layer_classes

# (layer, proceed, args, kwargs) -> output, where proceed(*args, **kwargs) runs the layer.
Handler = Callable[[Any, Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]


@contextmanager
def intercept(handler: Handler) -> Iterator[None]:
    """Send this thread's layer calls, in every framework, through `handler`."""
    thread = threading.get_ident()

    def wrapping(original: Callable[..., Any]) -> Callable[..., Any]:
        def call(layer: Any, *args: Any, **kwargs: Any) -> Any:
            if threading.get_ident() != thread or _building_a_graph():
                return original(layer, *args, **kwargs)
            return handler(layer, partial(original, layer), args, kwargs)

        return call

    with ExitStack() as undo:
        for base in layer_classes().values():
            original = vars(base)["__call__"]
            undo.callback(setattr, base, "__call__", original)
            base.__call__ = wrapping(original)  # type: ignore[method-assign]
        yield


@contextmanager
def each_torch_function(handler: Callable[[Callable[..., Any], Any, Any], Any]) -> Iterator[None]:
    """Send each torch function call through `handler(function, args, kwargs)`."""
    if "torch" not in sys.modules:
        yield
        return
    from torch.overrides import TorchFunctionMode

    class Mode(TorchFunctionMode):
        def __torch_function__(
            self, function: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            return handler(function, args, kwargs or {})

    with Mode():
        yield


@contextmanager
def each_result(observe: Callable[[Any], None]) -> Iterator[None]:
    """Show `observe` the result of every torch function and eager TensorFlow op."""

    def in_torch(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        observe(result := function(*args, **kwargs))
        return result

    def in_tensorflow(
        op_type: str, inputs: Any, attrs: Any, outputs: Any, op_name: Any = None, graph: Any = None
    ) -> None:
        if graph is None and op_type != "ReadVariableOp":
            observe(outputs)

    with ExitStack() as undo:
        undo.enter_context(each_torch_function(in_torch))
        if "tensorflow" in sys.modules:
            # The hook behind tf.debugging.enable_check_numerics. It has no public name.
            from tensorflow.python.framework import op_callbacks

            op_callbacks.add_op_callback(in_tensorflow)
            undo.callback(op_callbacks.remove_op_callback, in_tensorflow)
        yield


@contextmanager
def layer_by_layer() -> Iterator[None]:
    """Switch off the fused and compiled paths that run a model without calling its layers."""
    with ExitStack() as undo:
        if torch := sys.modules.get("torch"):
            attention = torch.backends.mha
            undo.callback(attention.set_fastpath_enabled, attention.get_fastpath_enabled())
            attention.set_fastpath_enabled(False)
            if "torch._dynamo" in sys.modules:
                undo.enter_context(torch.compiler.set_stance("force_eager"))
        if tf := sys.modules.get("tensorflow"):
            undo.callback(tf.config.run_functions_eagerly, tf.config.functions_run_eagerly())
            tf.config.run_functions_eagerly(True)
        yield


def _building_a_graph() -> bool:
    return "tensorflow" in sys.modules and not sys.modules["tensorflow"].executing_eagerly()
