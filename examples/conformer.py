"""A Conformer encoder with relative attention, in PyTorch. conformer_port.py has it in Keras.

layerparity translate examples/conformer.py:build out
"""

import math

import torch
from torch import nn
from torch.nn import functional as F

from layerparity import Input, Lengths

INPUTS = Input(batch=(1, 3), time=(7, 80), features=20), Lengths()


class Subsampling(nn.Module):
    def __init__(self, features, channels, width):
        super().__init__()
        self.first = nn.Conv2d(1, channels, 3, stride=2)
        self.second = nn.Conv2d(channels, channels, 3, stride=2)
        self.project = nn.Linear(channels * ((features - 3) // 4), width)

    def forward(self, x, lengths):
        image = F.relu(self.first(x.unsqueeze(1)))
        image = F.relu(self.second(image))
        frames = image.permute(0, 2, 1, 3).flatten(2)
        return self.project(frames), (lengths - 3) // 4


class FeedForward(nn.Module):
    def __init__(self, width, hidden, dropout):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, hidden)
        self.drop = nn.Dropout(dropout)
        self.down = nn.Linear(hidden, width)

    def forward(self, x):
        hidden = F.silu(self.up(self.norm(x)))
        return self.down(self.drop(hidden))


class RelativeAttention(nn.Module):
    def __init__(self, width, heads, dropout):
        super().__init__()
        self.heads, self.size = heads, width // heads
        self.norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.position = nn.Linear(width, width, bias=False)
        self.content_bias = nn.Parameter(torch.randn(heads, self.size) / 3)
        self.position_bias = nn.Parameter(torch.randn(heads, self.size) / 3)
        self.drop = nn.Dropout(dropout)
        self.out = nn.Linear(width, width)

    def forward(self, x, table, real):
        batch, time, _ = x.shape
        x = self.norm(x)
        query = self.query(x).view(batch, time, self.heads, self.size)
        key = self.key(x).view(batch, time, self.heads, self.size)
        value = self.value(x).view(batch, time, self.heads, self.size)
        position = self.position(table).view(-1, self.heads, self.size)
        by_content = torch.einsum("bqhd,bkhd->bhqk", query + self.content_bias, key)
        by_offset = torch.einsum("bqhd,rhd->bhqr", query + self.position_bias, position)
        # The relative shift: row q moves left, until column k holds the offset q - k.
        padded = F.pad(by_offset, (1, 0)).reshape(batch, self.heads, 2 * time, time)
        by_position = padded[:, :, 1:].reshape(batch, self.heads, time, 2 * time - 1)[..., :time]
        scores = (by_content + by_position) / math.sqrt(self.size)
        weights = scores.masked_fill(~real[:, None, None, :], -1e9).softmax(-1)
        context = torch.einsum("bhqk,bkhd->bqhd", self.drop(weights), value)
        return self.out(context.flatten(2))


class Convolution(nn.Module):
    def __init__(self, width, kernel):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, 2 * width)
        self.depthwise = nn.Conv1d(width, width, kernel, padding=kernel // 2, groups=width)
        self.batch_norm = nn.BatchNorm1d(width)
        self.project = nn.Linear(width, width)

    def forward(self, x, real):
        gated = F.glu(self.expand(self.norm(x)))
        gated = gated.masked_fill(~real[:, :, None], 0.0)
        mixed = self.batch_norm(self.depthwise(gated.transpose(1, 2)))
        return self.project(F.silu(mixed).transpose(1, 2))


class Block(nn.Module):
    def __init__(self, width, heads, kernel, dropout):
        super().__init__()
        self.before = FeedForward(width, 4 * width, dropout)
        self.attention = RelativeAttention(width, heads, dropout)
        self.convolution = Convolution(width, kernel)
        self.after = FeedForward(width, 4 * width, dropout)
        self.norm = nn.LayerNorm(width)

    def forward(self, x, table, real):
        x = x + 0.5 * self.before(x)
        x = x + self.attention(x, table, real)
        x = x + self.convolution(x, real)
        x = x + 0.5 * self.after(x)
        return self.norm(x)


class Conformer(nn.Module):
    def __init__(self, features=20, width=24, heads=4, kernel=7, depth=2, tokens=11, dropout=0.1):
        super().__init__()
        self.width = width
        self.subsampling = Subsampling(features, width // 3, width)
        self.blocks = nn.ModuleList(Block(width, heads, kernel, dropout) for _ in range(depth))
        self.head = nn.Linear(width, tokens)

    def forward(self, x, lengths):
        x, lengths = self.subsampling(x, lengths)
        x = x * math.sqrt(self.width)
        time = x.shape[1]
        real = torch.arange(time) < lengths[:, None]
        offsets = torch.arange(time - 1, -time, -1).float()
        rates = torch.exp(torch.arange(0, self.width, 2).float() * (-math.log(1e4) / self.width))
        angles = offsets[:, None] * rates
        table = torch.cat([angles.sin(), angles.cos()], dim=-1)
        for block in self.blocks:
            x = block(x, table, real)
        return F.log_softmax(self.head(x), dim=-1), lengths


def build(**sizes):
    """With norms that are not at their initial 0 and 1, where a fault could hide."""
    torch.manual_seed(0)
    model = Conformer(**sizes).eval()
    for name, tensor in model.state_dict().items():
        if "norm" in name and tensor.is_floating_point():
            tensor += torch.rand(tensor.shape) / 2
    return model, *INPUTS
