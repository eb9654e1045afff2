"""Tensors as PyTorch spells them."""

from typing import Any

from layerparity.translation.writers import operands
from layerparity.translation.writers.operands import NoRule, Number

# Each type that a port may hold, with the method that converts to it.
_METHODS = {
    "bool": "bool()",
    "uint8": "to(torch.uint8)",
    "int8": "to(torch.int8)",
    "int16": "to(torch.int16)",
    "int64": "long()",
    "float32": "float()",
    "float64": "double()",
}


def torch_type(dtype: str) -> str:
    if Tensor.type_for(dtype) not in _METHODS:
        raise NoRule(f"in {dtype}")
    return Tensor.type_for(dtype)


class Tensor(operands.Tensor):
    @staticmethod
    def type_for(dtype: str) -> str:
        """torch wants int64 for positions, where TensorFlow has int32."""
        return "int64" if dtype == "int32" else dtype

    def _shape(self) -> str:
        return f"({self}).shape"

    def _cast(self, dtype: str) -> str:
        return f"({self}).{_METHODS[dtype]}"

    def _moved(self, order: tuple[int, ...], new_axes: list[int]) -> str:
        code, moved = self.code, [place for place, axis in enumerate(order) if axis != place]
        if len(moved) == 2:
            code = f"({code}).T" if len(order) == 2 else f"({code}).transpose{tuple(moved)}"
        elif moved:
            code = f"({code}).permute{order}"
        if len(new_axes) == 1:
            return f"({code}).unsqueeze({-1 if new_axes[0] == len(order) > 0 else new_axes[0]})"
        if new_axes:
            parts = ("None" if axis in new_axes else ":" for axis in range(max(new_axes) + 1))
            return f"({code})[{', '.join(parts)}]"
        return code


def typed(operand: Any, dtype: str) -> str:
    """The code of a tensor or a number, ready to meet a tensor of that type."""
    if isinstance(operand, Tensor):
        return operand.as_type(dtype).code
    return operand.code if isinstance(operand, Number) else repr(operand)
