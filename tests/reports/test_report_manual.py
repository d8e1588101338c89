from dataclasses import astuple

from pyro_models.npdv import Schedule
from pyro_models.visualization import TSNE
from tests.manual import run_page


def test_the_manuals_code_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Schedule.__init__, "__defaults__", astuple(Schedule(1, 0)))
    monkeypatch.setattr(TSNE, "steps", 10)
    run_page("docs/report.md")
    assert {path.name for path in tmp_path.iterdir()} == {"digits.pdf", "mine.html", "report.html"}
