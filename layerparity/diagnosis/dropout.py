"""Dropouts that the two sides do not have in common, in training mode.

Each side runs once with its dropouts noted but switched off. Those that drop alike on both sides
are struck out. What is left is paired up, by the values that each is fed or else in run order, and
each pair is a fault. Where another fault changes those values, only the rates and the masks' sizes
can be compared.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from layerparity.checks.dropout import NoDropout
from layerparity.results import Fault
from layerparity.search.trials import Outcome, Trials
from parity_core.operations import Dropout
from parity_core.side import Mode, Side

MOST_FAULTS = 8
# Two dropouts are fed the same values if their energies are this near, in proportion.
SAME_ENERGY_WITHIN = 1e-3


class _Site(NamedTuple):
    dropout: Dropout
    layer: str
    line: str | None
    # The sum of the squares of the positive values that it is fed, which no layout or ReLU changes.
    energy: float


def unmatched_dropouts(trials: Trials, outcome: Outcome, is_all_else_equal: bool) -> list[Fault]:
    if outcome.errors:
        return []
    arrays = trials.set_up(outcome.case)
    watches = [NoDropout(), NoDropout()]
    for model, watch in zip(trials.pair.sides, watches, strict=True):
        model.run(arrays, Mode(hooks=[watch]))
    if not is_all_else_equal and any(watch.draws_masks for watch in watches):
        return []  # A mask in a model's own code may be what stands for the other's dropout.
    in_reference, in_port = map(_sites, trials.pair.sides, watches)
    for site in list(in_reference):
        alike = (each for each in in_port if _drop_alike(site, each))
        if is_all_else_equal:
            alike = (each for each in alike if _are_fed_alike(site, each))
        if match := next(alike, None):
            in_reference.remove(site)
            in_port.remove(match)
    return [_fault(*sites) for sites in islice(_paired(in_reference, in_port), MOST_FAULTS)]


def _sites(model: Side, watch: NoDropout) -> list[_Site]:
    sites = []
    for dropout, lines, energy in watch.sites:
        layer = dropout.call.path if dropout.call else model.own_name
        sites.append(_Site(dropout, layer, next(iter(lines), None), energy))
    return sites


def _paired(
    in_reference: list[_Site], in_port: list[_Site]
) -> Iterator[tuple[_Site | None, _Site | None]]:
    for index, site in enumerate(in_reference):
        partner = next((each for each in in_port if _are_fed_alike(each, site)), None)
        still_to_pair = len(in_reference) - index - 1
        if partner is None and len(in_port) > still_to_pair:
            partner = in_port[0]
        in_port = [each for each in in_port if each is not partner]
        yield site, partner
    for site in in_port:
        yield None, site


def _fault(in_reference: _Site | None, in_port: _Site | None) -> Fault:
    if in_reference and in_port and _drop_alike(in_reference, in_port):
        evidence = "the two drop alike, but at different places"
    else:
        evidence = f"the reference {_drops(in_reference)} and the port {_drops(in_port)}"
    if in_reference:
        fix = f"in the port, at the reference's place: {_drops(in_reference)}"
    else:
        fix = "leave this dropout out of the port"
    return Fault(
        "dropout",
        evidence,
        fix,
        layer=in_reference.layer if in_reference else None,
        port_layer=in_port.layer if in_port else None,
        source=in_reference.line if in_reference else None,
        port_source=in_port.line if in_port else None,
    )


def _drop_alike(first: _Site, second: _Site) -> bool:
    """At one rate, and as many values at a time."""
    a, b = first.dropout, second.dropout
    return bool(np.isclose(a.rate, b.rate)) and a.size * b.draws == b.size * a.draws


def _are_fed_alike(first: _Site, second: _Site) -> bool:
    return bool(np.isclose(first.energy, second.energy, rtol=SAME_ENERGY_WITHIN))


def _drops(site: _Site | None) -> str:
    if site is None:
        return "drops nothing there"
    together = site.dropout.size // max(site.dropout.draws, 1)
    what = "single values" if together == 1 else f"{together} values at a time"
    return f"drops {what} at a rate of {site.dropout.rate:g}"
