"""A report as one web page, with no script and nothing to fetch."""

import math
from collections import defaultdict
from typing import Any

import jinja2

from layerparity.report import HeatMap, LayerResult, Report, Summary
from layerparity.views.text import (
    facts,
    headline,
    pair_rows,
    printable,
    property_rows,
    share,
    summary_headline,
)

# The bars of error / allowance span these powers of ten.
LOWEST, HIGHEST = -3, 7


def render(result: Report | Summary) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("layerparity.views", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    page = environment.get_template("report.html")
    shared = {"verdict": result.verdict, "allowed_at": _along_bar(1)}
    if isinstance(result, Report):
        return page.render(shared, summary=None, sections=[_section(result)])
    return page.render(
        shared,
        summary={"headline": summary_headline(result), "rows": pair_rows(result)},
        sections=[_section(report, f"{target}: ") for target, report in result.pairs.items()],
    )


def _section(report: Report, title: str = "") -> tuple[Any, ...]:
    return (
        report,
        printable(title) + headline(report),
        facts(report),
        property_rows(report.properties) if report.properties else [],
        [(layer, _bar(layer)) for layer in report.layers],
        _outcomes_by_size(report),
        _heat(report.heat_map) if report.heat_map else None,
    )


def _along_bar(ratio: float) -> float:
    power = min(max(math.log10(ratio or 1e-300), LOWEST), HIGHEST)
    return round(100 * (power - LOWEST) / (HIGHEST - LOWEST), 1)


def _bar(layer: LayerResult) -> float:
    return _along_bar(share(layer.error or 0, layer.allowance))


def _outcomes_by_size(report: Report) -> dict[str, list[tuple[int, str, str]]]:
    """For each axis that varies: (size, its worst outcome, all of its outcomes)."""
    seen: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for case in report.tried:
        for axis, size in case.shape.items():
            seen[axis][size].append(case.outcome)
    axes = {}
    for axis, sizes in sorted(seen.items(), key=lambda item: -len(item[1])):
        if len(sizes) > 1:
            axes[axis] = [
                (
                    size,
                    next((word for word in ("different", "equal") if word in outcomes), "neither"),
                    ", ".join(f"{outcomes.count(word)} {word}" for word in sorted(set(outcomes))),
                )
                for size, outcomes in sorted(sizes.items())
            ]
    return axes


def _heat(heat_map: HeatMap) -> dict[str, Any]:
    top = max(map(max, heat_map.rows))
    cells = [
        (x, y, round(0.2 + 0.8 * value / top, 2))
        for y, row in enumerate(heat_map.rows)
        for x, value in enumerate(row)
        if value > heat_map.allowance
    ]
    size = {"width": len(heat_map.rows[0]), "height": len(heat_map.rows)}
    return {"title": heat_map.title, "top": top, "cells": cells, **size}
