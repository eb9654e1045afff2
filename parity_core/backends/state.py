"""A model's state as it was found: weights, statistics, and plain attributes such as a cache."""

import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from operator import is_
from types import SimpleNamespace
from typing import Any

import numpy as np

from parity_core.arrays import Array
from parity_core.backends.framework import Framework, Restorer
from parity_core.backends.loaded import framework_of, framework_of_tensor, frameworks
from parity_core.source_lines import is_users_file

# How far below a layer containers are followed, and the most items that one may have.
DEPTH, MOST_ITEMS = 4, 10_000
# Trained weights beyond this many values are not copied: a forward pass does not write to them.
COPIED_VALUES = 16_000_000


class State:
    def __init__(self) -> None:
        # By the id of what it restores: (that object, its owner's path, how).
        self._kept: dict[int, tuple[Any, str, Restorer | None]] = {}
        self._copied = 0
        # Seeds move on from run to run, or dropout would look repeatable.
        self._seeds: list[tuple[Framework, Any, Array]] = []

    def __contains__(self, layer: object) -> bool:
        return id(layer) in self._kept

    def remember_layer(self, layer: Any, path: str, framework: Framework) -> None:
        self._kept[id(layer)] = (layer, path, None)
        for weight in framework.own_weights(layer, path):
            self.remember(weight.variable, path)
        for seed in framework.seed_variables(layer):
            self._seeds.append((framework, seed, framework.to_numpy(seed)))
        for table, ignored in framework.attribute_tables(layer):
            self._remember_table(table, path, DEPTH, ignored)

    def remember(self, value: Any, path: str, depth: int = DEPTH) -> None:
        if id(value) in self._kept or not depth or isinstance(value, int | float | str | None):
            return
        if framework := framework_of_tensor(value):
            is_trained = framework.is_variable(value) and framework.is_trainable(value)
            self._copied += int(np.prod(tuple(value.shape))) * is_trained
            may_copy = not is_trained or self._copied <= COPIED_VALUES
            self._kept[id(value)] = (value, path, framework.restorer(value, may_copy))
        elif isinstance(value, np.ndarray):
            if value.flags.writeable and value.size <= MOST_ITEMS and value.dtype.kind in "fiub":
                self._kept[id(value)] = (value, path, partial(_put_array, value, value.copy()))
        elif isinstance(value, dict):
            self._remember_table(value, path, depth - 1)
        elif isinstance(value, list | deque | tuple):
            if len(value) <= MOST_ITEMS:
                put = None if isinstance(value, tuple) else partial(_put_items, value, list(value))
                self._kept[id(value)] = (value, path, put)
                for item in value:
                    self.remember(item, path, depth - 1)
        elif is_plain_object(value):
            self._remember_table(vars(value), path, depth - 1)

    def restore(self, thoroughly: bool) -> list[str]:
        """The paths of the layers whose state had changed."""
        changed = (path for _, path, put in self._kept.values() if put and put(thoroughly))
        return list(dict.fromkeys(changed))

    def restore_seeds(self) -> None:
        _put_seeds(self._seeds)

    def seeds_now(self) -> Callable[[], None]:
        """A function that puts the seeds back to where they are."""
        return partial(_put_seeds, [(f, seed, f.to_numpy(seed)) for f, seed, _ in self._seeds])

    def _remember_table(
        self, table: dict[Any, Any], path: str, depth: int, ignored: frozenset[str] = frozenset()
    ) -> None:
        if id(table) not in self._kept and len(table) <= MOST_ITEMS:
            self._kept[id(table)] = (table, path, partial(_put_table, table, dict(table), ignored))
            for key in table.keys() - ignored:
                self.remember(table[key], path, depth)


def is_plain_object(value: Any) -> bool:
    """An instance of a class of the user's, which is no layer."""
    if isinstance(value, type) or not hasattr(value, "__dict__") or framework_of(value):
        return False
    module = sys.modules.get(type(value).__module__)
    file = getattr(module, "__file__", None) or ""
    is_built_in = type(value).__module__ in sys.builtin_module_names
    return isinstance(value, SimpleNamespace) or (not is_built_in and is_users_file(file))


def _put_seeds(seeds: list[tuple[Framework, Any, Array]]) -> None:
    # Layers may share a generator, and the earliest note of it is the true one.
    for framework, seed, values in reversed(seeds):
        framework.assign(seed, values)


def _put_array(array: Any, before: Any, thoroughly: bool) -> bool:
    changed = array.tobytes() != before.tobytes()
    if changed:
        array[...] = before
    return changed


def _put_items(items: Any, before: list[Any], thoroughly: bool) -> bool:
    if (len(items) == len(before) and all(map(is_, items, before))) or _is_built_in_a_run(items):
        return False
    # Not through a subclass, since Keras and TensorFlow track what their lists are given.
    base: Any = deque if isinstance(items, deque) else list
    base.clear(items)
    base.extend(items, before)
    with suppress(AttributeError):
        items._storage[:] = before  # TensorFlow's list wrapper keeps its items there.
    return True


def _put_table(
    table: dict[Any, Any], before: dict[Any, Any], ignored: frozenset[str], thoroughly: bool
) -> bool:
    if len(table) == len(before) and all(map(is_, table.values(), before.values())):
        return False
    changed = False
    for key in (table.keys() | before.keys()) - ignored:
        now, was = table.get(key, table), before.get(key, table)
        if now is was or (_is_built_in_a_run(now) and not _is_built_in_a_run(was)):
            continue
        changed = True
        if key in before:
            table[key] = was
        else:
            del table[key]
    return changed


def _is_built_in_a_run(value: Any) -> bool:
    """A layer or weight that a first call has made must stay, or each call would draw it anew."""
    items = value if isinstance(value, list | tuple | deque) else [value]
    return any(f.is_layer(item) or f.is_variable(item) for item in items for f in frameworks())
