"""How a fault gets its layer and its line, on graphs that are small enough to follow by hand."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from graphs import Net, drawn

from layerparity.diagnosis.branches import PORT, branches_of
from layerparity.diagnosis.findings import Finding
from layerparity.diagnosis.placing import located, located_at
from parity_core.divergence import Divergence
from parity_core.graph.cuts import first_cuts
from parity_core.operations import LayerCall
from parity_core.pair import Pair
from parity_core.side import Capability, Convention, Mode, Side

X = drawn(5, 4)
FINDING = Finding("operation", "the evidence", "the fix")


class Model(Side):
    """A side whose run is written down, with the layer call and the line of each operation."""

    capabilities = frozenset([Capability.TRACE, Capability.PATCH])

    def __init__(self, file):
        super().__init__(Convention())
        self.file, self.net, self.call = file, Net(X), LayerCall(None, "")
        self.value, self.nodes = self.net.input, {}

    @contextmanager
    def layer(self, path, line, is_stock=False):
        outer = self.call
        self.call = LayerCall(None, path, outer, is_stock, (f"{self.file}:{line}",))
        yield
        self.call = outer

    def apply(self, function, line, *others):
        name = function.__name__
        self.value = self.net.compute(name, function, self.value, *others, call=self.call)
        self.value.node.lines = (f"{self.file}:{line}",)
        self.nodes[name] = self.value.node
        return self.value

    def dense(self, path, line, seed):
        with self.layer(path, line, is_stock=True):
            self.value = self.net.dense(self.value, drawn(4, 4, seed=seed))
            self.value.node.call, self.value.node.lines = self.call, self.call.lines
        return self.value

    def trace(self, arrays, mode):
        return self.net.returning(self.value)

    def run_raw(self, arrays, mode):
        raise NotImplementedError

    def usage(self):
        return self.file


def divergence_of(reference, port):
    return Divergence(Pair(reference, port), [X], (Mode(), Mode()))


def placed(reference, port, finding=FINDING):
    """The layers and the lines of a finding at the first cut."""
    divergence = divergence_of(reference, port)
    cut = next(first_cuts(divergence.alignment, False))
    return where(located(divergence, branches_of(divergence, cut), finding).fault)


def where(fault):
    return fault.layer, fault.port_layer, fault.source, fault.port_source


def with_a_block(file, block, *functions):
    """A stem, a block that ends with these functions from line 12 on, and a head."""
    model = Model(file)
    model.dense("stem", line=1, seed=1)
    with model.layer(block, line=2):
        model.dense(f"{block}.dense", line=10, seed=2)
        model.apply(np.arctan, line=11)
        for line, function in enumerate(functions, 12):
            model.apply(function, line)
    model.dense("head", line=3, seed=3)
    return model


def test_a_fault_lies_in_the_layer_around_the_operations_that_differ():
    reference, port = with_a_block("a", "block", np.tanh), with_a_block("b", "ported", np.sin)
    assert placed(reference, port) == ("block", "ported", "a:12", "b:12")


def test_a_culprit_gives_the_very_line():
    reference = with_a_block("a", "block", np.sin, np.tanh)
    port = with_a_block("b", "ported", np.cos, np.exp)
    assert placed(reference, port)[2:] == ("a:12", "b:12")
    finding = replace(FINDING, culprits=[reference.nodes["tanh"], port.nodes["exp"]])
    assert placed(reference, port, finding)[2:] == ("a:13", "b:13")


def test_a_missing_step_lies_in_the_layer_that_computes_the_same_values():
    """The port's cut lies between two layers, and nothing but values ties it to either."""
    reference, port = with_a_block("a", "block", np.tanh), with_a_block("b", "ported")
    assert placed(reference, port) == ("block", "ported", "a:12", "b:11")


def test_a_stock_layer_that_is_fed_the_wrong_value_leaves_the_blame_to_its_caller():
    def model(file, feeds_the_input):
        model = Model(file)
        with model.layer("block", line=1):
            normal = model.apply(np.tanh, line=10)
            model.value = model.net.input if feeds_the_input else normal
            user = model.dense("block.dense", line=11, seed=1).node
            model.apply(np.add, 12, normal)
        return model, user

    (reference, reference_user), (port, port_user) = model("a", False), model("b", True)
    finding = replace(FINDING, culprits=[reference_user, port_user])
    assert placed(reference, port, finding)[:2] == ("block.dense", "block.dense")
    wiring = replace(finding, cause="wiring")
    assert placed(reference, port, wiring) == ("block", "block", "a:11", "b:11")


def test_an_order_that_went_wrong_somewhere_before_names_no_layer():
    reference, port = with_a_block("a", "block", np.tanh), with_a_block("b", "ported", np.sin)
    guess = replace(FINDING, cause="flatten-order", confirmed=False)
    assert placed(reference, port, guess) == (None, None, None, None)


def test_a_fault_on_one_side_lies_opposite_the_layer_that_is_fed_the_same():
    reference, port = with_a_block("a", "block", np.tanh), with_a_block("b", "ported", np.sin)
    found = located_at(divergence_of(reference, port), PORT, port.nodes["sin"], FINDING)
    assert where(found.fault) == ("block", "ported", "a:12", "b:12")
