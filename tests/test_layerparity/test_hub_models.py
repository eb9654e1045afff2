"""Models of transformers by their folders, which load just as their hub names do."""

import json

import pytest
import torch
import transformers

from layerparity import check, hub

pytestmark = pytest.mark.filterwarnings("ignore")
BLOCKS = {
    "hidden_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 8,
    "initializer_range": 0.5,
}
TEXT = BLOCKS | {"vocab_size": 30, "max_position_embeddings": 20}
WAVE = {"conv_dim": (4, 4), "conv_kernel": (10, 3), "conv_stride": (5, 2)}
WAVE |= {"num_conv_pos_embeddings": 4, "num_conv_pos_embedding_groups": 2}


def saved(folder, name, stem, **settings):
    model = getattr(transformers, name)(getattr(transformers, f"{stem}Config")(**settings)).eval()
    model.save_pretrained(folder)
    return model


def with_config(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.mark.parametrize(
    ("name", "stem", "settings", "axes"),
    [
        ("BertForMaskedLM", "Bert", TEXT, "time=(1, 20)).tokens(30)"),
        ("ViTModel", "ViT", BLOCKS | {"image_size": 12, "patch_size": 4}, "height=12, width=12"),
        ("Wav2Vec2Model", "Wav2Vec2", BLOCKS | WAVE, "samples=(20, 256)"),
    ],
)
def test_the_config_tells_the_inputs(name, stem, settings, axes, tmp_path):
    saved(tmp_path, name, stem, **settings)
    assert type(hub.resolved(tmp_path)).__name__ == name
    report = check(tmp_path, tmp_path, examples=0)
    assert report.ok and axes in report.inputs[0], str(report)


class Exported(torch.nn.Module):
    def __init__(self, bert, pooled):
        super().__init__()
        self.bert, self.pooled = bert, pooled

    def forward(self, attention_mask, input_ids):
        output = self.bert(input_ids, attention_mask[:, None, None].bool())
        return output.last_hidden_state, self.pooled(output)


@pytest.mark.parametrize(
    ("name", "pooled", "verdict"),
    [
        ("sentence_embedding", lambda output: output.last_hidden_state.mean(1), "equal"),
        ("pooled", lambda output: output.pooler_output * 1.01, "different"),
    ],
)
def test_only_outputs_that_a_file_lacks_are_left_unchecked(name, pooled, verdict, tmp_path):
    model = Exported(saved(tmp_path / "bert", "BertModel", "Bert", **TEXT), pooled).eval()
    names, ids = ["attention_mask", "input_ids"], torch.ones(2, 5, dtype=torch.int64)
    torch.onnx.export(
        model,
        (ids, ids.clone()),
        tmp_path / "model.onnx",
        input_names=names,
        output_names=["token_embeddings", name],
        dynamic_axes={each: {0: "batch", 1: "length"} for each in names},
        dynamo=False,
    )
    report = check(tmp_path / "bert", tmp_path / "model.onnx", examples=0)
    assert report.verdict == verdict, str(report)
    assert ("output['pooler_output']" in report.unchecked) == report.ok


def test_a_port_in_python_that_lacks_an_output_is_different(tmp_path):
    model = saved(tmp_path, "BertModel", "Bert", **TEXT)

    def port(input_ids, attention_mask, token_type_ids):
        output = model(input_ids, attention_mask, token_type_ids)
        return {"last_hidden_state": output.last_hidden_state}

    report = check(tmp_path, port, examples=0)
    assert report.verdict == "different" and "pooler_output" in report.finding, str(report)


def test_a_repositorys_own_code_and_kernels_never_run(tmp_path):
    saved(tmp_path, "BertModel", "Bert", **TEXT)
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"AutoConfig": "own.Config", "AutoModel": "own.Own"}
    with_config(tmp_path, auto_map=own, attn_implementation="someone/kernel")
    assert hub.resolved(tmp_path).config._attn_implementation == "sdpa"
    with_config(tmp_path, architectures=["Own"])
    with pytest.raises(ValueError, match="own code is never run"):
        hub.resolved(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_weights_that_the_checkpoint_lacks_are_not_left_random(tmp_path):
    saved(tmp_path, "BertModel", "Bert", **TEXT)
    with_config(tmp_path, architectures=["BertForSequenceClassification"])
    assert type(hub.resolved(tmp_path)) is transformers.BertModel
    with_config(tmp_path, num_hidden_layers=2)
    with pytest.raises(ValueError, match="which would be random"):
        hub.resolved(tmp_path)


def test_a_mistyped_path_is_no_hub_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "exports").mkdir()
    words = ["exports/model", "gone/model.onnx", "model", "a/b/c", "owner/model-v1.5"]
    assert [word for word in words if hub.is_on_the_hub(word)] == ["owner/model-v1.5"]
