"""A TensorFlow graph that tells of each node as it is made, and single nodes run on values."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, Protocol

import tensorflow as tf
from tensorflow.python.autograph.core import ag_ctx
from tensorflow.python.eager import context
from tensorflow.python.eager.def_function import Function
from tensorflow.python.framework import func_graph, ops
from tensorflow.python.ops import cond_v2, nn_ops, while_v2

from parity_core.backends.tensorflow_keras.operations import run_op
from parity_core.undoing import replaced

SymbolicTensor = ops.SymbolicTensor
eagerly = context.eager_mode


class Watcher(Protocol):
    @property
    def is_on(self) -> bool: ...

    def node(self, node: Any) -> None: ...

    def captured(self, given: Any, symbolic: Any) -> None:
        """An eager tensor has entered the graph. It may be a variable's handle."""


class WatchedGraph(func_graph.FuncGraph):
    """It is never run as a whole."""

    def __init__(self, watcher: Watcher) -> None:
        super().__init__("watched")
        self.watcher = watcher
        # By the id of its handle: each variable that has been used.
        self.used_variables: dict[int, Any] = {}

    @property
    def is_current(self) -> bool:
        """Keras steps out of a graph at times, as when it builds a layer."""
        return not tf.executing_eagerly() and ops.get_default_graph() is self

    def watch_variable(self, variable: Any) -> None:
        self.used_variables[id(variable.handle)] = variable

    def capture(self, tensor: Any, name: Any = None, shape: Any = None) -> Any:
        symbolic = super().capture(tensor, name, shape)
        if isinstance(tensor, ops.EagerTensor):
            self.watcher.captured(tensor, symbolic)
        return symbolic

    def _create_op_internal(self, *args: Any, **kwargs: Any) -> Any:
        node = super()._create_op_internal(*args, **kwargs)
        self.watcher.node(node)
        return node


def attributes_of(node: Any) -> dict[str, Any]:
    """As `run_node` takes them, and with text as text."""
    found = {}
    for name in (each for each in node.node_def.attr if not each.startswith("_")):
        value = node.get_attr(name)
        found[name] = value.decode() if isinstance(value, bytes) else value
    return found


def run_node(node: Any, operands: Sequence[Any], attributes: dict[str, Any]) -> list[Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(plain, value))
        if type(value).__name__ == "TensorShapeProto":
            return None if value.unknown_rank else tf.TensorShape(value).as_list()
        return value.as_datatype_enum if isinstance(value, tf.DType) else value

    with eagerly():
        given = {name: plain(value) for name, value in attributes.items()}
        return run_op(node.type, len(node.outputs), list(operands), given)


@contextmanager
def control_flow_in_python(decide: Callable[[Any], bool]) -> Iterator[None]:
    """As in an eager run, Python takes each branch and loop, and `tf.function` compiles nothing.
    `decide` gives the truth of a condition."""

    def cond(condition: Any, then: Any, otherwise: Any, name: Any = None) -> Any:
        if name == "AssertGuard":
            return condition
        return then() if decide(tf.convert_to_tensor(condition)) else otherwise()

    def while_loop(goes_on: Any, body: Any, states: Any, **settings: Any) -> Any:
        most, rounds = settings.get("maximum_iterations"), 0
        while (most is None or decide(tf.less(rounds, most))) and decide(goes_on(*states)):
            new, rounds = body(*states), rounds + 1
            states = new if isinstance(new, list | tuple) else [new]
        return states

    def uncompiled(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return function.python_function(*args, **kwargs)

    with ExitStack() as undo:
        undo.enter_context(ag_ctx.ControlStatusCtx(ag_ctx.Status.DISABLED))
        undo.enter_context(replaced(Function, "__call__", lambda original: uncompiled))
        undo.enter_context(in_a_graph_replaced(cond_v2.cond_v2, lambda original: cond))
        undo.enter_context(in_a_graph_replaced(while_v2.while_loop, lambda original: while_loop))
        yield


@contextmanager
def in_a_graph_replaced(function: Any, wrap: Callable[[Any], Any]) -> Iterator[None]:
    """Under each name that a module has for it, and only while a graph is being watched."""

    def elsewhere() -> bool:
        graph = ops.get_default_graph()
        return not (isinstance(graph, WatchedGraph) and graph.watcher.is_on)

    with ExitStack() as undo:
        for module, name in _names_of(function, len(sys.modules)):
            undo.enter_context(replaced(module, name, wrap, unless=elsewhere))
        yield


@cache
def _names_of(function: Any, count_of_modules: int) -> list[tuple[Any, str]]:
    modules = {id(each): each for each in list(sys.modules.values()) if hasattr(each, "__dict__")}
    return [
        (module, name)
        for module in modules.values()
        for name, value in list(vars(module).items())
        if value is function
    ]


def dropout_function() -> Any:
    """The one that every dropout of TensorFlow and Keras ends in."""
    return nn_ops._dropout


def function_of_keras_3(group: str, name: str) -> Any:
    """What `keras.ops` calls, and Keras's own layers too."""
    backend = sys.modules["keras.src.backend"]
    return getattr(getattr(getattr(backend, "ops", backend), group), name)


def recurrent_loops() -> list[Any]:
    """The function of each Keras that steps a cell through time."""
    names = ("keras.src.backend.tensorflow.rnn", "tf_keras.src.backend")
    return [sys.modules[name].rnn for name in names if name in sys.modules]


def forget_losses(model: Any) -> None:
    """Those of the last call, which may be tensors of a graph."""
    model._clear_losses()
