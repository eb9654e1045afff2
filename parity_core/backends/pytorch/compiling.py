"""torch.compile, for one model after another."""

from collections.abc import Callable
from typing import Any

import torch
from torch._inductor.cpp_builder import get_cpp_compiler
from torch._inductor.exc import InvalidCxxCompiler


def require_compiler() -> None:
    try:
        get_cpp_compiler()
    except InvalidCxxCompiler:
        raise ValueError("torch.compile needs a C++ compiler; install g++, or set CXX") from None


def compiled(module: Any) -> Callable[..., Any]:
    """As a function on arrays."""
    # Modules of one class share a forward, and torch compiles a function only a few times.
    torch.compiler.reset()
    function = torch.compile(module, fullgraph=True, dynamic=True)

    # Each mix of sizes that are 1 is a compilation of its own.
    @torch._dynamo.config.patch(recompile_limit=64)
    def run(*arrays: Any) -> Any:
        with torch.no_grad():
            return function(*map(torch.tensor, arrays))

    return run
