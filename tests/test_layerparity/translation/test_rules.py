"""Each rule against torch, on random shapes."""

from functools import cache

import pytest
import tensorflow as tf
import torch
from corpus.weights import randomized
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from rule_cases import LAYERS, OPERATIONS
from support import normal, thorough_if
from torch import nn
from torch.overrides import TorchFunctionMode

from layerparity import Input, compare
from layerparity.translation.draft import Draft
from layerparity.translation.importers.pytorch import layers
from layerparity.translation.importers.pytorch.calls.table import READERS
from layerparity.translation.importers.pytorch.expansions import EXPANSIONS
from layerparity.translation.importers.pytorch.spectra import OF_COMPLEX, TO_COMPLEX
from layerparity.translation.writers.keras import rules
from parity_core.backends.pytorch.signatures import name_of, tensors_in
from parity_core.space import Space
from parity_core.vocabulary import Family, Op, op_of

pytestmark = pytest.mark.filterwarnings("ignore")


class Case(nn.Module):
    def __init__(self, function, layers=()):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)
        self.vector, self.matrix = nn.Parameter(torch.randn(4)), nn.Parameter(torch.randn(4, 4))
        self.kernel = nn.Parameter(torch.randn(4, 4, 3))

    def forward(self, x):
        return self.function(x, self)


@cache
def translated(name):
    torch.manual_seed(0)
    module = Case(OPERATIONS[name]) if name in OPERATIONS else randomized(Case(*LAYERS[name]()))
    space = Space([Input(batch=(1, 3), channels=4, time=(3, 9))])
    return module.eval(), Draft(module, space, {})


@pytest.mark.parametrize("name", [thorough_if(x == "packed", x) for x in (*OPERATIONS, *LAYERS)])
def test_it_agrees_with_torch_eagerly_and_with_unknown_sizes(name):
    module, draft = translated(name)
    signature = [tf.TensorSpec((None, 4, None))]
    graph = tf.function(draft.model, input_signature=signature, autograph=False)

    @settings(max_examples=4, deadline=None, derandomize=True, phases=[Phase.generate])
    @given(st.integers(1, 4), st.integers(3, 14), st.integers(0, 99))
    def agrees(batch, time, seed):
        for port in (draft.model, graph.get_concrete_function()):
            report = compare(module, port, normal(batch, 4, time, seed=seed))
            assert report.ok, f"{report}\n{draft.source}"

    agrees()


def test_no_rule_lacks_a_case():
    programs = [translated(name)[1].program for name in (*OPERATIONS, *LAYERS)]
    steps = [step for program in programs for step in program.root.steps()]
    assert rules.TABLE.rules.keys() - {step.op for step in steps if not step.layer} == set()
    assert rules.TABLE.layer_rules.keys() - {step.op for step in steps if step.layer} == {
        Op.LOG_SIGMOID
    }


def test_no_reader_lacks_a_case():
    importers = [translated(name)[1].importer for name in (*OPERATIONS, *LAYERS)]
    steps = [step for importer in importers for step in importer.program().root.steps()]
    spellings = {step.spelling for step in steps}
    read = {*spellings, *map(op_of, spellings), *(step.op for step in steps)}
    assert READERS.keys() - read == set()
    assert {kind.__name__ for kind in layers.LAYERS} - spellings == set()


def test_every_operation_of_a_program_can_be_written():
    described = {op for op in Op if op.family not in (Family.OF_PROGRAMS, Family.SEEN_ONLY)}
    decomposed = {Op.INDEX, Op.SPLIT, Op.UNBIND}
    only_from_keras = {Op.SAME_PAD, Op.SHARED_DROPOUT, Op.ADD_AT, Op.MASKED_RECURRENT}
    written = rules.TABLE.rules.keys() | rules.TABLE.layer_rules.keys()
    assert described - decomposed - only_from_keras == written


def test_no_expansion_lacks_a_case():
    class Names(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            tables = {False: EXPANSIONS, True: OF_COMPLEX}
            is_complex = any(x.is_complex() for x in tensors_in(args))
            name, is_in_place, _ = name_of(function)
            name = "im2col" if function is nn.functional.unfold else name
            name += "_" * (is_in_place and f"{name}_" in EXPANSIONS)
            seen.add(TO_COMPLEX.get(name) or tables[is_complex].get(name))
            return function(*args, **kwargs or {})

    seen, modules = set(), [translated(name)[0] for name in (*OPERATIONS, *LAYERS)]
    with Names():
        for module in modules:
            module(torch.randn(2, 4, 5))
    tables = EXPANSIONS, OF_COMPLEX, TO_COMPLEX
    assert [name for table in tables for name in table if table[name] not in seen] == []
