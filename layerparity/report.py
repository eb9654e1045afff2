"""The report that users get: the data in `results.py`, which can show itself through `views/`."""

from dataclasses import dataclass

from layerparity.results import (
    EXIT_STATUS,
    Cause,
    Fault,
    PropertyResult,
    ReportData,
    SummaryData,
)
from layerparity.views import html, text

__all__ = ["EXIT_STATUS", "Cause", "Fault", "PropertyResult", "Report", "Summary"]


@dataclass(frozen=True)
class Report(ReportData):
    """The result for a user's pair, or for the built-in twins. docs/reports.md has each field.

    It is true only if the two are equal. `str`, `to_dict` and `to_html` give it in full.

    >>> import numpy as np
    >>> from layerparity import Input, check
    >>> report = check(np.tanh, lambda x: 2 * np.tanh(x), Input(time=(4, 9)))
    >>> report.verdict, bool(report), report.shape
    ('different', False, {'time': 4})
    >>> for fault in report.faults:
    ...     print(f"{fault.cause}: {fault.fix}")
    scale: scale by 0.5 in the port
    """

    def to_html(self) -> str:
        return html.render(self)

    def __str__(self) -> str:
        return text.render(self)


@dataclass(frozen=True)
class Summary(SummaryData):
    """The reports of several pairs, by their names on the command line."""

    def to_html(self) -> str:
        return html.render_summary(self)

    def __str__(self) -> str:
        return text.render_summary(self)
