"""The commands replace only their own files, survive a late failure, and print what any stream can hold."""

import codecs
import io
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pyro_models.cli import npdv, protovae
from pyro_models.cli.output_folder import Output, staged
from pyro_models.errors import InputError
from pyro_models.npdv.inference.plan import TrainingPlan
from pyro_models.reports.spreadsheets import write_csv
from pyro_models.runtime.storage import save_folder

FIRST_RELEASE = Path(__file__).parents[1] / "fixtures/format-1"
FIT = "fit --input rows.csv --out out --warm-up 2 --rounds 0 --visualization none --max-clusters 8"
NAMES = [f"Пётр{n}" for n in range(40)]


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=["a", "b", "вес"])
    table.assign(**{"id": NAMES, "same\x9b2J": 1}).to_csv("rows.csv", index=False)


def run(command):
    return npdv.main(command.split())


def put(path, text="mine"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def write(output, **files):
    with output.staged() as stage:
        for name, text in files.items():
            put(stage / name, text)


@pytest.mark.parametrize(
    ("main", "command", "name"),
    [
        *((npdv.main, FIT, name) for name in ("report.html", "clusters.csv", "map.png", "model/model.json")),
        (npdv.main, FIT, "model"),
        (npdv.main, "compare --input rows.csv --out out", "maps.png"),
        (npdv.main, "apply absent --input rows.csv --out out/notes.csv", "notes.csv"),
        (npdv.main, "apply absent --input rows.csv --imputed out/notes.csv", "notes.csv"),
        (protovae.main, "fit --dataset sprites-xy --preset cpu --out out", "codes.csv"),
    ],
)
def test_a_users_file_is_refused_before_training(main, command, name, monkeypatch, capsys):
    monkeypatch.setattr(TrainingPlan, "advance", None)
    put(f"out/{name}")
    assert main(command.split()) == 1
    assert str(Path("out", name)) in capsys.readouterr().err
    assert Path("out", name).read_text() == "mine"


def test_own_results_are_replaced_or_removed_until_they_are_edited():
    output = Output(Path("out"), "some command", ("a", "b"))
    put("out/other")
    write(output, a="1", b="1")
    write(output, a="2")
    assert {path.name: path.read_text() for path in Path("out").glob("[!.]*")} == {"a": "2", "other": "mine"}
    with pytest.raises(InputError, match="another command did not write"):
        Output(Path("out"), "another command", ("a",)).check()
    put("out/a", "2, with my notes")
    for attempt in (output.check, lambda: write(output, a="3")):
        with pytest.raises(InputError, match="edited since"):
            attempt()
    assert Path("out/a").read_text() == "2, with my notes"


def test_the_first_releases_results_count_as_ours():
    shutil.copytree(FIRST_RELEASE / "run-table", "out")
    assert run(f"apply out --input {FIRST_RELEASE / 'table-new.csv'} --out out/applied.csv") == 0
    assert run(FIT) == run(FIT) == 0
    assert len(pd.read_csv("out/points.csv")) == 40


def test_a_model_is_not_saved_over_another_librarys():
    put("out/model.json", '{"layers": []}')
    with pytest.raises(InputError, match="is not a saved model's"):
        save_folder("out", "kind", {}, {})


def test_a_killed_runs_stage_is_removed_and_a_live_one_is_not():
    killed = "import os, pathlib; from pyro_models.cli.output_folder import staged\n"
    subprocess.run([sys.executable, "-c", killed + "with staged(pathlib.Path('out')): os._exit(1)"])
    (abandoned,) = Path("out").iterdir()
    with staged(Path("out")) as live:
        assert not abandoned.exists()
        put(live / "a")
        with staged(Path("out")):
            pass
    assert [path.name for path in Path("out").iterdir()] == ["a"]


def test_after_sigterm_among_the_results_the_fit_resumes_without_training(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("pyro_models.cli.npdv.fit.map_figure", lambda *_: signal.raise_signal(signal.SIGTERM))
        assert run(FIT) == 130
    assert {path.name for path in Path("out").iterdir()} == {"checkpoint", "unreported-model"}
    monkeypatch.setattr(TrainingPlan, "advance", None)
    assert run(f"{FIT} --resume") == 0
    assert len(pd.read_csv("out/points.csv")) == 40
    assert not Path("out/checkpoint").exists()


def test_windows_streams_get_whole_text_and_no_escape_codes(monkeypatch):
    def streams(command):
        out, err = (
            io.TextIOWrapper(io.BytesIO(), "cp1252", newline="\r\n", write_through=True) for _ in "12"
        )
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", out)
            patch.setattr(sys, "stderr", err)
            return run(command), out.buffer.getvalue(), err.buffer.getvalue()

    status, out, err = streams(FIT)
    assert status == 0
    assert rb"\u0432" in err
    assert rb"no\x1b[2J.csv" in streams("fit --input no\x1b[2J.csv")[2]
    status, out, _ = streams("apply out --input rows.csv")
    assert out.count(b"\r") == out.count(b"\r\n") == 41
    assert pd.read_csv(io.BytesIO(out))["id"].tolist() == NAMES


def test_a_columns_name_cannot_drive_the_terminal(monkeypatch, capsys):
    monkeypatch.setattr(TrainingPlan, "advance", lambda _: 1 / 0)
    pd.read_csv("rows.csv").rename(columns={"a": "a\x1b[2J"}).to_parquet("rows.parquet")
    with pytest.raises(ZeroDivisionError):
        run("fit --input rows.parquet")
    err = capsys.readouterr().err
    assert "Columns used" in err
    assert not {"\x1b", "\x9b"} & set(err)


def test_only_a_table_with_accents_has_the_mark_that_excel_needs():
    for word, start in (("café", codecs.BOM_UTF8 + b"word"), ("cafe", b"word")):
        write_csv(pd.DataFrame({"word": [word]}), "words.csv")
        assert Path("words.csv").read_bytes().startswith(start)
        assert pd.read_csv("words.csv")["word"][0] == word
