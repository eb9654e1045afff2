"""Prove that a TensorFlow and a PyTorch model agree. Importing it loads no framework."""

from layerparity.checking import assert_parity, check, compare
from layerparity.report import Report
from layerparity.twins.building import load
from layerparity.twins.run import check_twins
from parity_core.inputs import Input, Lengths

__all__ = [
    "Input",
    "Lengths",
    "Report",
    "assert_parity",
    "check",
    "check_twins",
    "compare",
    "load",
]
