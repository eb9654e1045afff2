"""Running at a known precision: true float32, or float64 to measure float32's noise."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any


@contextmanager
def without_tf32() -> Iterator[None]:
    """GPUs may round float32 products to 10 bits, each framework in other places."""
    with ExitStack() as undo:
        if torch := sys.modules.get("torch"):
            cudnn = torch.backends.cudnn
            settings = (torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn)
            for setting in settings:
                undo.callback(setattr, setting, "fp32_precision", setting.fp32_precision)
            # torch.export reads this older switch, which raises if the newer ones contradict it.
            undo.callback(setattr, cudnn, "allow_tf32", cudnn.conv.fp32_precision == "tf32")
            cudnn.allow_tf32 = False
            for setting in settings:
                setting.fp32_precision = "ieee"
        if tf := sys.modules.get("tensorflow"):
            config = tf.config.experimental
            enable = config.enable_tensor_float_32_execution
            undo.callback(enable, config.tensor_float_32_execution_enabled())
            enable(False)
        yield


@contextmanager
def torch_in_float64(tensors: Sequence[Any]) -> Iterator[None]:
    """Swap float64 copies in under the same tensors, which works where deepcopy does not."""
    with ExitStack() as undo:
        if torch := sys.modules.get("torch"):
            undo.callback(torch.set_default_dtype, torch.get_default_dtype())
            torch.set_default_dtype(torch.float64)
        for tensor in tensors:
            if tensor.is_floating_point():
                undo.callback(setattr, tensor, "data", tensor.data)
                tensor.data = tensor.data.double()
        yield
