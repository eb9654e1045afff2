"""How a translation is checked, what its own test guards, and what becomes of a bad draft."""

import queue
import runpy
import shutil
from collections import Counter
from pathlib import Path

import keras
import numpy as np
import pytest
import torch
from support import ROOT, python
from torch import nn

from layerparity import Input, Lengths, assert_parity, assert_translation, check, translate
from layerparity.report import Report
from layerparity.translation import folder, plans, translating
from layerparity.translation.graphs import graph_of
from layerparity.translation.verifying import Verification
from layerparity.views import progress
from parity_core.backends.live import LiveSide
from parity_core.memory import key_of
from parity_core.space import Space

pytestmark = pytest.mark.filterwarnings("ignore")

FORMATS = ROOT / "tests" / "formats"
ROWS = Input(batch=(2, 3), features=4)
ops = keras.ops


def loaded(path):
    return runpy.run_path(str(path / "model.py"))["load"]()


class Squash(nn.Linear):
    def forward(self, x):
        return torch.asinh(super().forward(x))


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_translation_still_passes(version):
    defined = runpy.run_path(str(FORMATS / f"translation-{version}" / "test_parity.py"))
    defined["test_the_port_matches_the_original"]()


def test_a_stored_recording_with_packed_inputs_and_thinned_outputs():
    assert_parity(FORMATS / "recording-2-compact.safetensors", np.tanh)
    assert not check(FORMATS / "recording-2-compact.safetensors", lambda x: np.tanh(x) * 1.001).ok


def test_two_ports_are_collected_in_one_run(tmp_path):
    for name in ("encoder", "decoder"):
        shutil.copytree(FORMATS / "translation-2", tmp_path / name)
    done = python("-m", "pytest", "--collect-only", "-q", "--rootdir", tmp_path, tmp_path)
    assert "2 tests collected" in done.stdout and not done.returncode


EDITS = {
    "dropout": ("Dropout(0.1)", "Dropout(0.2)", "each dropout held fixed"),
    "momentum": ("momentum=0.9", "momentum=0.91", "is moved in a step"),
    "detached": ("self.dense(x)", "ops.stop_gradient(self.dense(x))", "gets a gradient of size 0"),
    "eager": ("self.dense(x)", "self.dense(x)[: len(x)]", "cannot be traced"),
    "stale": ("self.dense(x)", "self.dense(x) * (2 - bool(x.shape[0]))", "under tf.function"),
}


@pytest.mark.parametrize("name", EDITS)
def test_the_written_test_guards_more_than_inference(name, tmp_path):
    old, new, words = EDITS[name]
    out = shutil.copytree(FORMATS / "translation-2", tmp_path / "out")
    source = (out / "model.py").read_text()
    assert old in source
    (out / "model.py").write_text(source.replace(old, new))
    with pytest.raises(AssertionError, match=words):
        assert_translation(out / "golden.safetensors", loaded(out))


def test_a_large_model_gets_a_small_recording_that_shows_faults(tmp_path, monkeypatch):
    monkeypatch.setattr(plans, "MANY_WEIGHTS", 1)
    runs, run_raw = Counter(), LiveSide.run_raw

    def counted(side, arrays, mode):
        if side.model is module and not (side.training or mode.hooks or mode.is_fresh):
            kind = type(mode.rounding), getattr(mode.rounding, "run_number", None)
            runs[key_of(arrays, mode.earlier), kind] += 1
        return run_raw(side, arrays, mode)

    def after_importing(*given):
        monkeypatch.setattr(LiveSide, "run_raw", counted)
        return Verification(*given)

    monkeypatch.setattr(translating, "Verification", after_importing)
    module, x = nn.Linear(8, 16), Input(batch=(1, 2), time=30_000, features=8)
    report = translate(module, x, to=tmp_path)
    monkeypatch.undo()
    assert report.ok and "evenly spread" in str(report) and "lacks" not in str(report)
    assert max(runs.values()) == 1
    assert (tmp_path / "golden.safetensors").stat().st_size < 5e6
    assert_translation(tmp_path / "golden.safetensors", port := loaded(tmp_path))
    one_column = np.float32(np.arange(16) == 7) * 1e-3
    for wrong in (lambda x: port(x) + one_column, lambda x: port(x)[:, 1:]):
        with pytest.raises(AssertionError, match="DIFFERENT"):
            assert_parity(tmp_path / "golden.safetensors", wrong)


class Wide(keras.Model):
    def __init__(self, fault):
        super().__init__()
        self.fault, self.kernel = fault, self.add_weight(shape=(256, 256))

    def call(self, x, training=None):
        kernel, frozen = self.kernel, ops.stop_gradient(self.kernel)
        if self.fault in ("row", "column"):
            is_frozen = np.arange(256) == 201
            kernel = ops.where(
                is_frozen[:, None] if self.fault == "row" else is_frozen, frozen, kernel
            )
        y = x @ kernel
        if self.fault == "odd lengths":
            y += ops.cast(ops.shape(x)[1] % 2, "float32") * ops.cast(ops.shape(x)[1] > 1, "float32")
        if self.fault == "large values":
            y = ops.clip(y, -20, 20)
        if self.fault == "batches" and training:
            y += y - ops.mean(y, axis=0)
        return y


@pytest.mark.parametrize("fault", [None, "row", "column", "odd lengths", "large values", "batches"])
def test_the_plan_for_a_large_model_still_finds_faults(fault, monkeypatch):
    monkeypatch.setattr(plans, "MANY_WEIGHTS", 1)
    monkeypatch.setattr("layerparity.verdicts._different", lambda *given: Report("different"))
    module, port = nn.Linear(256, 256, bias=False).eval(), Wide(fault)
    port.kernel.assign(module.weight.detach().numpy().T)
    space = Space([Input(batch=(1, 2), time=(2, 4), features=256)])
    report = Verification(module, port, space, [], {}, 0, print).report((), None, training=True)
    assert report.verdict == ("different" if fault else "equal")


def test_a_large_models_statistics_are_checked_where_its_cheapest_case_is_too_small(monkeypatch):
    monkeypatch.setattr(plans, "MANY_WEIGHTS", 1)
    port = keras.layers.BatchNormalization(momentum=0.5, epsilon=1e-5)
    space = Space([Input(batch=(1, 3), features=4)])
    verification = Verification(nn.BatchNorm1d(4).eval(), port, space, [], {}, 0, print)
    assert verification.report((), None, training=True).cause == "norm-statistics"


def test_a_side_that_varies_is_not_hidden_by_remembered_runs():
    module = nn.Linear(4, 4).eval()

    def port(x):
        with torch.no_grad():
            return module(x) * (1 + np.random.rand() / 100)

    report = Verification(module, port, Space([ROWS]), [], {}, 0, print).report((), 0, False)
    assert "two runs of the port" in report.finding


def test_a_graph_knows_each_size_that_the_inputs_fix():
    inputs = Input(batch=1, time=(2, 5)), Lengths(), Lengths().as_mask(), np.ones((2, 3))
    space = Space(inputs)
    example = space.arrays(plans.in_training(space, [], 0, False)[0])
    graph = graph_of(lambda *given: given, space, [example])
    assert [x.shape.as_list() for x in graph.inputs] == [[1, None], [1], [1, None], [2, 3]]


def test_an_unequal_draft_is_kept_on_request(tmp_path):
    (tmp_path / "out.draft").mkdir()
    rules = {torch.asinh: "ops.tanh({})".format}
    report = translate(Squash(4, 2), ROWS, to=tmp_path / "out", rules=rules, keep_draft=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.draft", "out.draft-2"]
    kept, (file, _, line) = tmp_path / "out.draft-2", report.port_source.rpartition(":")
    lines = Path(file).read_text().splitlines()
    assert Path(file).parent == kept and "ops.tanh" in lines[int(line) - 1]
    assert "NOT EQUAL" in lines[0] and "DIFFERENT" in (kept / "NOT_EQUAL.txt").read_text()
    assert ".layerparity-" not in str(report.to_dict()) and not (kept / "test_parity.py").exists()
    assert not check(Squash(4, 2), loaded(kept), samples=[np.ones((2, 4))]).ok


def test_a_model_without_gradients_is_translated_for_inference_only(tmp_path):
    class Overwriting(nn.Linear):
        def forward(self, x):
            return super().forward(x).exp().mul_(2)

    report = translate(Overwriting(4, 2), ROWS, to=tmp_path, examples=0)
    assert report.verdict == "could not run" and "--inference-only" in str(report.notes)
    report = translate(Overwriting(4, 2), ROWS, to=tmp_path, examples=0, training=False)
    assert report.ok and "raises when it trains" in report.notes[-1]
    assert_translation(tmp_path / "golden.safetensors", loaded(tmp_path))


def test_a_port_that_refuses_to_train_is_checked_as_if_it_did_not(tmp_path):
    class Odd(nn.Module):
        def forward(self, x):
            return torch.lgamma(x) if self.training else x

    report = translate(nn.Sequential(nn.Linear(4, 4), Odd()), ROWS, to=tmp_path, examples=0)
    assert report.ok and "ran in training mode" in str(report.notes)
    assert "The port raises when it trains, since" in str(report.notes)
    assert_translation(tmp_path / "golden.safetensors", port := loaded(tmp_path))
    with pytest.raises(NotImplementedError):
        port(np.ones((2, 4), "float32"), training=True)


def test_only_a_translations_own_tables_are_replaced(tmp_path):
    def written(has_tables):
        def write(draft):
            source = folder.IN_KERAS.about + folder.TABLES * has_tables
            (draft / folder.SOURCE).write_text(source)
            if has_tables:
                (draft / folder.TABLES).write_text("ours")
            return Report("equal")

        folder.written_if_equal(tmp_path, True, write)
        return tables.exists() and tables.read_text()

    tables = tmp_path / folder.TABLES
    assert [written(True), written(True), written(False)] == ["ours", "ours", False]
    tables.write_text("mine")
    assert written(False) == "mine"
    with pytest.raises(ValueError, match="not written by translate"):
        written(True)


def test_a_long_stage_shows_itself_with_its_cases(monkeypatch):
    shown = queue.Queue()
    monkeypatch.setattr(progress, "TICK", 0.001)
    monkeypatch.setattr(progress._Line, "show", lambda line, text: shown.put(text))
    with progress.stage_progress() as stage, progress.case_progress(7) as show:
        stage("checking")
        show(2)
        assert any(text.startswith("checking, case 2 of 7") for text in iter(shown.get, None))
