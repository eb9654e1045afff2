"""What eager code does and a graph forbids: `range(size)`, `int(size)` and new variables."""

import builtins
import math
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any

import tensorflow as tf

from layerparity.translation.importers import frames
from layerparity.translation.importers.files import File, files_of, users_functions
from layerparity.translation.importers.keras.calls import Call
from layerparity.translation.importers.keras.tensors import Traced, computed, is_a_size, positions
from layerparity.translation.importers.keras.tracing import Tracer
from layerparity.translation.importers.operators import OF_MATH
from layerparity.translation.ir.program import Value
from parity_core.source_lines import is_users
from parity_core.undoing import attribute_set
from parity_core.vocabulary import Op


@contextmanager
def eager_habits_allowed(layers: Collection[Any], tracer: Tracer) -> Iterator[None]:
    with ExitStack() as undo:
        for names in files_of(users_functions(layers)).values():
            # These give what the originals do, so other threads may meet them.
            stand_ins = {name: each for name, each in _STAND_INS.items() if name not in names}
            if names.get("math") is math:
                stand_ins["math"] = _MATH
            for name, stand_in in stand_ins.items():
                undo.enter_context(attribute_set(File(names), name, stand_in))
        undo.enter_context(tf.variable_creator_scope(partial(_variable, tracer)))
        yield


def _following(function: Any, *args: Any, **kwargs: Any) -> Any:
    are_numbers = all(is_a_size(each) or isinstance(each, int | float) for each in args)
    if kwargs or not (are_numbers and any(map(is_a_size, args))):
        return function(*(x.escaped() if isinstance(x, Traced) else x for x in args), **kwargs)
    if function is float:
        return computed("*", args[0], 1.0) if not args[0].is_a_python_number else args[0]
    if function is int and args[0].dtype.is_integer:
        return computed("+", args[0], 0)
    return computed(function.__name__, *args)


class _LikeItsBase(type):
    """So that a stand-in for `int` still serves in `isinstance`."""

    def __instancecheck__(cls, instance: Any) -> bool:
        if getattr(instance, "is_a_python_number", False):
            instance = instance.value.number
        return isinstance(instance, cls.__bases__[0])

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return _following(cls.__bases__[0], *args, **kwargs)


class _LikeRange(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, range)

    def __call__(cls, *args: Any) -> Any:
        given = [
            int(x.escaped()) if isinstance(x, Traced) and not is_a_size(x) else x for x in args
        ]
        return positions(*([0, *given, 1] if len(given) == 1 else [*given, 1][:3]))


_STAND_INS = {
    **{kind.__name__: _LikeItsBase(kind.__name__, (kind,), {}) for kind in (int, float)},
    **{name: partial(_following, getattr(builtins, name)) for name in ("min", "max")},
    "len": lambda sized: sized.size_along(0) if isinstance(sized, Traced) else len(sized),
    "range": _LikeRange("range", (), {}),
}
_MATH = SimpleNamespace(
    **vars(math) | {name: partial(_following, getattr(math, name)) for name in OF_MATH}
)


def _variable(tracer: Tracer, create: Any, **settings: Any) -> Any:
    innermost = frames.running_frames(tracer.steps.entry)[:1]
    is_the_users = innermost and is_users(innermost[0].f_code)
    if tracer.is_on and is_the_users and isinstance(settings["initial_value"], Traced):
        return _Scratch(tracer, settings["initial_value"])
    return create(**settings)


class _Scratch:
    """A variable that a call makes only so that it can write into a tensor."""

    def __init__(self, tracer: Tracer, value: Any) -> None:
        self._tracer = tracer
        self.assign(value)

    def assign(self, value: Any) -> "_Scratch":
        value = tf.convert_to_tensor(value)
        has_gradient = isinstance(value.meaning, Value) and value.meaning.has_gradient
        self._value = tf.stop_gradient(value) if has_gradient else value
        return self

    def __getattr__(self, name: str) -> Any:
        return getattr(self._value, name)

    def __tf_tensor__(self, dtype: Any = None, name: Any = None) -> Any:
        return tf.convert_to_tensor(self._value, dtype)

    def __getitem__(self, index: Any) -> Any:
        part = self._value[index]
        part.assign = partial(self._write, part)
        return part

    def _write(self, part: Any, value: Any) -> "_Scratch":
        def read(call: Call, x: Any, new: Any) -> Value:
            indices = part.meaning.step.arguments["indices"]
            return call.gives(Op.ASSIGN, x=call.tensor(x), indices=indices, value=call.operand(new))

        def written(x: Any, new: Any) -> Any:
            """For the example, only its sizes matter."""
            return tf.identity(x)

        given = self._value, tf.convert_to_tensor(value, self._value.dtype)
        return self.assign(self._tracer.whole(written, read, given, {}))
