"""Programs of torch.export, and their .pt2 files."""

import io
import operator
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree

from parity_core import nesting
from parity_core.arrays import Array, Arrays, numpy_dtype
from parity_core.backends.exported.damage import require_whole_archive
from parity_core.backends.exported.inside import FileOperation, Inside
from parity_core.backends.exported.side import ExportedSide
from parity_core.backends.inventory import Inventory
from parity_core.backends.pytorch import FRAMEWORK
from parity_core.backends.pytorch.signatures import name_of, tensors_in
from parity_core.operations import Effect, effect_of
from parity_core.quantisation import Storage
from parity_core.rounding import PRECISIONS, of_most_values
from parity_core.side import Convention
from parity_core.specs import ANY_SIZE, TensorSpec

REMEDY = "save it again with torch.export.save, from this version of torch"


class ProgramSide(ExportedSide):
    def __init__(self, model: Any, convention: Convention, training: bool | None) -> None:
        self._program = model
        if isinstance(model, Path):
            with model.open("rb") as file:  # It would take a path's suffix only in lower case.
                self._program = torch.export.load(file)
        self._module = self._program.module()
        self._inputs = self._module.graph.find_nodes(op="placeholder")
        takes = [
            TensorSpec(
                node.name, numpy_dtype(FRAMEWORK.dtype_name(x)), tuple(map(self._range, x.shape))
            )
            for node in self._inputs
            if isinstance(x := node.meta.get("val"), torch.Tensor)
        ]
        name = model.name if isinstance(model, Path) else "the exported program"
        super().__init__(name, takes, convention, training)
        self._learn(_storage_of(self._module))
        self._state = Inventory(self._module).state

    def _put_back(self) -> None:
        self.changed_layers = self._state.restore(thoroughly=False)

    def close(self) -> None:
        self._state.restore(thoroughly=True)

    def _range(self, size: Any) -> tuple[int, int]:
        if isinstance(size, int) or size.node.expr.is_number:
            return int(size), int(size)
        allowed = self._program.range_constraints.get(size.node.expr)
        # Export assumes 2 or more of every free size, but holds only a higher bound against it.
        low, high = (allowed.lower, allowed.upper) if allowed else ANY_SIZE
        return int(low) if low > 2 else 0, int(min(high, ANY_SIZE[1]))

    def _flat(self, feed: Arrays) -> list[Any]:
        """Each input goes to the device that it was exported for."""
        given = iter(feed)
        examples = (node.meta.get("val") for node in self._inputs)
        return [
            FRAMEWORK.to_tensor(next(given), x) if isinstance(x, torch.Tensor) else x
            for x in examples
        ]

    def _call(self, feed: Arrays) -> dict[nesting.Path, Array]:
        args, kwargs = _pytree.tree_unflatten(self._flat(feed), self._program.call_spec.in_spec)
        with torch.no_grad():
            leaves = nesting.leaves(self._module(*args, **kwargs))
        return {path: FRAMEWORK.to_numpy(torch.as_tensor(y)) for path, y in leaves}

    def _inside(self, feed: Arrays) -> Inside:
        watcher = _Watcher(self._module)
        with torch.no_grad():
            results = watcher.run(*self._flat(feed), enable_io_processing=False)
        structure = _pytree.tree_unflatten(results, self._program.call_spec.out_spec)
        outputs = {path: watcher.names[id(y)] for path, y in nesting.leaves(structure)}
        return Inside(watcher.tensors, watcher.steps, [s.name for s in self.takes], outputs)


opened = ProgramSide
require_whole = require_whole_archive


def _storage_of(module: Any) -> Storage:
    weights = ((FRAMEWORK.dtype_name(each), each.numel()) for each in module.parameters())
    halves, unknown = [of_most_values(weights)], None
    graphs = (each.graph for each in module.modules() if isinstance(each, torch.fx.GraphModule))
    for node in (node for graph in graphs for node in graph.nodes if node.op == "call_function"):
        name = name_of(node.target)[0]
        if "quantize" in name:
            unknown = f"rounds by {name}"
        if effect_of(name) is not Effect.MOVES or name in ("to", "_to_copy"):
            made = map(FRAMEWORK.dtype_name, tensors_in(node.meta.get("val")))
            halves += [PRECISIONS[dtype] for dtype in made if dtype in PRECISIONS]
    return Storage(computed_halves=[each for each in halves if each.is_coarse], unknown=unknown)


class _Watcher(torch.fx.Interpreter):
    def __init__(self, module: Any) -> None:
        super().__init__(module, garbage_collect_values=False)
        self.names: dict[int, str] = {}
        self.tensors: dict[str, Array] = {}
        self.steps: list[FileOperation] = []

    def run_node(self, node: Any) -> Any:
        args, kwargs = self.fetch_args_kwargs_from_env(node)
        inputs = [self.names.get(id(each)) for each in tensors_in([args, [*kwargs.values()]])]
        result = super().run_node(node)
        if node.op == "output" or node.target is operator.getitem:
            return result
        made = list(tensors_in(result))
        own = node.target if node.op == "get_attr" else node.name
        names = [own + f"[{index}]" * (len(made) > 1) for index in range(len(made))]
        for name, tensor in zip(names, made, strict=True):
            self.names[id(tensor)], self.tensors[name] = name, FRAMEWORK.to_numpy(tensor)
        if made and node.op == "call_function":
            operation = name_of(node.target)[0]
            moves = effect_of(operation) in (Effect.MOVES, Effect.DRAWS)
            self.steps.append(FileOperation(node.name, operation, moves, inputs, names))
        return result


def save_for_all_sizes(program: Any, conditions: Sequence[str], path: Path) -> None:
    """Export assumes that no size is 1 wherever it works out strides, and would refuse an input
    that gives one frame. For a graph that is right there too, only `conditions` are kept."""
    for size, allowed in program.range_constraints.items():
        program.range_constraints[size] = type(allowed)(1, allowed.upper)
    program._guards_code = list(conditions)
    torch.export.save(program, written := io.BytesIO())  # It aborts if a write to disk fails.
    path.write_bytes(written.getbuffer())
