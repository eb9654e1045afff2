"""Prove that a TensorFlow and a PyTorch model agree. Importing it loads no framework."""

from layerparity.checking import assert_parity, check, compare
from layerparity.inputs import Input, Lengths
from layerparity.report import Report
from layerparity.suite.run import check_twins
from layerparity.twins import load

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
