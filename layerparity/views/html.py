"""A report as one web page, with no script and nothing to fetch.

This file turns a report into the plain rows and numbers that the template `report.html` lays out.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from textwrap import dedent
from typing import Any, NamedTuple

import jinja2

from layerparity.results import Fault, HeatMap, LayerResult, ListedCall, ReportData, SummaryData
from layerparity.views.text import (
    Rows,
    facts,
    fault_facts,
    headline,
    line_number,
    pair_rows,
    printable,
    property_rows,
    share,
    short_source,
    summary_headline,
)

# The bars of error / allowance span these powers of ten.
LOWEST, HIGHEST = -3, 7
# The opacity of a cell of the heat map that is only just over its allowance.
FAINTEST = 0.2


class _Section(NamedTuple):
    """One report on the page. The template unpacks it in this order."""

    report: ReportData
    headline: str
    facts: Rows
    properties: list[tuple[str, ...]]
    faults: list[dict[str, Any]]
    tree: list["_TreeRow"]
    statuses: Counter[str]
    axes: dict[str, list[tuple[int, str, str]]]
    heat: dict[str, Any] | None


@dataclass
class _TreeRow:
    layer: LayerResult
    name: str
    bar: float
    is_open: bool
    children: list["_TreeRow"] = field(default_factory=list)


def render(report: ReportData) -> str:
    return _page(report.verdict, None, [_section(report)])


def render_summary(summary: SummaryData) -> str:
    overview = {"headline": summary_headline(summary), "rows": pair_rows(summary)}
    sections = [_section(report, f"{target}: ") for target, report in summary.pairs.items()]
    return _page(summary.verdict, overview, sections)


def _page(verdict: str, summary: dict[str, Any] | None, sections: list[_Section]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("layerparity.views", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    page = environment.get_template("report.html")
    return page.render(
        verdict=verdict, allowed_at=_along_bar(1), summary=summary, sections=sections
    )


def _section(report: ReportData, title: str = "") -> _Section:
    return _Section(
        report,
        printable(title) + headline(report),
        facts(report),
        property_rows(report.properties) if report.properties else [],
        [_fault(fault) for fault in report.faults],
        _tree(report.layers),
        Counter(layer.status for layer in report.layers),
        _outcomes_by_size(report),
        _heat(report.heat_map) if report.heat_map else None,
    )


def _fault(fault: Fault) -> dict[str, Any]:
    sides = []
    if fault.code or fault.steps or fault.port_code or fault.port_steps:
        sides = [
            _side("reference", fault.source, fault.code, fault.steps),
            _side("port", fault.port_source, fault.port_code, fault.port_steps),
        ]
    return {"cause": fault.cause, "facts": fault_facts(fault), "sides": sides}


def _side(
    role: str, source: str | None, code: list[tuple[int, str]], calls: list[ListedCall]
) -> dict[str, Any]:
    numbers = [number for number, _ in code]
    lines = dedent("\n".join(line for _, line in code)).split("\n")
    return {
        "role": role,
        "source": short_source(source) if source else "no line of your own",
        "line": line_number(source) if source else 0,
        "code": list(zip(numbers, lines, strict=False)),
        "steps": [(each.call, line_number(each.source) if each.source else None) for each in calls],
    }


def _tree(layers: list[LayerResult]) -> list[_TreeRow]:
    """Only the top and the branches that hold a fault start open, so a large model stays short."""
    roots: list[_TreeRow] = []
    ancestors: list[_TreeRow] = []
    for layer in layers:
        del ancestors[layer.depth :]
        name = layer.name
        if ancestors:
            name = name.removeprefix(ancestors[-1].layer.name).lstrip("./") or name
        bar = _along_bar(share(layer.error or 0, layer.allowance))
        row = _TreeRow(layer, name or "(the model itself)", bar, is_open=not ancestors)
        siblings = ancestors[-1].children if ancestors else roots
        siblings.append(row)
        if layer.status == "faulty":
            for ancestor in ancestors:
                ancestor.is_open = True
        ancestors.append(row)
    return roots


def _along_bar(ratio: float) -> float:
    """In percent of its length."""
    power = min(max(math.log10(ratio), LOWEST), HIGHEST) if ratio else LOWEST
    return round(100 * (power - LOWEST) / (HIGHEST - LOWEST), 1)


def _outcomes_by_size(report: ReportData) -> dict[str, list[tuple[int, str, str]]]:
    """For each axis that varies, the widest first: (size, its worst outcome, all its outcomes)."""
    seen: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for case in report.tried:
        for axis, size in case.shape.items():
            seen[axis][size].append(case.outcome)
    varying = [axis for axis, sizes in seen.items() if len(sizes) > 1]
    return {
        axis: [(size, _worst(each), _tally(each)) for size, each in sorted(seen[axis].items())]
        for axis in sorted(varying, key=lambda axis: len(seen[axis]), reverse=True)
    }


def _worst(outcomes: list[str]) -> str:
    return next((word for word in ("different", "equal") if word in outcomes), "neither")


def _tally(outcomes: list[str]) -> str:
    return ", ".join(f"{count} {word}" for word, count in sorted(Counter(outcomes).items()))


def _heat(heat_map: HeatMap) -> dict[str, Any]:
    top = max(map(max, heat_map.rows))
    cells = [
        (x, y, round(FAINTEST + (1 - FAINTEST) * value / top, 2))
        for y, row in enumerate(heat_map.rows)
        for x, value in enumerate(row)
        if value > heat_map.allowance
    ]
    size = {"width": len(heat_map.rows[0]), "height": len(heat_map.rows)}
    return {"title": heat_map.title, "top": top, "cells": cells, **size}
