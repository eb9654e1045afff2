"""Models of timm, torchvision, torchaudio and transformers 5 as they come, in tiny sizes."""

import sys
from contextlib import suppress
from importlib.util import find_spec, module_from_spec

import torch
from corpus.weights import randomized
from torch import nn

from layerparity import Input, Lengths


def without_compiled_parts():
    """Those of torchvision and torchaudio load only beside the build of torch that they were made
    for. No model here needs them."""
    with suppress(RuntimeError):
        import torchvision
    if "torchvision" not in sys.modules:
        for name in ("nms", "qnms"):
            torch.library.define(f"torchvision::{name}", "(Tensor a, Tensor b, float c) -> Tensor")
        import torchvision  # noqa: F401
    if "torchaudio" not in sys.modules:  # Its own file is never run.
        sys.modules["torchaudio"] = module_from_spec(find_spec("torchaudio"))


def images(size):
    return Input(batch=(1, 2), channels=3, height=size, width=size)


def of_timm(name, size, **settings):
    import timm

    return randomized(timm.create_model(name, num_classes=5, **settings)), images(size)


def raft():
    from torchvision.models.optical_flow import raft_small

    class TwoUpdates(nn.Module):
        def __init__(self):
            super().__init__()
            self.raft = raft_small()

        def forward(self, first, second):
            return self.raft(first, second, num_flow_updates=2)

    image = Input(batch=1, channels=3, height=128, width=128).within(-1, 1)
    return TwoUpdates().eval(), image, image


def emformer():
    from torchaudio.models import Emformer

    sizes = {"left_context_length": 3, "right_context_length": 1, "max_memory_size": 2}
    model = Emformer(8, 2, 16, 2, 4, dropout=0.1, **sizes)
    return randomized(model), Input(batch=(1, 3), time=(5, 21), features=8), Lengths()


def conv_tasnet():
    from torchaudio.models import ConvTasNet

    sizes = {"msk_num_feats": 4, "msk_num_hidden_feats": 6, "msk_num_layers": 2}
    model = ConvTasNet(2, 4, 8, msk_num_stacks=2, **sizes)
    return randomized(model), Input(batch=(1, 2), channels=1, time=(8, 40))


def of_transformers(name, **settings):
    import transformers

    sizes = {"vocab_size": 30, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2}
    config = transformers.AutoConfig.for_model(name, **sizes, num_attention_heads=4, **settings)
    model = randomized(transformers.AutoModelForCausalLM.from_config(config))
    mask = Lengths().as_mask().keyword("attention_mask", "attention_mask")
    return model, Input(batch=(1, 3), time=(1, 12)).tokens(30), mask


DROPS = {"drop_path_rate": 0.2, "drop_rate": 0.1}
MODELS = {
    "efficientnet": lambda: of_timm("test_efficientnet", (32, 40), **DROPS),
    "swin": lambda: of_timm(
        "swin_tiny_patch4_window7_224",
        32,
        img_size=32,
        window_size=4,
        embed_dim=8,
        depths=(2, 2),
        num_heads=(2, 4),
    ),
    "vit": lambda: of_timm(
        "vit_tiny_patch16_224", 32, img_size=32, embed_dim=12, depth=3, num_heads=3, **DROPS
    ),
    "convnext": lambda: of_timm(
        "convnext_atto", (32, 48), dims=(4, 8, 12, 16), depths=(1, 1, 2, 1), **DROPS
    ),
    "raft": raft,
    "emformer": emformer,
    "conv_tasnet": conv_tasnet,
    "mixtral": lambda: of_transformers("mixtral", num_key_value_heads=2, num_local_experts=4),
}
