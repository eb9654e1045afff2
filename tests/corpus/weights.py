"""Random weights and their conversion, independent of the code under test.

Weights are always drawn on the torch side and copied to Keras, whichever is the reference.
A fault in the weights is then applied to the port.
"""

import numpy as np
import torch
from torch import nn

BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d)
NORMS = (*BATCH_NORMS, nn.LayerNorm, nn.GroupNorm)


@torch.no_grad()
def randomized(model):
    """The model in eval mode, with no zero bias or unit scale left to hide a fault."""
    for module in model.modules():
        for parameter in module.parameters(recurse=False):
            is_kernel = parameter.ndim > 1
            parameter.normal_(std=parameter[0].numel() ** -0.5 if is_kernel else 0.3)
        if isinstance(module, NORMS):
            module.weight.uniform_(0.5, 1.5)
        if isinstance(module, BATCH_NORMS):
            module.running_mean.normal_(std=0.5)
            module.running_var.uniform_(0.2, 2.0)
    return model.eval()


def array(tensor):
    return tensor.detach().numpy().copy()


def keras_weights(module):
    """The weights of a torch layer, in the order and layout of its Keras counterpart."""
    if isinstance(module, nn.RNNBase):
        directions = ["l0", "l0_reverse"] if module.bidirectional else ["l0"]
        return [weight for suffix in directions for weight in _recurrent_weights(module, suffix)]
    weights = [array(parameter) for parameter in module.parameters()]
    if isinstance(module, BATCH_NORMS):
        return [*weights, array(module.running_mean), array(module.running_var)]
    if isinstance(module, (*NORMS, nn.Embedding)):
        return weights
    kernel, *bias = weights
    kernel = kernel.transpose(*range(2, kernel.ndim), 1, 0)
    if getattr(module, "groups", 1) > 1:  # depthwise: (..., channels, multiplier)
        kernel = kernel.reshape(*module.kernel_size, module.groups, -1)
    return [kernel, *bias]


def _recurrent_weights(module, suffix):
    weights = [
        array(getattr(module, f"{name}_{suffix}"))
        for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    ]
    if isinstance(module, nn.GRU):  # torch: reset, update, new; Keras: update, reset, new
        kernel, recurrent, *biases = (reorder_gates(weight, (1, 0, 2)) for weight in weights)
        return [kernel.T, recurrent.T, np.stack(biases)]
    kernel, recurrent, *biases = weights
    return [kernel.T, recurrent.T, sum(biases)]


def reorder_gates(weight, order, axis=0):
    gates = np.split(weight, len(order), axis)
    return np.concatenate([gates[index] for index in order], axis)


def copy_layers(model, keras_model, **names):
    """Copy each `keras_name="torch.name"` from the torch model to the Keras model."""
    for keras_name, torch_name in names.items():
        weights = keras_weights(model.get_submodule(torch_name))
        keras_model.get_layer(keras_name).set_weights(weights)


def edit_kernel(layer, edit):
    kernel, *others = layer.get_weights()
    layer.set_weights([edit(kernel), *others])
