"""A report as one web page, with no script and nothing to fetch."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from textwrap import dedent
from typing import TYPE_CHECKING, Any

import jinja2

from layerparity.views.text import (
    facts,
    fault_facts,
    headline,
    pair_rows,
    printable,
    property_rows,
    share,
    short_source,
    summary_headline,
)

if TYPE_CHECKING:  # A report shows itself through its views.
    from layerparity.report import Fault, HeatMap, LayerResult, Report, Summary

# The bars of error / allowance span these powers of ten.
LOWEST, HIGHEST = -3, 7


def render(report: Report) -> str:
    return _page(report.verdict, None, [_section(report)])


def render_summary(summary: Summary) -> str:
    overview = {"headline": summary_headline(summary), "rows": pair_rows(summary)}
    sections = [_section(report, f"{target}: ") for target, report in summary.pairs.items()]
    return _page(summary.verdict, overview, sections)


def _page(verdict: str, summary: dict[str, Any] | None, sections: list[tuple[Any, ...]]) -> str:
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


def _section(report: Report, title: str = "") -> tuple[Any, ...]:
    return (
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
    sides = [
        {
            "role": role,
            "source": short_source(source) if source else "no line of your own",
            "line": int(source.rpartition(":")[2]) if source else 0,
            "code": list(
                zip(dict(code), dedent("\n".join(dict(code).values())).split("\n"), strict=False)
            ),
            "steps": [(step.call, (step.source or "").rpartition(":")[2]) for step in steps],
        }
        for role, source, code, steps in (
            ("reference", fault.source, fault.code, fault.steps),
            ("port", fault.port_source, fault.port_code, fault.port_steps),
        )
    ]
    is_shown = any(side["code"] or side["steps"] for side in sides)
    return {"cause": fault.cause, "facts": fault_facts(fault), "sides": sides * is_shown}


def _tree(layers: list[LayerResult]) -> list[dict[str, Any]]:
    """Branches that hold a fault start open, so that a large model stays short."""
    roots: list[dict[str, Any]] = []
    trail: list[dict[str, Any]] = []
    for layer in layers:
        del trail[layer.depth :]
        name = (
            layer.name.removeprefix(trail[-1]["layer"].name).lstrip("./") if trail else layer.name
        )
        row = {
            "layer": layer,
            "name": name or layer.name or "(the model itself)",
            "bar": _bar(layer),
        }
        row |= {"children": [], "is_open": not trail}
        (trail[-1]["children"] if trail else roots).append(row)
        for above in trail:
            above["is_open"] |= layer.status == "faulty"
        trail.append(row)
    return roots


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
