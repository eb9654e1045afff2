"""Running the suite over several presets, as one report."""

import secrets
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from conformer_spec import PRESETS, Spec
from conformer_spec.spec import require_choice, require_count
from layerparity.report import PropertyResult, Report
from layerparity.views.text import share

DEFAULT_EXAMPLES = 25


def check_twins(*subjects: str | Spec) -> Report:
    raise NotImplementedError
