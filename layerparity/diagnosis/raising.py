"""The fault of a side that raises, where no patch takes it past that place."""

from dataclasses import replace

from layerparity.diagnosis.branches import PORT, REFERENCE, other_side
from layerparity.diagnosis.findings import Finding, Located
from layerparity.diagnosis.listing import name_of
from layerparity.diagnosis.placing import located_at
from parity_core.divergence import Divergence
from parity_core.graph.shapes import first_odd_shape
from parity_core.pair import ROLES


def where_it_raised(divergence: Divergence) -> list[Located]:
    for side in (REFERENCE, PORT):
        graph = divergence.graphs[side]
        if graph.error and graph.nodes and not divergence.graphs[other_side(side)].error:
            return [_fault_of(divergence, side)]
    return []


def _fault_of(divergence: Divergence, side: int) -> Located:
    graph = divergence.graphs[side]
    last = graph.nodes[-1]
    when = "after" if last.outputs else "in"
    evidence = f"the {ROLES[side]} raises {when} {name_of(last)}, where the other side goes on"
    odd = first_odd_shape(divergence.lost(side), divergence.graphs[other_side(side)])
    if odd:
        shape = odd.outputs[0].array.shape
        evidence += f". Its sizes part where {name_of(odd)} gives the shape {shape}"
    finding = Finding("shape", f"{evidence} ({graph.error})", None, confirmed=False)
    found = located_at(divergence, side, odd or last, finding)
    if odd or not (last.outputs and graph.error_line):
        return found
    # The last operation went well, so its line is not the one.
    if side == PORT:
        return replace(found, fault=replace(found.fault, port_source=graph.error_line))
    return replace(found, fault=replace(found.fault, source=graph.error_line))
