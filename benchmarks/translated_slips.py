"""Slips planted in translations of other people's models, in both directions.

Each changes one operator, number, name or argument in model.py. The changed line is the truth. Only
slips that still run and make a difference count. `-- NAME...` chooses models, and prints each miss.
"""

import ast
import random
import runpy
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout, suppress
from functools import partial
from io import StringIO
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.measuring import show
from benchmarks.slips import use_one_core
from layerparity import check, translate
from parity_core.backends import side_for
from parity_core.space import Case, Space

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from mutations import replacements
from upstream.zoo import MORE, ZOO

SLIPS_OF_EACH = 20
# An original in TensorFlow has the prefix. Once the diagnosis is tuned on one of these, replace it.
IN_TENSORFLOW = "tf-"
MODELS = ["efficientformer", "tf-mpnet", "speech2text", "tf-xlnet", "swin", "tf-pegasus"]


def slips_in(source):
    """(line, the changed source), for the methods of the port's own classes."""
    lines, tree = source.splitlines(keepends=True), ast.parse(source)
    classes = [each for each in tree.body if isinstance(each, ast.ClassDef)]
    methods = [
        each for owner in classes for each in owner.body if isinstance(each, ast.FunctionDef)
    ]
    bodies = [each.body for each in methods if each.name in ("__init__", "call", "forward")]
    for statement in (each for body in bodies for each in body):
        for node in ast.walk(statement):
            if isinstance(node, ast.expr) and node.lineno == node.end_lineno:
                line = lines[node.lineno - 1]
                for text in replacements(node, source):
                    changed = line[: node.col_offset] + text + line[node.end_col_offset :]
                    yield (
                        node.lineno,
                        "".join([*lines[: node.lineno - 1], changed, *lines[node.lineno :]]),
                    )


def running_port(path, inputs):
    """None if the slip keeps it from loading or running."""
    space = Space(inputs)
    with suppress(Exception):
        port = runpy.run_path(str(path))["load"]()
        side = side_for(port, space.conventions()[1])
        side.run(space.arrays(Case(space.roomy_shape())))
        return port
    return None


def scores_of(name, is_verbose=False):
    """For each slip: whether the first fault is on its line, and whether it is the only one."""
    architecture = (ZOO | MORE)[name.removeprefix(IN_TENSORFLOW)]
    original = architecture.pair()[1] if name.startswith(IN_TENSORFLOW) else architecture.in_torch()
    inputs = architecture.inputs
    scores = []
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        with redirect_stdout(StringIO()):
            assert translate(original, *inputs, to=folder, training=False, examples=0)
        slips = list(slips_in(Path(folder, "model.py").read_text()))
        random.Random(0).shuffle(slips)
        for number, (line, source) in enumerate(slips):
            path = Path(folder, f"slip_{number}.py")
            path.write_text(source)
            if (port := running_port(path, inputs)) is None:
                continue
            report = check(original, port, *inputs, examples=0)
            if report.verdict != "different":
                continue
            scores.append((report.port_source == f"{path}:{line}", len(report.faults) == 1))
            if is_verbose and not all(scores[-1]):
                print(
                    f"## {name} {line}: {source.splitlines()[line - 1].strip()}\n{report}",
                    flush=True,
                )
            if len(scores) == SLIPS_OF_EACH:
                break
    return scores


def summarise(measure, scores, target=""):
    line, one = np.mean(scores, axis=0)
    show(f"{measure} ({len(scores)})", f"very line {line:.0%}, one fault {one:.0%}", target)


def main(chosen):
    names = chosen or MODELS
    with ProcessPoolExecutor(2, get_context("spawn"), use_one_core) as pool:
        results = list(pool.map(partial(scores_of, is_verbose=bool(chosen)), names))
    for name, scores in zip(names, results, strict=True):
        summarise(name, scores)
    summarise("all slips", [each for scores in results for each in scores], "85%, 95%")


if __name__ == "__main__":
    main(sys.argv[1:])
