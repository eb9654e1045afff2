"""A function on arrays that must run just as it is, as a compiled one must."""

from collections.abc import Callable
from typing import Any

import numpy as np

from parity_core import nesting
from parity_core.arrays import Array, Arrays
from parity_core.backends.loaded import to_numpy
from parity_core.errors import Unsupported, model_error
from parity_core.rounding import PRECISIONS
from parity_core.side import PLAIN, Convention, Mode, Side


class OpaqueSide(Side):
    def __init__(self, function: Callable[..., Any], dtype: str = "float32") -> None:
        super().__init__(Convention())
        self._function, self.dtype, self.precision = function, np.dtype(dtype), PRECISIONS[dtype]

    def run_raw(self, arrays: Arrays, mode: Mode = PLAIN) -> dict[nesting.Path, Array]:
        if mode.rounding:
            raise Unsupported("it shows nothing of its inside")
        try:
            outputs = self._function(*arrays)
        except Exception as error:  # Each runtime has its own kinds.
            raise model_error(error) from error
        return {path: to_numpy(y) for path, y in nesting.leaves(outputs)}

    def usage(self) -> str:
        return "function(...)"
