import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from pyro_models import NPDV
from pyro_models.cli import npdv

TOPICS = [
    "ship sail harbour wave anchor crew storm deck",
    "wheat barn cattle plough harvest fence sheep grain",
]
ODD = "=[bold]ship[/bold] sail \x9b2J crew"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("inspect"), np.random.default_rng(0)
    texts = [ODD, *(" ".join(rng.choice(TOPICS[n % 2].split(), 4, replace=False)) for n in range(1, 90))]
    pd.DataFrame({"text": texts, "topic": ["sea", "farm"] * 45}).to_csv(folder / "notes.csv", index=False)
    options = ["--input", folder / "notes.csv", "--text-column", "text", "--label-column", "topic"]
    assert npdv.main(["fit", *map(str, options), "--out", str(folder / "out"), "--device", "cpu"]) == 0
    return folder / "out"


@pytest.fixture(scope="module")
def model(run):
    return NPDV.load(run / "model")


@pytest.fixture
def inspect(run, capsys):
    def printed(*options, folder=run):
        capsys.readouterr()
        assert npdv.main(["inspect", str(folder), *map(str, options)]) == 0
        out = capsys.readouterr().out
        return json.loads(out) if "--json" in options else out

    return printed


def test_the_overview_is_the_models_summary(inspect, model, run):
    clusters, columns = pd.DataFrame(inspect("--json")["clusters"]), ["size", "weight", "weight_low"]
    np.testing.assert_allclose(clusters[columns], model.summary()[columns])
    assert (
        clusters["keywords"].str.join(", ").tolist() == pd.read_csv(run / "clusters.csv")["keywords"].tolist()
    )
    assert f"{model.summary().at[0, 'weight']:.1%}" in inspect().splitlines()[2]


def test_a_cluster_lists_its_own_members(inspect, model):
    cluster = inspect("--cluster", 0, "--json")
    assert {model.labels_[member["row"]] for member in cluster["typical"] + cluster["borderline"]} == {0}
    assert inspect("--cluster", 0).startswith(f"Cluster 0: {sum(model.labels_ == 0)} points")


def test_a_point_comes_back_as_typed_and_cannot_drive_the_terminal(inspect, model):
    point = inspect("--point", 0, "--json")
    assert (point["text"], point["label"], point["cluster"]) == (ODD, "sea", model.labels_[0])
    assert point["position"] == pytest.approx(model.embedding_[0])
    assert [other["row"] for other in point["neighbours"]] == model.neighbours(6)[0].tolist()
    for printed in (inspect("--point", 0), inspect("--uncertain", 90)):
        assert "=[bold]ship[/bold]" in printed
        assert "\x9b" not in printed


def test_the_uncertain_points_have_the_highest_entropy(inspect, model):
    points, entropy = inspect("--uncertain", 4, "--json")["uncertain"], model.assignments()["entropy"]
    assert [entropy[point["row"]] for point in points] == pytest.approx(
        entropy.nlargest(4).tolist(), rel=1e-3
    )


def test_a_saved_model_alone_gives_the_same_numbers(inspect, run):
    bare, full = inspect("--point", 3, "--json", folder=run / "model"), inspect("--point", 3, "--json")
    assert bare["text"] is None
    assert all(bare[key] == full[key] for key in ("likeliest", "entropy", "position"))


@pytest.mark.parametrize("kept", ["findings.json.gz", "report.html"])
def test_the_findings_file_alone_gives_every_answer_and_so_does_a_page(inspect, run, tmp_path, kept):
    shutil.copy(run / kept, tmp_path)
    for question in ([], ["--cluster", 1], ["--point", 0], ["--uncertain", 5]):
        assert inspect(*question, "--json", folder=tmp_path) == inspect(*question, "--json")


def test_the_page_is_not_read_beside_a_findings_file(inspect, run, tmp_path):
    shutil.copy(run / "findings.json.gz", tmp_path)
    (tmp_path / "report.html").write_text("<p>Edited</p>")
    assert inspect("--point", 0, "--json", folder=tmp_path)["text"] == ODD


def test_it_answers_without_importing_torch(run):
    code = "import sys; from pyro_models.cli.npdv import main; sys.exit(main() or 'torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, "inspect", run], check=True, capture_output=True)


def test_mistakes_take_one_line(run, tmp_path, capsys):
    (cut := tmp_path / "cut").mkdir()
    (cut / "report.html").write_bytes((run / "report.html").read_bytes().replace(b"H4sI", b"H4s", 1))
    (short := tmp_path / "short").mkdir()
    (short / "findings.json.gz").write_bytes((run / "findings.json.gz").read_bytes()[:200])
    for options, message in [
        ([short], "findings.json.gz is damaged"),
        ([run, "--cluster", 99], "there is no cluster 99"),
        ([run, "--point", "nobody"], "no point has the id 'nobody'"),
        ([tmp_path / "absent"], "does not exist"),
        ([tmp_path], "holds neither"),
        ([cut], "is damaged"),
    ]:
        capsys.readouterr()
        assert npdv.main(["inspect", *map(str, options)]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert message in line
