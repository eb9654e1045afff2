"""Names for the variables of a TensorFlow checkpoint, from the graph of objects saved in it.

TensorFlow keys a variable by the shortest path to it. That often runs through a list, such as an
optimizer's or a SavedModel's `variables`, though a layer holds the same variable by name.
"""

from collections import deque
from typing import Any

import numpy as np

from weight_transfer.errors import CheckpointError

_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
_VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"


def variable_names(reader: Any) -> dict[str, str]:
    """Key -> name, for a checkpoint that is saved by object. In others the key is the name."""
    from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph

    if not reader.has_tensor(_GRAPH):
        return {}
    nodes = TrackableObjectGraph.FromString(reader.get_tensor(_GRAPH)).nodes
    paths = _attribute_paths(nodes)
    names, own_names = {}, {}
    for index, node in enumerate(nodes):
        for saved in (a for a in node.attributes if a.checkpoint_key.endswith(_VALUE)):
            name = saved.checkpoint_key.removesuffix(_VALUE)
            names[saved.checkpoint_key] = paths.get(index, name) if _in_list(name) else name
            own_names[saved.checkpoint_key] = saved.full_name
    if all(map(_in_list, names.values())):
        # Counters and seeds may share a name: they are no weights.
        types = reader.get_variable_to_dtype_map()
        floats = {key: name for key, name in own_names.items() if types[key].is_floating}
        return names | _distinct(floats, reader)
    # Keras 3 keeps a kernel in a private attribute, behind a property of the usual name.
    taken = set(names.values())
    for key, name in names.items():
        layer, slash, attribute = name.rpartition("/")
        if attribute == "_kernel" and f"{layer}{slash}kernel" not in taken:
            names[key] = f"{layer}{slash}kernel"
    return names


def _in_list(path: str) -> bool:
    return path.rpartition("/")[2].isdigit()


def _attribute_paths(nodes: Any) -> dict[int, str]:
    """For each object, the shortest path that ends in a name and not in a position."""
    named: dict[int, str] = {}
    waiting, seen = deque([(0, "")]), {0}
    while waiting:
        index, prefix = waiting.popleft()
        for child in nodes[index].children:
            path = prefix + child.local_name
            if not _in_list(path):
                named.setdefault(child.node_id, path)
            if child.node_id not in seen:
                seen.add(child.node_id)
                waiting.append((child.node_id, f"{path}/"))
    return named


def _distinct(own_names: dict[str, str], reader: Any) -> dict[str, str]:
    """With no layers in the graph, only the names that the variables were made with are left.
    Keras 3.12 exports each variable twice."""
    firsts: dict[str, str] = {}
    for key, name in own_names.items():
        first = firsts.setdefault(name, key)
        if first != key and not np.array_equal(reader.get_tensor(first), reader.get_tensor(key)):
            raise CheckpointError(
                "its object graph lists the variables without their layers, and calls "
                f"{[*own_names.values()].count(name)} of them {name!r}, so they cannot be told "
                "apart; save the model with save_weights or tf.train.Checkpoint"
            )
    return own_names
