"""Prove that a TensorFlow and a PyTorch model agree.

Each name is imported on first use. So this loads no framework, and `Input` works with NumPy alone.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from layerparity.checking import assert_parity, check, compare
    from layerparity.recording.file import record
    from layerparity.report import Report
    from layerparity.strategies import cases
    from layerparity.translation.guarding import assert_translation
    from layerparity.translation.ir.program import TranslationError
    from layerparity.translation.refreshing import refresh
    from layerparity.translation.translating import translate
    from layerparity.twins.building import load
    from layerparity.twins.run import check_twins
    from parity_core.inputs import Input, Lengths
    from parity_core.streams import Stream

__all__ = [
    "Input",
    "Lengths",
    "Report",
    "Stream",
    "TranslationError",
    "assert_parity",
    "assert_translation",
    "cases",
    "check",
    "check_twins",
    "compare",
    "load",
    "record",
    "refresh",
    "translate",
]
_HOMES = {
    **dict.fromkeys(("Input", "Lengths"), "parity_core.inputs"),
    **dict.fromkeys(("assert_parity", "check", "compare"), "layerparity.checking"),
    "Report": "layerparity.report",
    "Stream": "parity_core.streams",
    "TranslationError": "layerparity.translation.ir.program",
    "assert_translation": "layerparity.translation.guarding",
    "translate": "layerparity.translation.translating",
    "refresh": "layerparity.translation.refreshing",
    "cases": "layerparity.strategies",
    "check_twins": "layerparity.twins.run",
    "load": "layerparity.twins.building",
    "record": "layerparity.recording.file",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'layerparity' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
