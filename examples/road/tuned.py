"""The torch Conformer with the weights that came back from Keras."""

import torch

from examples import conformer


def build():
    model, *inputs = conformer.build()
    model.load_state_dict(torch.load("tuned.pt"))
    return model, *inputs
