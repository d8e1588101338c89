import re
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs/report.md"


def test_the_manuals_code_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)), {})
    assert {path.name for path in tmp_path.iterdir()} == {"digits.pdf", "report.html"}
