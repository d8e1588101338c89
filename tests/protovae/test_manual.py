from dataclasses import replace

from pyro_models.protovae import presets
from tests.manual import run_page


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(presets, "CPU", replace(presets.CPU, steps=2, baseline_steps=2))
    names = run_page("docs/protovae.md", __name__=__name__)
    assert names["codes"].shape == (1024, 2)
    assert 0 <= names["score"] <= 1
    assert "sparsity" in names["sparse"].history_
