"""Slips whose line is not that of the operation at which the two sides part."""

import runpy

import pytest
import torch
from corpus.weights import randomized

from layerparity import Input, check

pytestmark = pytest.mark.filterwarnings("ignore")
SOURCE = """\
import torch
from torch import nn


def shifted(x, amount):
    return x + amount


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.dense = nn.Linear(4, 4)

    def forward(self, x):
        gate = self.dense(x).sigmoid()
        return x * gate


class Bend(nn.Module):
    def forward(self, x):
        return x.sin()


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = 4**-0.5
        self.query, self.value, self.out = (nn.Linear(4, 4) for _ in range(3))
        self.gate, self.bend = Gate(), Bend()

    def forward(self, x):
        steps = torch.arange(x.shape[1])
        is_later = steps[None] > steps[:, None]
        mask = is_later.float()
        query = shifted(self.query(x), 0.75)
        waves = steps[:, None].float().cos()
        value = self.value(x) * waves
        scores = query @ x.mT * self.scale
        weights = (scores - 1e4 * mask).softmax(-1)
        mixed = weights @ value
        mixed = torch.nn.functional.leaky_relu(
            mixed,
            0.125,
        )
        y = self.out(self.bend(self.gate(mixed)))
        y = y.tanh()
        residual = y
        y = self.query(y)
        y = residual + y
        y = y.cos()
        if x.shape[1] == 1:
            y = y.permute(0, 1, 2)
        return y
"""
SLIPS = {
    "a constant in the constructor": ("4**-0.5", "4**-1.0"),
    "a right constant that is used wrongly": ("* self.scale", "/ self.scale"),
    "an argument of a helper": ("0.75", "1.5"),
    "an argument on its own line": ("0.125,", "0.25,"),
    "an operand that is never used": ("weights @ value", "value"),
    "the last step of a layer": ("x * gate", "x"),
    "a step that only hands on": ("y.tanh()", "y"),
    "a lost branch": ("residual + y", "residual"),
    "a layer that does nothing": ("return x.sin()", "return x"),
    "a table": (".float().cos()", ".float()"),
    "a mask that hides nothing": ("steps[None] > steps", "steps[None] * 0 > steps"),
    "a call that raises before any operation": ("permute(0, 1, 2)", "permuted(0, 1, 2)"),
}


@pytest.mark.parametrize(("right", "wrong"), SLIPS.values(), ids=SLIPS)
def test_the_changed_line_is_named(right, wrong, tmp_path):
    files = tmp_path / "reference.py", tmp_path / "port.py"
    files[0].write_text(SOURCE)
    files[1].write_text(SOURCE.replace(right, wrong))
    torch.manual_seed(0)
    reference, port = (runpy.run_path(str(file))["Model"]() for file in files)
    port.load_state_dict(randomized(reference).state_dict())
    report = check(reference, port, Input(batch=(1, 3), time=(1, 12), features=4), examples=0)
    changed = SOURCE[: SOURCE.index(right)].count("\n") + 1
    assert [fault.port_source for fault in report.faults] == [f"{files[1]}:{changed}"], str(report)


def test_masks_that_are_only_built_otherwise_are_not_blamed():
    def reference(x):
        is_later = torch.ones(x.shape[1], x.shape[1]).triu(1)
        return (x @ x.mT - 1e4 * is_later).softmax(-1) @ x

    def port(x):
        is_later = torch.ones(x.shape[1], x.shape[1]).triu(1)
        is_padding = torch.zeros(x.shape[1])
        scores = x @ x.mT - 1e4 * is_padding
        return (scores * 0.5 - 1e4 * is_later).softmax(-1) @ x

    report = check(reference, port, Input(batch=2, time=(3, 9), features=4), examples=0)
    code = dict(report.faults[0].port_code)[int(report.port_source.rpartition(":")[2])]
    assert "* 0.5" in code, str(report)
