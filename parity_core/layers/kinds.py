"""The kinds of layer that both frameworks have."""

from enum import Enum


class Kind(Enum):
    LINEAR = "linear"  # Convolutions too: a dense layer is one with no window.
    TRANSPOSED = "transposed convolution"
    BATCH_NORM = "batch norm"
    GROUP_NORM = "group norm"
    LAYER_NORM = "layer norm"
    EMBEDDING = "embedding"
    ATTENTION = "attention"
    LSTM = "LSTM"
    GRU = "GRU"
    RNN = "RNN"
    POOLING = "pooling"
    DROPOUT = "dropout"
    OTHER = "other"

    @property
    def is_norm(self) -> bool:
        return self in (Kind.BATCH_NORM, Kind.GROUP_NORM, Kind.LAYER_NORM)

    @property
    def is_recurrent(self) -> bool:
        return self in (Kind.LSTM, Kind.GRU, Kind.RNN)
