"""GPUs may round float32 products to 10 bits, each framework in other places.

torch has two sets of switches for this. Reading an older one raises if a newer one contradicts it,
and a newer one that has been set no longer follows its parent. So only what is on is touched.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch

from parity_core.undoing import replaced, undone_by


@contextmanager
def without_tf32() -> Iterator[None]:
    backends: Any = torch.backends
    with ExitStack() as undo:

        def later(*call: Any) -> None:
            undo.enter_context(undone_by(*call))

        def switch_off(*settings: Any) -> None:
            for setting in settings:
                if setting.fp32_precision not in ("none", "ieee"):
                    later(setattr, setting, "fp32_precision", setting.fp32_precision)
                    setting.fp32_precision = "ieee"

        switch_off(backends, backends.cudnn)
        with suppress(RuntimeError):  # The user has set the newer switch, which comes next.
            if (older := torch.get_float32_matmul_precision()) != "highest":
                for setting in (backends.cuda.matmul, backends.mkldnn.matmul):
                    later(setattr, setting, "fp32_precision", setting.fp32_precision)
                later(torch.set_float32_matmul_precision, older)
                torch.set_float32_matmul_precision("highest")
        switch_off(backends.cuda.matmul, backends.mkldnn.matmul)
        if torch.cuda.is_initialized():  # cuDNN's are on by default, and follow their parent.
            with suppress(RuntimeError):
                if backends.cudnn.allow_tf32:
                    undo.enter_context(_older_cudnn_switch_off_once_read())
            later(setattr, backends.cudnn, "fp32_precision", backends.cudnn.fp32_precision)
            backends.cudnn.fp32_precision = "ieee"
            switch_off(backends.cudnn.conv, backends.cudnn.rnn)
        yield


@contextmanager
def _older_cudnn_switch_off_once_read() -> Iterator[None]:
    """A model may read it, as `cudnn.flags()` does. Setting it sets the newer ones for good, so
    that waits until one does."""
    switch = vars(type(torch.backends.cudnn))["allow_tf32"]
    was_read = False

    def agreeing(read: Callable[[], bool]) -> Callable[[], bool]:
        def read_off() -> bool:
            nonlocal was_read
            if not was_read:
                was_read = True
                switch.setter(False)
            return read()

        return read_off

    with (
        undone_by(lambda: was_read and switch.setter(True)),
        replaced(switch, "getter", agreeing),
        replaced(torch._C, "_get_cudnn_allow_tf32", agreeing),
    ):
        yield
