"""What a front end is: specs, presets and length rules, with no framework."""

from conformer_spec.presets import PRESETS, preset
from conformer_spec.spec import Norm, Spec, Stage

__all__ = ["PRESETS", "Norm", "Spec", "Stage", "preset"]
