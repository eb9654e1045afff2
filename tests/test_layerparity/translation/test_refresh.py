"""New weights for a port that the user has edited, the way back, and a stale recording."""

import copy
import runpy
import shutil

import keras
import pytest
import torch
from corpus.weights import randomized
from keras import layers
from support import ROOT
from torch import nn

from layerparity import Input, assert_translation, check, record, refresh, translate
from layerparity.cli import main

pytestmark = pytest.mark.filterwarnings("ignore")
X = Input(batch=(2, 3), features=80)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        # The first is too large for a recording to hold.
        self.wide, self.norm, self.head = nn.Linear(80, 60), nn.LayerNorm(60), nn.Linear(60, 3)

    def forward(self, x):
        return self.head(self.norm(self.wide(x)).tanh())


def trained(model):
    model = copy.deepcopy(model)
    for weight in model.parameters():
        weight.data += torch.randn_like(weight) / 50
    return model


@pytest.fixture(scope="module")
def translated(tmp_path_factory):
    torch.manual_seed(0)
    model, folder = randomized(Net()), tmp_path_factory.mktemp("refresh") / "out"
    assert translate(model, X, to=folder, examples=0)
    return model, folder


@pytest.fixture
def model(translated):
    return copy.deepcopy(translated[0])


@pytest.fixture
def out(translated, tmp_path):
    return shutil.copytree(translated[1], tmp_path / "out")


def edit(folder, old, new):
    source = (folder / "model.py").read_text()
    assert old in source
    (folder / "model.py").write_text(source.replace(old, new))


def load(folder):
    return runpy.run_path(str(folder / "model.py"))["load"]()


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.parent.rglob("*") if file.is_file()}


def test_new_weights_go_into_an_edited_port_and_its_test_holds_them(model, out):
    edit(out, "self.wide", "self.renamed")
    before, model = contents(out), trained(model)
    assert refresh(model, to=out, examples=0)
    assert contents(out)["model.py"] == before["model.py"]
    assert check(model, load(out), X, examples=0)
    assert assert_translation(out / "golden.safetensors", load(out))


def test_nothing_changes_unless_the_two_are_equal(model, out):
    edit(out, "ops.tanh", "ops.sigmoid")
    before = contents(out)
    report = refresh(trained(model), to=out, examples=0)
    assert report.cause == "activation" and report.port_source.startswith(str(out / "model.py"))
    assert not refresh(model, to=out, back=out.parent / "back.pt", examples=0)
    assert contents(out) == before


def train_the_port(folder):
    port = load(folder)
    port.set_weights([each * 1.1 for each in port.get_weights()])
    port.save_weights(folder / "model.weights.h5")
    return port


def test_weights_that_were_trained_in_the_port_go_back(model, out):
    port, before = train_the_port(out), copy.deepcopy(model.state_dict())
    assert refresh(model, to=out, back=out.parent / "back.pt", examples=0)
    assert all(map(torch.equal, before.values(), model.state_dict().values()))
    model.load_state_dict(torch.load(out.parent / "back.pt"))
    assert check(model, port, X, examples=0) and check(out / "golden.safetensors", port)
    with pytest.raises(ValueError, match="--force"):
        refresh(model, to=out, back=out.parent / "back.pt")


def test_only_weights_that_were_trained_in_the_port_are_kept(model, out):
    assert refresh(trained(model), to=out, examples=0)
    assert not list(out.glob("before*"))
    train_the_port(out)
    weights = (out / "model.weights.h5").read_bytes()
    assert "before-1.model.weights.h5" in refresh(model, to=out, examples=0).notes[-1]
    assert (out / "before-1.model.weights.h5").read_bytes() == weights


def test_a_stale_recording_is_one_fault(model, out):
    for side in (train_the_port(out), trained(model)):
        (fault,) = check(out / "golden.safetensors", side).faults
        assert "other weights than were recorded; 6 of its 6 tensors" in fault.evidence


def test_a_fault_in_the_code_is_not_put_down_to_the_weights(model, out, tmp_path):
    edit(out, "ops.tanh", "ops.sigmoid")
    for recording in (out / "golden.safetensors", record(model, X, to=tmp_path / "a.safetensors")):
        assert [fault.cause for fault in check(recording, load(out)).faults] == ["activation"]


def test_a_fault_in_the_code_stays_beside_other_weights(tmp_path):
    model = randomized(nn.Sequential(nn.Tanh(), *(nn.Linear(80, 80) for _ in range(5))))
    recording = record(model, X, to=tmp_path / "golden.safetensors")
    port = nn.Sequential(nn.Sigmoid(), *model[1:4], *trained(model[4:]))
    assert {fault.cause for fault in check(recording, port).faults} == {"activation", "weights"}


def test_a_port_in_pytorch_is_refreshed_both_ways(tmp_path):
    model = keras.Sequential([keras.Input((4,)), layers.Dense(4, "tanh"), layers.Dense(4)])
    assert translate(model, to=(out := tmp_path / "out"), examples=0, training=False)
    model.set_weights([each + 0.1 for each in model.get_weights()])
    assert refresh(model, to=out, examples=0) and check(model, load(out), examples=0)
    other = keras.models.clone_model(model)
    assert refresh(other, to=out, back=tmp_path / "back.keras", examples=0)
    assert check(model, tmp_path / "back.keras", examples=0)


def test_a_folder_of_the_first_release_is_refreshed(tmp_path):
    out = shutil.copytree(ROOT / "tests/formats/translation-1", tmp_path / "out")
    model = randomized(nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3), nn.Tanh()))
    assert refresh(model, to=out, examples=0)
    assert check(out / "golden.safetensors", model)


def test_the_commands_refresh_from_a_file_and_check_the_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = keras.Sequential([keras.Input((4,)), layers.Dense(4, "tanh")])
    assert translate(model, to="out", examples=0, training=False)
    model.set_weights([each + 0.1 for each in model.get_weights()])
    model.save("model.keras")
    assert main(["refresh", "model.keras", "out"]) == 0
    assert main(["check", "out/golden.safetensors", "out"]) == 0
    assert check(model, load(tmp_path / "out"), examples=0)


def test_weights_that_are_only_folded_are_no_other_weights(tmp_path):
    model = randomized(nn.Sequential(nn.Linear(80, 8), nn.BatchNorm1d(8), nn.Tanh()))
    recording = record(model, X, to=tmp_path / "golden.safetensors")
    folded = nn.utils.fuse_linear_bn_eval(model[0], model[1])
    assert check(recording, nn.Sequential(folded, nn.Sigmoid())).cause == "activation"


def test_an_original_of_other_sizes_gets_the_remedy(model, out):
    model.head, before = nn.Linear(60, 4), contents(out)
    with pytest.raises(ValueError, match="make the same change"):
        refresh(model, to=out)
    assert contents(out) == before


def test_no_file_of_the_users_is_replaced_even_by_force(model, out):
    (file := out.parent / "model.keras").write_text("trained")
    with pytest.raises(ValueError, match="is a file"):
        translate(model, X, to=file, force=True)
    with pytest.raises(ValueError, match="the original itself"):
        refresh(file, to=out, back=file, force=True)
    assert file.read_text() == "trained"
