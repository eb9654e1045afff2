"""Whole models of several kinds, each with its inputs."""

import torch
from corpus.weights import randomized
from torch import nn

from layerparity import Input, Lengths

FRAMES = Input(batch=(1, 2), time=(2, 6), features=8)


def encoder():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    mask = Lengths().as_mask(bool, real=False).keyword("src_key_padding_mask", None)
    return randomized(nn.TransformerEncoder(layer, 2, nn.LayerNorm(8))), FRAMES, mask


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(8, 3, 2, batch_first=True, bidirectional=True, dropout=0.2)
        self.head = nn.Linear(6, 4)

    def forward(self, x):
        frames, (state, _) = self.lstm(x)
        return {"tags": self.head(frames), "summary": state[-1]}


class Residual(nn.Module):
    def __init__(self, given, made):
        super().__init__()
        stride = made // given
        self.conv, self.norm = (
            nn.Conv2d(given, made, 3, stride, 1, bias=False),
            nn.BatchNorm2d(made),
        )
        self.shortcut = nn.Conv2d(given, made, 1, stride)
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x):
        out = self.norm(self.conv(x))
        out += self.shortcut(x)
        return self.relu(out)


def resnet():
    stem = nn.Conv2d(3, 4, 3, padding=1), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.1), nn.Linear(16, 5)
    model = randomized(nn.Sequential(*stem, Residual(4, 8), Residual(8, 16), *head))
    return model, Input(batch=2, channels=3, height=(12, 15), width=14)


class Tied(nn.Module):
    """Its head is its table, and parts of it are frozen."""

    def __init__(self):
        super().__init__()
        self.table, self.mix = nn.Embedding(9, 4, padding_idx=0), nn.Linear(4, 4)
        self.output, self.norm = nn.Linear(4, 9), nn.BatchNorm1d(4, momentum=0.3)
        self.output.weight = self.table.weight
        self.mix.requires_grad_(False)
        self.norm.weight.requires_grad_(False)

    def forward(self, ids):
        hidden = self.norm(self.mix(self.table(ids)).mT).mT
        return self.output(torch.tanh(hidden))


MODELS = {
    "encoder": encoder,
    "tagger": lambda: (randomized(Tagger()), FRAMES),
    "resnet": resnet,
    "tied": lambda: (randomized(Tied()), Input(batch=2, time=(2, 5)).tokens(9)),
}
