"""Whole published models, filled with no mapping and then checked. It needs transformers 4.57."""

from collections import OrderedDict

import keras
import transformers
from huggingface_hub import hf_hub_download
from keras import layers
from safetensors.torch import load_file
from torch import nn

from layerparity import Input, Lengths, assert_parity
from weight_transfer import transfer


def test_minilm():
    reference = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    port = transformers.TFBertModel(reference.config)
    ids = Input(batch=(1, 3), time=(1, 48)).tokens(30_522).keyword("input_ids", "input_ids")
    mask = Lengths().as_mask().keyword("attention_mask", "attention_mask")
    transfer(reference, port, example=(ids, mask))
    print(assert_parity(reference, port, ids, mask))


def normed_conv(x, filters, size, stride=1):
    x = layers.Conv2D(filters, size, stride, use_bias=False)(layers.ZeroPadding2D(size // 2)(x))
    return layers.BatchNormalization(epsilon=1e-5)(x)


def resnet18():
    given = keras.Input((None, None, 3))
    x = layers.ReLU()(normed_conv(given, 64, 7, 2))
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    for filters in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = filters // x.shape[-1]
        shortcut = x if stride == 1 else normed_conv(x, filters, 1, stride)
        x = normed_conv(layers.ReLU()(normed_conv(x, filters, 3, stride)), filters, 3)
        x = layers.ReLU()(x + shortcut)
    return keras.Model(given, layers.Dense(1000)(layers.GlobalAveragePooling2D()(x)))


class Block(nn.Module):
    """Under the checkpoint's names. timm itself needs a torchvision built for this very torch."""

    def __init__(self, given, made):
        super().__init__()
        stride = made // given
        self.conv1, self.bn1 = (
            nn.Conv2d(given, made, 3, stride, 1, bias=False),
            nn.BatchNorm2d(made),
        )
        self.conv2, self.bn2 = nn.Conv2d(made, made, 3, 1, 1, bias=False), nn.BatchNorm2d(made)
        shortcut = nn.Conv2d(given, made, 1, stride, bias=False), nn.BatchNorm2d(made)
        self.downsample = nn.Sequential(*shortcut[: 2 * (stride > 1)])

    def forward(self, x):
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        return (y + self.downsample(x)).relu()


def published_resnet18():
    parts = {"conv1": nn.Conv2d(3, 64, 7, 2, 3, bias=False), "bn1": nn.BatchNorm2d(64)}
    parts |= {"act1": nn.ReLU(), "maxpool": nn.MaxPool2d(3, 2, 1)}
    for index, width in enumerate((64, 128, 256, 512), 1):
        parts[f"layer{index}"] = nn.Sequential(
            Block(max(width // 2, 64), width), Block(width, width)
        )
    parts |= {"pool": nn.AdaptiveAvgPool2d(1), "flat": nn.Flatten(), "fc": nn.Linear(512, 1000)}
    model = nn.Sequential(OrderedDict(parts))
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    return model.eval()


def test_resnet18():
    reference, port = published_resnet18(), resnet18()
    image = Input(batch=(1, 2), channels=3, height=(32, 80), width=(32, 80))
    image = image.port_order("batch", "height", "width", "channels")
    transfer(reference, port, example=image)
    print(assert_parity(reference, port, image))
