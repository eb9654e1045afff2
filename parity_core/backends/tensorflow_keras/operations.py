"""Each eager TensorFlow op, as an operation.

Every generated op wrapper tries a fast path in C, and falls back to `execute.execute` with its
inputs converted and its attributes listed. Refusing the first sends them all through the second.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import context, core, execute
from tensorflow.python.framework import op_def_registry, ops
from tensorflow.python.ops import gen_nn_ops, nn_ops

from parity_core.backends.interception import Interception
from parity_core.operations import (
    WHOLE_RUN,
    Converter,
    Effect,
    LayerCall,
    Operation,
    Signature,
    Tensors,
    effect_of,
)
from parity_core.undoing import replaced

# These are known to check their operands, as the moves do.
_CHECKED = frozenset(
    """Add AddV2 AddN Sub Mul RealDiv DivNoNan FloorDiv FloorMod Pow Maximum Minimum
    SquaredDifference Neg Abs Square Sqrt Rsqrt Exp Log Log1p Erf Erfc Sin Cos Tanh Sigmoid
    Softplus Relu Relu6 Elu Selu LeakyRelu Softmax LogSoftmax Less LessEqual Greater
    GreaterEqual Equal NotEqual LogicalNot LogicalAnd LogicalOr Select SelectV2 ZerosLike
    OnesLike ClipByValue Sum Mean Max Min Cumsum ArgMax BiasAdd MatMul BatchMatMulV2
    BatchMatMulV3 Einsum Conv2D DepthwiseConv2dNative MaxPool AvgPool MatrixBandPart""".split()
)
# These only ask about a tensor.
QUERIES = frozenset(("Shape", "ShapeN", "Size", "Rank", "Assert", "BroadcastArgs"))
NOT_NUMBERS = (tf.resource, tf.variant, tf.string)
_WIDER = {
    tf.float16: tf.float64,
    tf.bfloat16: tf.float64,
    tf.float32: tf.float64,
    tf.complex64: tf.complex128,
}
# The attribute in which a rounded result carries (scope, its float64 value).
_DIGITS = "_parity_digits"
# A gradient of this many values is rounded at once, or a model's would take three times the memory.
# No kink is decided in a backward pass, so that costs only a last bit.
_HUGE = 500_000
# A sum of so few terms rounds little more than its result does.
_FEW_TERMS = 4
_run_op = execute.execute


def storage_of(tensor: Any) -> Any:
    """The tf.Variable behind a Keras 3 variable. Anything else is its own."""
    return tensor if isinstance(tensor, tf.Tensor | tf.Variable) else tensor._value


@contextmanager
def watching(
    interception: Interception, converter: Converter, variables: Sequence[Any]
) -> Iterator[None]:
    dispatcher = _Dispatcher(interception, converter, variables)
    with (
        replaced(pywrap_tfe, "TFE_Py_FastPathExecute", partial(_refusing, interception)),
        replaced(execute, "execute", lambda original: dispatcher.slow_path),
        replaced(nn_ops, "_dropout", partial(_holding_dropout, interception)),
    ):
        yield


def groups_convolved_apart() -> AbstractContextManager[None]:
    """On a CPU, TensorFlow has no gradient for a grouped convolution that XLA has not compiled."""

    def conv(
        original: Any, input: Any, filter: Any, strides: Any, padding: Any, **settings: Any
    ) -> Any:
        is_plain = tf.executing_eagerly() and settings.get("data_format", "NHWC") == "NHWC"
        groups = input.shape[-1] // filter.shape[-2] if is_plain else 1
        if groups <= 1:
            return original(input, filter, strides, padding, **settings)
        is_even = strides[1] == strides[2] and max(settings.get("dilations") or [1]) == 1
        if groups == input.shape[-1] and is_even and padding != "EXPLICIT":  # This is much faster.
            kernel = tf.reshape(filter, [*filter.shape[:2], groups, -1])
            return tf.nn.depthwise_conv2d(input, kernel, strides, padding)
        parts = zip(tf.split(input, groups, -1), tf.split(filter, groups, -1), strict=True)
        return tf.concat([original(*each, strides, padding, **settings) for each in parts], -1)

    return replaced(gen_nn_ops, "conv2d", lambda original: partial(conv, original))


class _Dispatcher:
    def __init__(
        self, interception: Interception, converter: Converter, variables: Sequence[Any]
    ) -> None:
        self._interception, self._converter = interception, converter
        self._by_handle = {id(storage_of(variable).handle): variable for variable in variables}

    def slow_path(
        self,
        op_name: bytes,
        num_outputs: int,
        inputs: Any,
        attrs: Any,
        ctx: Any,
        name: Any = None,
    ) -> Any:
        """It stands in for `execute.execute`."""
        kind = op_name.decode() if isinstance(op_name, bytes) else op_name
        if (
            not self._interception.is_on
            or kind in QUERIES
            or not all(isinstance(t, ops.EagerTensor) for t in inputs)
        ):
            return _run_op(op_name, num_outputs, inputs, attrs, ctx, name)
        attributes = dict(zip(attrs[::2], attrs[1::2], strict=True)) if attrs else {}
        if kind == "ReadVariableOp":
            return self._read(inputs[0], attributes["dtype"])
        if kind == "ResourceGather":
            return self._read_and_gather(inputs[0], inputs[1], attributes)
        if not _is_about_numbers(kind, inputs):
            return _run_op(op_name, num_outputs, inputs, attrs, ctx, name)
        results = list(self._dispatch(kind, num_outputs, list(inputs), attributes))
        if _draws_floats(kind, results):
            held = self._interception.held_draw(tuple(results[0].shape))
            if held is not None:
                return [_constant_like(results[0], held, results[0].shape)]
        return results

    def _read(self, handle: Any, dtype: Any) -> Tensors:
        variable = self._by_handle.get(id(handle), handle)
        return self._dispatch("ReadVariableOp", 1, [handle], {"dtype": dtype}, variable)

    def _read_and_gather(self, handle: Any, ids: Any, attributes: dict[str, Any]) -> Tensors:
        """As two operations, so that the table is a value like any other weight."""
        axis, dtype = attributes["batch_dims"], attributes["dtype"]
        types = {"Tparams": dtype, "Tindices": attributes["Tindices"], "Taxis": tf.int32}
        operands = [*self._read(handle, dtype), ids, tf.constant(axis)]
        return self._dispatch("GatherV2", 1, operands, {"batch_dims": axis, **types})

    def _dispatch(
        self, name: str, count: int, inputs: Tensors, attributes: dict[str, Any], reads: Any = None
    ) -> Tensors:
        op = _Op(name, count, inputs, attributes, self._interception.is_backward)
        effect = effect_of(name)
        operation = Operation(
            name,
            effect,
            inputs,
            self._converter,
            op.run,
            op.upcast,
            op.signature,
            self._interception.call,
            reads,
            checks_operands=name in _CHECKED or (effect is Effect.MOVES and "Batch" not in name),
        )
        return self._interception.dispatch(operation, op.raised)


def _is_about_numbers(name: str, inputs: Tensors) -> bool:
    if _definition(name) is None or _makes_no_numbers(name):
        return False
    return all(tensor.dtype not in NOT_NUMBERS for tensor in inputs)


def _draws_floats(name: str, results: Tensors) -> bool:
    # A binomial draw has a float's type, but holds counts.
    if effect_of(name) is not Effect.DRAWS or name == "StatelessRandomBinomial":
        return False
    return bool(results[0].dtype.is_floating)


def _refusing(interception: Interception, original: Callable[..., Any]) -> Callable[..., Any]:
    def fast_path(*args: Any) -> Any:
        if interception.is_on:
            raise core._FallbackException
        return original(*args)

    return fast_path


def _holding_dropout(
    interception: Interception, original: Callable[..., Any]
) -> Callable[..., Any]:
    def dropout(x: Any, rate: Any, noise_shape: Any, *args: Any, **kwargs: Any) -> Any:
        if not (interception.is_on and tf.executing_eagerly() and float(rate)):
            return original(x, rate, noise_shape, *args, **kwargs)
        x = tf.convert_to_tensor(x)
        shape = x.shape if noise_shape is None else noise_shape
        sizes = zip(list(shape)[::-1], x.shape[::-1], strict=False)
        of_mask = tuple(int(own if size is None else size) for size, own in sizes)[::-1]
        held = interception.dropout(float(rate), math.prod(x.shape), of_mask, x.numpy)
        if held is None:
            return original(x, rate, noise_shape, *args, **kwargs)
        y = x * held.negative + tf.nn.relu(x) * (held.positive - held.negative)
        return y if held.mask is None else y * _constant_like(y, held.mask, of_mask)

    return dropout


def _constant_like(tensor: Any, values: Any, shape: Any) -> Any:
    return tf.constant(np.broadcast_to(values, shape).astype(tensor.dtype.as_numpy_dtype))


@cache
def _definition(name: str) -> Any:
    """None for the call of a graph function."""
    return op_def_registry.get(name)


@cache
def _makes_no_numbers(name: str) -> bool:
    return any(
        tf.as_dtype(out.type) in NOT_NUMBERS for out in _definition(name).output_arg if out.type
    )


@cache
def _type_attributes(name: str) -> frozenset[str]:
    return frozenset(each.name for each in _definition(name).attr if each.type == "type")


def run_op(
    name: str, count: int, inputs: Tensors, attributes: Mapping[str, Any], through: Any = None
) -> list[Any]:
    flat = tuple(item for pair in attributes.items() for item in pair)
    return (through or _run_op)(
        name.encode(), count, list(inputs), flat or None, context.context(), None
    ) or []


def _cast(tensor: Any, dtype: Any) -> Any:
    if tensor.dtype == dtype:
        return tensor
    types = {
        "SrcT": tensor.dtype.as_datatype_enum,
        "DstT": dtype.as_datatype_enum,
        "Truncate": False,
    }
    return run_op("Cast", 1, [tensor], types)[0]


def _with_its_digits(tensor: Any, scope: LayerCall | None) -> Any:
    """Its float64 value, if it was computed in this scope."""
    computed_in, in_float64 = getattr(tensor, _DIGITS, (None, tensor))
    return in_float64 if scope is not None and computed_in is scope else tensor


class _Op:
    def __init__(
        self, name: str, count: int, inputs: Tensors, attributes: dict[str, Any], is_backward: bool
    ) -> None:
        self.name, self.count, self.attributes = name, count, attributes
        self.is_backward = is_backward
        self.dtypes = [tensor.dtype for tensor in inputs]
        self.raised: list[Exception] = []

    def run(self, operands: Tensors, changes: Mapping[str, Any]) -> Tensors:
        encoded = {n: v.encode() if isinstance(v, str) else v for n, v in changes.items()}
        try:
            return run_op(self.name, self.count, operands, self.attributes | encoded)
        except Exception as error:
            self.raised.append(error)
            raise

    def upcast(self, operands: Tensors, scope: LayerCall | None) -> Tensors:
        """The model keeps its own types, or Keras would cast them back. The float64 value of a
        result travels beside it."""
        is_replay = [tensor.dtype for tensor in operands] != self.dtypes
        given = [_with_its_digits(tensor, scope) for tensor in operands]
        types = {
            n: tf.as_dtype(v)
            for n, v in self.attributes.items()
            if n in _type_attributes(self.name)
        }
        has_digits = is_replay or any(a is not b for a, b in zip(given, operands, strict=True))
        is_half = any(dtype in (tf.float16, tf.bfloat16) for dtype in types.values())
        is_plain = effect_of(self.name) in (Effect.MOVES, Effect.DRAWS) and not has_digits
        if (
            is_plain
            or (any(map(self._is_huge, operands)) and self._hardly_rounds(operands))
            or (is_half and scope is not WHOLE_RUN)
            or _WIDER.keys().isdisjoint(types.values())
        ):
            return self.run(list(map(_cast, operands, self.dtypes)), {})
        wider = {
            name: _WIDER[dtype].as_datatype_enum for name, dtype in types.items() if dtype in _WIDER
        }
        try:
            wide = [_cast(tensor, _WIDER.get(tensor.dtype, tensor.dtype)) for tensor in given]
            results = run_op(self.name, self.count, wide, self.attributes | wider)
        except tf.errors.OpError:  # It has no float64 kernel.
            return self.run(list(map(_cast, operands, self.dtypes)), {})
        return results if is_replay else self._rounded(results, types, scope)

    def _rounded(self, results: Tensors, types: dict[str, Any], scope: LayerCall | None) -> Tensors:
        """In the `types` that the model expects."""
        outputs, rounded = _definition(self.name).output_arg, []
        for index, result in enumerate(results):
            output = outputs[min(index, len(outputs) - 1)]
            rounded.append(_cast(result, types.get(output.type_attr, result.dtype)))
            if rounded[-1] is not result and not self._is_huge(result):
                setattr(rounded[-1], _DIGITS, (scope, result))
        return rounded

    def _is_huge(self, tensor: Any) -> bool:
        return self.is_backward and math.prod(tensor.shape) >= _HUGE

    def _hardly_rounds(self, operands: Tensors) -> bool:
        """It moves values, or adds up a few, as the gradients that a batch's items give."""
        if self.name == "Sum":
            axes = np.ravel(operands[1].numpy())
            return math.prod(operands[0].shape[int(axis)] for axis in axes) <= _FEW_TERMS
        is_short_sum = self.name == "AddN" and len(operands) <= _FEW_TERMS
        return is_short_sum or effect_of(self.name) is Effect.MOVES

    def signature(self) -> Signature:
        definition = _definition(self.name)
        names = [
            each.name
            for each in definition.input_arg
            for _ in range(self.attributes.get(each.number_attr, 1))
        ]
        hidden = {
            *_type_attributes(self.name),
            *(each.number_attr for each in definition.input_arg),
        }
        arguments = {
            name: value.decode() if isinstance(value, bytes) else value
            for name, value in self.attributes.items()
            if name not in hidden
        }
        return Signature((names + names[-1:] * len(self.dtypes))[: len(self.dtypes)], arguments)
