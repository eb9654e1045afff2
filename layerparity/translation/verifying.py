"""The whole check of a translation: in inference, in training, and under tf.function."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import tensorflow as tf

from layerparity.checking import check
from layerparity.report import Report
from layerparity.translation.draft import Draft
from layerparity.views.text import short_source
from parity_core.arrays import Arrays
from parity_core.backends.pytorch.exporting import held_in_inference
from parity_core.errors import summary_of
from parity_core.inputs import Input
from parity_core.space import Space


def verified(
    draft: Draft,
    module: Any,
    port: Any,
    inputs: Sequence[Any],
    samples: list[Any],
    options: dict[str, Any],
) -> Report:
    importer = draft.importer
    samples = [*samples, *map(tuple, importer.outside)]
    report = check(module, port, *inputs, samples=samples, **options)
    if not report.ok:
        return report
    with ExitStack() as undo:
        for held in importer.held:
            undo.enter_context(held_in_inference(held))
        trained = check(
            module, port, *inputs, gradients=True, training=True, examples=0, seed=options["seed"]
        )
    if not trained.ok:
        return trained
    in_graph = _in_a_graph(module, port, inputs, [importer.example, *importer.outside])
    if in_graph.verdict == "different":
        return replace(in_graph, notes=["The port agrees eagerly, but not under tf.function."])
    paths = {each: path for path, each in module.named_modules()}
    notes = [
        *([] if in_graph.ok else [f"The port runs only eagerly: {in_graph.finding}"]),
        *(
            f"{paths.get(each) or 'The model'} {why}. That is left out."
            for each, why in importer.held.items()
        ),
        *(
            f"The port never takes the random branch at {short_source(line)}."
            for line in importer.random_branches
        ),
        *(
            f"Above some size, {short_source(step.line)} takes another path. "
            "The port refuses such sizes."
            for step in draft.program.limits
        ),
    ]
    return replace(
        report,
        cases=report.cases + trained.cases,
        resolution=max(report.resolution or 0.0, trained.resolution or 0.0),
        tried=[*report.tried, *trained.tried],
        notes=list(dict.fromkeys([*report.notes, *trained.notes, *notes])),
    )


def _in_a_graph(module: Any, port: Any, inputs: Sequence[Any], samples: list[Arrays]) -> Report:
    """Under tf.function, with each size unknown that the inputs leave free."""
    space = Space(inputs)
    keywords = space.conventions()[0].keywords or [None] * len(inputs)
    signature = []
    for item, array in zip(inputs, samples[0], strict=True):
        ranges = item.axes.values() if isinstance(item, Input) else [(0, 1)] * array.ndim
        shape = [low if low == high else None for low, high in ranges]
        signature.append(tf.TensorSpec(shape, array.dtype))

    try:
        graph = tf.function(
            lambda *given: _called(port, keywords, *given), autograph=False
        ).get_concrete_function(*signature)
    except Exception as error:  # TensorFlow has its own kinds.
        return Report("could not run", finding=summary_of(error))

    def original(*given: Any) -> Any:
        return _called(module, keywords, *given)

    return check(original, graph, samples=list(map(tuple, samples)), exact_inputs=True)


def _called(model: Any, keywords: Sequence[str | None], *given: Any) -> Any:
    named = {name: x for name, x in zip(keywords, given, strict=True) if name}
    return model(*(x for name, x in zip(keywords, given, strict=True) if not name), **named)
