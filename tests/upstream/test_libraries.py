"""`translate` on models of timm, torchvision, torchaudio and transformers 5."""

import pytest
from upstream.libraries import MODELS, without_compiled_parts

from layerparity import translate

without_compiled_parts()


@pytest.mark.parametrize("name", MODELS)
def test_it_is_equal_and_trains_and_runs_in_a_graph(name, tmp_path):
    report = translate(*MODELS[name](), to=tmp_path / "out")
    assert report.ok
    assert not [note for note in report.notes if "when it trains" in note or "eagerly" in note]
