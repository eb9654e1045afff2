"""The program between an importer and a writer: printed, verified and stored."""

import pytest
import torch
from support import ROOT, python
from torch import nn

from examples import conformer
from layerparity import Input, TranslationError, translate
from layerparity.translation.importers.pytorch import TorchImporter
from layerparity.translation.importers.pytorch.tracing import Tracer
from layerparity.translation.ir import storing
from layerparity.translation.ir.printing import printed
from layerparity.translation.ir.verifying import MalformedProgram, verify
from parity_core.space import Space

ARGUMENTS = "width heads kernel depth tokens dropout".split()
ROWS = Input(batch=(1, 3), width=4)
WRITE_FROM_A_FILE = """
import pathlib, sys
sys.modules["torch"] = None  # Importing it now fails.
from layerparity.translation.ir.storing import load
from layerparity.translation.writers.text import formatted
from layerparity.translation.writers.keras.port import KerasPort
print(formatted(KerasPort(load(pathlib.Path(sys.argv[1]))).source(sys.argv[2:])), end="")
"""


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.dense = nn.Linear(4, 3)

    def forward(self, x):
        return self.dense(x).softmax(-1)


def program_of(module, *inputs):
    return TorchImporter(module.eval(), Space(inputs)).program()


def test_a_stored_program_is_written_without_torch(tmp_path):
    storing.save(program_of(*conformer.build()), tmp_path / "program")
    written = python("-c", WRITE_FROM_A_FILE, tmp_path / "program", *ARGUMENTS)
    assert "class Conformer" in written.stdout, written.stderr
    assert written.stdout in (ROOT / "docs" / "translation.md").read_text()


def test_a_program_is_printed_with_explicit_arguments():
    assert printed(program_of(Net(), ROWS)).splitlines() == [
        "Net(%0: float32[2?, 4])",
        "  %1: float32[2?, 3] = linear(x=%0, kernel=<weight>, bias=<bias>) as dense",
        "  %2: float32[2?, 3] = softmax(x=%1, axis=1)",
        "  return %2",
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda step: step.arguments.update(axis=-1), "takes axis as axis"),
        (lambda step: step.arguments.update(dim=1), "and has"),
        (lambda step: step.scope.items.reverse(), "uses a value that nothing has made"),
    ],
)
def test_a_malformed_program_is_caught(change, message):
    program = program_of(Net(), ROWS)
    verify(program)
    change(program.live_steps()[-1])
    with pytest.raises(MalformedProgram, match=message):
        verify(program)


def test_a_bug_in_the_tracer_is_not_blamed_on_the_model(tmp_path, monkeypatch):
    def broken(self, function, types, args=(), kwargs=None):
        if function is torch.Tensor.softmax:
            raise KeyError("planted")
        return original(self, function, types, args, kwargs)

    original = Tracer.__torch_function__
    monkeypatch.setattr(Tracer, "__torch_function__", broken)
    with pytest.raises(TranslationError, match=r"planted.*no fault of the model"):
        translate(Net(), ROWS, to=tmp_path / "port")


def test_the_models_own_error_is_told_as_such(tmp_path):
    with pytest.raises(TranslationError, match="the model cannot run these inputs"):
        translate(Net(), Input(batch=(1, 3), width=5), to=tmp_path / "port")
