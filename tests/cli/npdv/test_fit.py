import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy import sparse

from pyro_models import NPDV
from pyro_models.cli.npdv import fit_main
from pyro_models.errors import TrainingError
from pyro_models.npdv.inference.plan import TrainingPlan

SCRIPT = Path(__file__).parents[3] / "scripts" / "fit_npdv.py"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo")
    command = [sys.executable, SCRIPT, "--dataset", "digits", "--out", out]
    return out, subprocess.run(command, capture_output=True, text=True, check=True)


@pytest.fixture
def no_training(monkeypatch):
    def fail(self):
        raise TrainingError("training began")

    monkeypatch.setattr(TrainingPlan, "advance", fail)


def test_the_demo_maps_and_clusters_the_digits(demo):
    scores = json.loads((demo[0] / "metrics.json").read_text())
    assert scores["knn_accuracy"] >= 0.98
    assert 9 <= scores["n_clusters"] <= 15
    assert scores["ari"] >= 0.80


def test_the_files_agree_with_each_other_and_with_the_saved_model(demo):
    out, finished = demo
    points, clusters = (pd.read_csv(out / name) for name in ("points.csv", "clusters.csv"))
    model = NPDV.load(out / "model")
    assert list(points.columns[:5]) == ["id", "x", "y", "cluster", "probability"]
    assert points["id"].tolist() == list(range(1797))
    np.testing.assert_allclose(points[["x", "y"]], model.embedding_, rtol=1e-6)
    assert points["cluster"].tolist() == model.labels_.tolist()
    assert clusters["size"].tolist() == points["cluster"].value_counts().sort_index().tolist()
    assert len(Image.open(out / "map.png").convert("RGB").getcolors(2**24)) > 100
    assert f"{len(clusters)} clusters" in finished.stdout
    assert str(out) in finished.stdout


def test_brown_keeps_and_flags_sentences_with_no_usable_word(real_data, tmp_path, capsys):
    real_data("nltk_data")
    assert fit_main(["--corpus", "brown", "--limit", "600", "--out", str(tmp_path)]) == 0
    points = pd.read_csv(tmp_path / "points.csv", keep_default_na=False)
    assert len(points) == 600
    assert 0 < points["empty"].sum() < 60
    assert f"{points['empty'].sum()} texts have no usable word" in capsys.readouterr().err
    assert np.isfinite(points[["x", "y", "probability"]]).all(axis=None)
    for cluster in pd.read_csv(tmp_path / "clusters.csv").itertuples():
        texts = points["text"][points["cluster"] == cluster.cluster]
        assert cluster.typical_1 in set(texts)
        assert texts.str.contains(cluster.keywords.split(", ")[0], case=False).any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--dataset", "digits", "--colour"], "--colour"),
        (["--dataset", "digits", "--limit", "0"], "--limit"),
        (["--dataset", "digits", "--limit", "2"], "at least 3"),
        (["--dataset", "digits", "--stop-words", "words.txt"], "texts only"),
        (["--dataset", "digits", "--unit", "document"], "--unit"),
        (["--dataset", "digits", "--ignore-columns", "1"], "--ignore-columns applies only"),
        (["--dataset", "digits", "--prior", "flat"], "--prior must be one of"),
        (["--dataset", "digits", "--kernel", "nngp(depth=-1)"], "depth"),
        (["--dataset", "digits", "--device", f"cuda:{torch.cuda.device_count()}"], "CUDA"),
        (["--dataset", "digits", "--out", "file/results"], "cannot write"),
        (["--corpus", "reuters"], "--corpus"),
        (["--input", "absent.csv"], "absent.csv"),
    ],
)
def test_mistakes_fail_before_training_in_one_line(
    options, cause, no_training, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    Path("file").touch()
    with pytest.raises(SystemExit) as stopped:
        sys.exit(fit_main(options))
    last = capsys.readouterr().err.splitlines()[-1]
    assert stopped.value.code
    assert last.startswith("error: ")
    assert cause in last
    assert list(Path().iterdir()) == [Path("file")]


def test_a_failed_run_leaves_the_earlier_results(demo, no_training):
    def contents():
        return {path: path.read_bytes() for path in demo[0].rglob("*") if path.is_file()}

    before = contents()
    assert fit_main(["--dataset", "digits", "--seed", "1", "--out", str(demo[0])]) == 1
    assert contents() == before


def test_the_fits_length_can_be_set_over_a_presets(tmp_path):
    options = "--dataset digits --limit 40 --preset iwmm --warm-up 3 --rounds 1"
    assert fit_main([*options.split(), "--out", str(tmp_path)]) == 0
    assert len(NPDV.load(tmp_path / "model").history_["elbo"]) == 3 + 20


def test_help_imports_no_torch():
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", SCRIPT, "--help"], capture_output=True, text=True
    )
    assert "--corpus" in imports.stdout
    assert "torch" not in imports.stderr


def test_the_input_is_never_replaced_by_the_results(no_training, tmp_path, capsys):
    np.savetxt(tmp_path / "points.csv", np.eye(5), delimiter=",")
    assert fit_main(["--input", str(tmp_path / "points.csv"), "--out", str(tmp_path)]) == 1
    assert "would replace the input" in capsys.readouterr().err


def test_a_finished_fit_survives_ctrl_c_while_its_results_are_written(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("pyro_models.cli.npdv.fit.write_results", interrupt)
    assert fit_main(["--dataset", "digits", "--limit", "40", "--warm-up", "2", "--out", str(tmp_path)]) == 130
    assert NPDV.load(tmp_path / "unreported-model").embedding_.shape == (40, 2)


def test_a_sparse_file_may_have_missing_cells(tmp_path):
    values = sparse.random(40, 12, density=0.5, format="csr", random_state=0)
    values.data[3] = np.nan
    sparse.save_npz(tmp_path / "rows.npz", values)
    assert fit_main(["--input", str(tmp_path / "rows.npz"), "--out", str(tmp_path / "out")]) == 0
    assert len(pd.read_csv(tmp_path / "out" / "points.csv").dropna()) == 40
