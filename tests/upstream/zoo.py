"""Tiny pairs that nobody here wrote: the models that transformers 4.57 ships in both frameworks."""

from dataclasses import dataclass, field

import tensorflow as tf
import torch
import transformers
from transformers.modeling_tf_pytorch_utils import load_pytorch_model_in_tf2_model

from layerparity import Input, Lengths

VOCABULARY = 40
IDS = Input(batch=(1, 3), time=(1, 12)).tokens(VOCABULARY).keyword("input_ids", "input_ids")
TARGET = Input(batch=(1, 3), target=(1, 6)).tokens(VOCABULARY)
TARGET = TARGET.keyword("decoder_input_ids", "decoder_input_ids")
MASK = Lengths().as_mask().keyword("attention_mask", "attention_mask")


def given(name, **axes):
    return Input(**axes).keyword(name, name)


def image(side):
    return (given("pixel_values", batch=(1, 2), channels=3, height=side, width=side),)


@dataclass(frozen=True)
class Architecture:
    stem: str
    settings: dict
    inputs: tuple = (IDS,)
    head: str = "Model"
    # Settings under which the two sides agree, where they truly differ as shipped.
    mended: dict = field(default_factory=dict)
    # No setting mends it.
    is_faulty: bool = False

    @property
    def takes_mask(self):
        return self.inputs[0] is IDS

    def config(self, **changes):
        return getattr(transformers, f"{self.stem}Config")(**self.settings | changes)

    def in_torch(self, seed=0, **changes):
        torch.manual_seed(seed)
        return randomized(getattr(transformers, self.stem + self.head)(self.config(**changes)))

    def fresh_in_tensorflow(self, **changes):
        return getattr(transformers, f"TF{self.stem}{self.head}")(self.config(**changes))

    def pair(self, **changes):
        """Through transformers' own converter."""
        reference, port = self.in_torch(**changes), self.fresh_in_tensorflow(**changes)
        example = {name: tf.constant(x.numpy()) for name, x in self.example().items()}
        return reference, load_pytorch_model_in_tf2_model(port, reference, example, True)

    def example(self):
        sizes = {i.keywords[0]: [high for _, high in i.axes.values()] for i in self.inputs}
        return {
            name: torch.randint(VOCABULARY, size) if name.endswith("ids") else torch.randn(size)
            for name, size in sizes.items()
        }


@torch.no_grad()
def randomized(model):
    """No weight stays at 0 or 1, where a fault could hide, and values stay near 1."""
    for module in model.modules():
        for name, weight in module.named_parameters(recurse=False):
            fan_in = len(weight) if isinstance(module, transformers.Conv1D) else weight[0].numel()
            if "bias" in name or isinstance(module, torch.nn.Embedding):
                weight.normal_(std=0.3)
            elif weight.numel() == max(weight.shape):
                weight.uniform_(0.6, 1.3)
            else:
                weight.normal_(std=fan_in**-0.5)
        if getattr(module, "running_var", None) is not None:
            module.running_mean.normal_(std=0.3)
            module.running_var.uniform_(0.5, 1.5)
    return model.eval()


SPECIAL = {"vocab_size": VOCABULARY, "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
BLOCKS = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 24,
}
BERT = BLOCKS | {"vocab_size": VOCABULARY, "max_position_embeddings": 32}
GPT = SPECIAL | {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 32}
BART = SPECIAL | {"d_model": 16, "max_position_embeddings": 32, "decoder_start_token_id": 2}
for part in ("encoder", "decoder"):
    BART |= {f"{part}_layers": 2, f"{part}_attention_heads": 2, f"{part}_ffn_dim": 24}
T5 = {
    "vocab_size": VOCABULARY,
    "d_model": 16,
    "d_kv": 8,
    "d_ff": 24,
    "num_layers": 2,
    "num_heads": 2,
}
VIT = BLOCKS | {"image_size": 16, "patch_size": 4}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
WAVE = BLOCKS | {"conv_dim": (8, 8), "conv_kernel": (10, 3), "conv_stride": (5, 2)}
WAVE |= {"num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2}
SAMPLES = (given("input_values", batch=(1, 3), time=(60, 120)),)
BOTH = (IDS, TARGET)

# fmt: off
ZOO = {
    "bert": Architecture("Bert", BERT),
    "albert": Architecture("Albert", BERT | {"embedding_size": 8, "num_hidden_groups": 2}),
    "mobilebert": Architecture("MobileBert", BERT | {
        "embedding_size": 8, "intra_bottleneck_size": 8, "num_feedforward_networks": 2}),
    "deberta_v2": Architecture("DebertaV2", BERT | {
        "relative_attention": True, "pos_att_type": ["p2c", "c2p"], "position_buckets": 8,
        "share_att_key": True, "norm_rel_ebd": "layer_norm", "position_biased_input": False}),
    "esm": Architecture("Esm", BERT | {
        "pad_token_id": 1, "mask_token_id": 32, "position_embedding_type": "rotary",
        "emb_layer_norm_before": False, "token_dropout": True}),
    "gpt2": Architecture("GPT2", GPT, head="LMHeadModel"),
    "mistral": Architecture("Mistral", BERT | {"num_key_value_heads": 1, "sliding_window": 8},
        mended={"sliding_window": None}),
    "t5": Architecture("T5", T5, BOTH),
    "vit": Architecture("ViT", VIT, image(16)),
    "convnext": Architecture("ConvNext", STAGES | {"num_stages": 2}, image((16, 24))),
    "resnet": Architecture("ResNet", STAGES | {"embedding_size": 8}, image((16, 24))),
    "efficientformer": Architecture("EfficientFormer", STAGES | {
        "depths": [1, 2], "downsamples": [True, True], "dim": 16, "key_dim": 4, "resolution": 2,
        "attention_ratio": 2, "num_attention_heads": 2, "mlp_expansion_ratio": 2, "image_size": 16,
        "num_hidden_layers": 2}, image(16)),
    "wav2vec2": Architecture("Wav2Vec2", WAVE, SAMPLES),
    "whisper": Architecture("Whisper", BART | {
        "num_mel_bins": 10, "max_source_positions": 10, "max_target_positions": 8,
        "begin_suppress_tokens": None},
        (given("input_features", batch=(1, 3), features=10, time=20), TARGET)),
}
MORE = {
    "roberta": Architecture("Roberta", BERT),
    "roberta_prelayernorm": Architecture("RobertaPreLayerNorm", BERT),
    "distilbert": Architecture("DistilBert", {
        "vocab_size": VOCABULARY, "dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 24,
        "max_position_embeddings": 32}),
    "electra": Architecture("Electra", BERT | {"embedding_size": 8}),
    "mpnet": Architecture("MPNet", BERT),
    "deberta": Architecture("Deberta", BERT | {
        "relative_attention": True, "pos_att_type": ["p2c", "c2p"]}),
    "roformer": Architecture("RoFormer", BERT | {"embedding_size": 16}),
    "rembert": Architecture("RemBert", BERT | {"input_embedding_size": 8}),
    "convbert": Architecture("ConvBert", BERT | {
        "embedding_size": 16, "num_attention_heads": 4, "conv_kernel_size": 3}),
    "xlnet": Architecture("XLNet", SPECIAL | {
        "d_model": 16, "n_layer": 2, "n_head": 2, "d_inner": 24}),
    "xlm": Architecture("XLM", {
        "vocab_size": VOCABULARY, "emb_dim": 16, "n_layers": 2, "n_heads": 2,
        "max_position_embeddings": 32}),
    "openai_gpt": Architecture("OpenAIGPT", GPT, is_faulty=True),
    "gptj": Architecture("GPTJ", GPT | {"rotary_dim": 4}),
    "ctrl": Architecture("CTRL", GPT | {"dff": 24}),
    "opt": Architecture("OPT", BERT | SPECIAL | {"ffn_dim": 24, "word_embed_proj_dim": 8}),
    "xglm": Architecture("XGLM", SPECIAL | {
        "d_model": 16, "num_layers": 2, "attention_heads": 2, "ffn_dim": 24,
        "max_position_embeddings": 32}),
    "bart": Architecture("Bart", BART, BOTH, "ForConditionalGeneration"),
    "mbart": Architecture("MBart", BART, BOTH),
    "marian": Architecture("Marian", BART, BOTH),
    "pegasus": Architecture("Pegasus", BART, BOTH),
    "blenderbot": Architecture("Blenderbot", BART, BOTH),
    "mt5": Architecture("MT5", T5, BOTH),
    "clip_text": Architecture("CLIPText", BERT | SPECIAL),
    "clip_vision": Architecture("CLIPVision", VIT, image(16)),
    "deit": Architecture("DeiT", VIT, image(16)),
    "data2vec_vision": Architecture("Data2VecVision", VIT | {"use_relative_position_bias": True},
        image(16)),
    "swin": Architecture("Swin", {
        "image_size": 16, "patch_size": 2, "embed_dim": 8, "depths": [2, 1], "num_heads": [2, 2],
        "window_size": 2}, image(16)),
    "convnextv2": Architecture("ConvNextV2", STAGES | {"num_stages": 2}, image((16, 24))),
    "regnet": Architecture("RegNet", STAGES | {"embedding_size": 8, "groups_width": 4},
        image((16, 24))),
    "segformer": Architecture("Segformer", STAGES | {
        "num_encoder_blocks": 2, "sr_ratios": [2, 1], "patch_sizes": [3, 3], "strides": [2, 2],
        "num_attention_heads": [1, 2], "mlp_ratios": [2, 2]}, image(16)),
    "cvt": Architecture("Cvt", {
        "embed_dim": [8, 8, 16], "num_heads": [1, 2, 2], "depth": [1, 2, 3], "image_size": 32},
        image(32)),
    "hubert": Architecture("Hubert", WAVE, SAMPLES),
    "speech2text": Architecture("Speech2Text", BART | {
        "input_feat_per_channel": 10, "conv_channels": 20, "max_source_positions": 40,
        "max_target_positions": 8},
        (given("input_features", batch=(1, 3), time=(5, 40), features=10), TARGET)),
}
# fmt: on
