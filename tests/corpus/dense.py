"""Dense stacks with functional activations, nested outputs and a plain function as the port."""

import keras
import tensorflow as tf
import torch
from torch import nn
from torch.nn import functional as F

from layerparity import Input

from .entry import family
from .weights import copy_layers, edit_kernel, keras_weights, randomized


class ActorCritic(nn.Module):
    def __init__(self):
        super().__init__()
        self.observe = nn.Linear(6, 12)
        self.aim = nn.Linear(3, 12)
        self.trunk = nn.Linear(12, 12)
        self.policy = nn.Linear(12, 4)
        self.value = nn.Linear(12, 1)

    def forward(self, state, goal):
        x = F.relu(self.observe(state) + self.aim(goal))
        x = torch.tanh(self.trunk(x))
        return {"policy": F.log_softmax(self.policy(x), dim=-1), "value": self.value(x)}


def actor_critic(fault):
    reference = randomized(ActorCritic())
    dense = keras.layers.Dense
    state, goal = keras.Input((6,)), keras.Input((3,))
    x = keras.ops.relu(dense(12, name="state_in")(state) + dense(12, name="goal_in")(goal))
    x = dense(12, activation=None if fault == "missing_tanh" else "tanh", name="shared")(x)
    outputs = {"policy": dense(4, "log_softmax", name="pi")(x), "value": dense(1, name="v")(x)}
    port = keras.Model([state, goal], outputs)
    copy_layers(
        reference, port, state_in="observe", goal_in="aim", shared="trunk", pi="policy", v="value"
    )
    if fault == "untransposed_kernel":  # square, so it loads without complaint
        edit_kernel(port.get_layer("shared"), lambda kernel: kernel.T)
    return reference, port, Input(batch=(1, 5), state=6), Input(batch=(1, 5), goal=3)


def function_port(fault):
    reference = randomized(nn.Sequential(nn.Linear(6, 10), nn.GELU(), nn.Linear(10, 4)))
    up, down = keras.layers.Dense(10), keras.layers.Dense(4)
    for layer, module in [(up, reference[0]), (down, reference[2])]:
        layer.build((None, module.in_features))
        layer.set_weights(keras_weights(module))

    def port(frames):
        return down(tf.nn.gelu(up(frames), approximate=fault == "tanh_gelu"))

    return reference, port, Input(batch=(1, 4), time=(3, 12), features=6)


ENTRIES = [
    *family(
        actor_critic,
        untransposed_kernel=("kernel-layout", "trunk"),
        missing_tanh=("activation", ""),  # It is a call in the model's own code.
    ),
    *family(function_port, tanh_gelu=("activation", "1")),
]
