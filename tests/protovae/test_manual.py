import re
from dataclasses import replace
from pathlib import Path

from pyro_models.protovae import presets

MANUAL = Path(__file__).parents[2] / "docs/protovae.md"


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(presets, "CPU", replace(presets.CPU, steps=2, baseline_steps=2))
    names = {"__name__": __name__}
    exec("\n".join(re.findall(r"```python\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)), names)
    assert names["codes"].shape == (1024, 2)
    assert 0 <= names["score"] <= 1
    assert "sparsity" in names["sparse"].history_
