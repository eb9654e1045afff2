"""Tensors and numbers as Keras spells them."""

from typing import Any

from layerparity.translation.writers import operands
from layerparity.translation.writers.operands import NoRule, Number, one_or_several


def keras_type(dtype: str) -> str:
    if dtype not in ("bool", "float32", "float64") and "int" not in dtype:
        raise NoRule(f"in {dtype}")
    return Tensor.type_for(dtype)


class Tensor(operands.Tensor):
    @staticmethod
    def type_for(dtype: str) -> str:
        """All integers are int32, which LiteRT and TensorFlow's sizes want."""
        return "int32" if "int" in dtype else dtype

    def _shape(self) -> str:
        return f"ops.shape({self})"

    def _cast(self, dtype: str) -> str:
        return f"ops.cast({self}, {dtype!r})"

    def _moved(self, order: tuple[int, ...], new_axes: list[int]) -> str:
        code = self.code
        if order != tuple(sorted(order)):
            code = f"ops.transpose({code}, {order})" if len(order) > 2 else f"ops.transpose({code})"
        return f"ops.expand_dims({code}, {one_or_several(new_axes)})" if new_axes else code


def typed(operand: Any, dtype: str) -> str:
    """The code of a tensor or a number, ready to meet a tensor of that type."""
    if isinstance(operand, Tensor):
        return operand.as_type(dtype).code
    if not isinstance(operand, Number):
        return repr(bool(operand) if dtype == "bool" else int(operand))
    if dtype == "bool" and not operand.is_free:
        return repr(bool(operand))
    own = "int32" if isinstance(operand, int) else "float32"
    return f"ops.cast({operand}, {dtype!r})" if operand.is_free and dtype != own else operand.code
