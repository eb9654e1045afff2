"""What `translate` writes, and what it refuses."""

import importlib
import runpy
import subprocess
import sys

import keras
import numpy as np
import pytest
import torch
from drafts import Function, loaded
from exports import litert
from support import ROOT, normal, python, thorough_if
from torch import nn
from translatable import FRAMES, MODELS

from examples import conformer
from layerparity import TranslationError, assert_parity, translate
from layerparity.cli import main
from layerparity.translation.draft import Draft
from layerparity.translation.writers.text import formatted
from parity_core.space import Space

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("name", [thorough_if(x in ("encoder", "tagger"), x) for x in MODELS])
def test_a_whole_model_is_equal_and_passes_ruff(name, tmp_path):
    module, *inputs = MODELS[name]()
    assert translate(module.train(), *inputs, to=tmp_path, examples=0).ok and module.training
    for command in (["check"], ["format", "--check"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--isolated", "--no-cache", tmp_path]
        assert subprocess.run(ruff, check=False).returncode == 0


def test_the_folder_stands_alone_and_its_test_can_fail(tmp_path):
    module, *inputs = MODELS["tied"]()
    translate(module, *inputs, to=tmp_path / "out", examples=0)
    port = loaded(tmp_path / "out")
    assert np.array_equal(port.table.embeddings, module.table.weight.detach())
    assert len(port.trainable_weights) == sum(w.requires_grad for w in module.parameters())
    code = (
        "import sys, runpy; runpy.run_path(sys.argv[1])['load'](); print({'torch', "
        "'layerparity'} & {*sys.modules})"
    )
    assert python("-c", code, tmp_path / "out" / "model.py").stdout == "set()\n"
    (test,) = (
        f
        for n, f in runpy.run_path(str(tmp_path / "out/test_parity.py")).items()
        if n.startswith("test")
    )
    test()
    source = tmp_path / "out" / "model.py"
    source.write_text(source.read_text().replace("ops.tanh", "ops.sigmoid"))
    with pytest.raises(AssertionError, match="activation"):
        test()


def test_the_example_saves_exports_and_is_what_the_docs_show(tmp_path):
    module, *inputs = conformer.build()
    draft = Draft(module, Space(inputs), {})
    source = formatted(draft.source)
    assert source in (ROOT / "docs" / "translation.md").read_text()
    draft.model.save(tmp_path / "model.keras")
    arrays = normal(2, 40, 20), np.array([40, 31])
    exported = litert(draft.model, tmp_path, *arrays)
    for port in (keras.saving.load_model(tmp_path / "model.keras"), tmp_path / "model", exported):
        assert_parity(module, port, samples=[arrays, (normal(1, 200, 20), np.array([200]))])


def test_it_trains_with_fit():
    module, frames = MODELS["resnet"]()
    port = Draft(module, Space([frames]), {}).model
    before = port.get_weights()
    port.compile("sgd", "mse")
    port.fit(normal(2, 3, 12, 14), normal(2, 5), verbose=0)
    assert not any(map(np.array_equal, port.get_weights(), before))


def test_all_that_cannot_be_translated_is_listed_at_once(tmp_path):
    def awkward(x, _):
        assert x.isfinite().all()
        x = torch.erfinv(x.tanh())
        if x.sum() > 0:
            x = -x
        return torch.lgamma(x)

    with pytest.raises(TranslationError) as raised:
        translate(Function(awkward), FRAMES, to=tmp_path / "out")
    first = awkward.__code__.co_firstlineno
    for offset, what in (
        (2, "has no rule for erfinv"),
        (3, "branches"),
        (5, "has no rule for lgamma"),
    ):
        assert f"test_translate.py:{first + offset} {what}" in str(raised.value)
    assert "isfinite" not in str(raised.value) and not [*tmp_path.iterdir()]


def test_a_wrong_rule_leaves_the_folder_as_it_was(tmp_path):
    module, out = Function(lambda x, _: torch.asinh(x)), tmp_path / "out"
    right, wrong = ({torch.asinh: f"ops.{name}({{}})".format} for name in ("arcsinh", "tanh"))
    assert translate(module, FRAMES, to=out, rules=right).ok
    before = {file: file.read_bytes() for file in out.iterdir()}
    with pytest.raises(ValueError, match="--force"):
        translate(module, FRAMES, to=out, rules=right)
    assert translate(module, FRAMES, to=out, rules=wrong, force=True).faults
    assert {file: file.read_bytes() for file in out.iterdir()} == before
    assert [*tmp_path.iterdir()] == [out]


def test_names_and_strings_stay_data(tmp_path):
    attack = 'x\')\nraise SystemExit #"""'
    module = type(attack, (Function,), {})(
        lambda x, own: {attack: getattr(own, attack)(own.input(x))}
    )
    module.add_module(attack, nn.Linear(8, 2))
    module.input = nn.Linear(8, 8)
    assert translate(module, FRAMES, to=tmp_path, examples=0).ok
    assert list(loaded(tmp_path)(normal(1, 2, 8))) == [attack]


def test_the_command(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.py").write_text(
        "import torch\nfrom layerparity import Input\n"
        "def build(): return torch.nn.Linear(3, 2), Input(batch=(1, 2), features=3)"
    )
    assert main(["translate", "net.py:build", "out"]) == 0
    assert "EQUAL" in capfd.readouterr().out
    assert main(["translate", "net.py:build", "out"]) == 2
    assert main(["translate", "net.py:build", ".", "--force"]) == 2
    assert_parity("out/golden.safetensors", loaded(tmp_path / "out"))
    assert loaded(tmp_path / "out")(normal(7, 3)).shape == (7, 2)


def test_force_replaces_only_what_translate_wrote(tmp_path):
    def translated(width):
        return translate(nn.Linear(8, width), FRAMES, to=tmp_path, force=True, examples=0)

    (tmp_path / "model.py").write_text("mine")
    with pytest.raises(ValueError, match="not written by translate"):
        translated(2)
    (tmp_path / "model.py").rename(tmp_path / "train.py")
    (tmp_path / ".git").mkdir()
    (tmp_path / ".git/HEAD").write_text("mine")
    assert translated(2) and translated(3)
    assert loaded(tmp_path)(normal(1, 2, 8)).shape[-1] == 3
    assert [(tmp_path / name).read_text() for name in ("train.py", ".git/HEAD")] == ["mine"] * 2


def test_the_source_of_any_part_of_the_model_is_safe(tmp_path, monkeypatch):
    (tmp_path / "own_blocks.py").write_text("import torch\nclass Block(torch.nn.Tanh): pass")
    monkeypatch.syspath_prepend(tmp_path)
    model = nn.Sequential(importlib.import_module("own_blocks").Block())
    with pytest.raises(ValueError, match="the model's source"):
        translate(model, FRAMES, to=tmp_path, force=True)
