"""TensorFlow checkpoints, by name or by object, as in a SavedModel. This loads TensorFlow."""

import glob
import re
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from weight_transfer.errors import CheckpointError
from weight_transfer.files.checkpoint import HEADER_LIMIT, Checkpoint, Tensor, require_within
from weight_transfer.files.object_graph import variable_names


def read_tf_checkpoint(prefix: Path, stack: ExitStack) -> Checkpoint:
    require_within(Path(f"{prefix}.index").stat().st_size, HEADER_LIMIT, "the index")
    shards = [p.name for p in prefix.parent.iterdir() if p.name.startswith(f"{prefix.name}.data-")]
    counts = [int(found[1]) for name in shards if (found := re.search(r"-of-(\d+)$", name))]
    if len(counts) < max(counts, default=1):
        raise CheckpointError(
            f"a shard {prefix.name}.data-* is missing; copy all of them beside the .index file"
        )
    if glob.has_magic(str(prefix)):  # TensorFlow would take the path for a pattern.
        plain = Path(stack.enter_context(tempfile.TemporaryDirectory()), "model")
        for name in (f"{prefix.name}.index", *shards):
            link = Path(f"{plain}{name.removeprefix(prefix.name)}")
            link.symlink_to(prefix.with_name(name).resolve())
        prefix = plain
    import tensorflow as tf

    reader = tf.train.load_checkpoint(str(prefix))
    shapes = reader.get_variable_to_shape_map()
    names = variable_names(reader)
    # Optimizer slots are stored under the name of the variable that they belong to.
    tensors = {
        names.get(name, name): Tensor(tuple(shape), partial(reader.get_tensor, name))
        for name, shape in sorted(shapes.items())
        if ".OPTIMIZER_SLOT" not in name and name.rpartition("/")[0] not in shapes
    }
    return Checkpoint("TensorFlow checkpoint", tensors)
