"""`layerparity presets`"""

from conformer_spec import PRESETS, preset
from layerparity.views.specs import length_rule, stages_in_words
from layerparity.views.text import table


def presets() -> int:
    """List the built-in front ends, with their default options."""
    rows = [
        (s.name, s.factor, s.min_length, length_rule(s), stages_in_words(s, with_sizes=False))
        for s in map(preset, PRESETS)
    ]
    print(table([("preset", "factor", "minimum T", "frames from T", "stages"), *rows]))
    return 0
