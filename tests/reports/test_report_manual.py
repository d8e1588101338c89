import re
from dataclasses import astuple
from pathlib import Path

from pyro_models.npdv import Schedule
from pyro_models.visualization import TSNE

MANUAL = Path(__file__).parents[2] / "docs/report.md"


def test_the_manuals_code_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Schedule.__init__, "__defaults__", astuple(Schedule(1, 0)))
    monkeypatch.setattr(TSNE, "steps", 10)
    exec("\n".join(re.findall(r"```python\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)), {})
    assert {path.name for path in tmp_path.iterdir()} == {"digits.pdf", "mine.html", "report.html"}
