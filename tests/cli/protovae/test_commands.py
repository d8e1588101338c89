import contextlib
import io
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from pyro_models import ProtoVAE, metrics
from pyro_models.cli import protovae
from pyro_models.cli.protovae import choices, commands
from pyro_models.protovae.factors import dials
from pyro_models.reports.protovae.figures import FIGURES

SCRIPT = Path(__file__).parents[3] / "scripts/fit_protovae.py"
SMALL = ["--preset", "cpu", "--image-size", "8", "--latent-dim", "2", "--device", "cpu"]


@pytest.fixture(autouse=True)
def _small(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setitem(
        commands.PROTOCOLS, "quick", metrics.ScoringProtocol("quick", 200, 100, 100, 50, 1, 100)
    )


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(commands, "save_figures", lambda *_: [])
    monkeypatch.setattr(commands, "write_report", lambda *_: None)


def fit(*options):
    return protovae.main(["fit", *SMALL, "--steps", "3", *map(str, options)])


def results(out):
    return json.loads((out / "metrics.json").read_text())


@pytest.fixture
def array(tmp_path):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).random((20, 8, 8)))
    return tmp_path / "a.npy"


@pytest.fixture(scope="module")
def dsprites(real_data, tmp_path_factory):
    """A data folder with 144 of the real images."""
    with np.load(real_data("dsprites/dsprites_grid46080.npz")) as file:
        rows = np.arange(46080).reshape(3, 6, 10, 16, 16)[:, ::5, :2, ::4, ::6].ravel()
        folder = tmp_path_factory.mktemp("data")
        (folder / "dsprites").mkdir()
        np.savez(
            folder / "dsprites/few.npz",
            imgs=file["imgs"][rows],
            latents_classes=file["latents_classes"][rows],
        )
    return folder


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize("method", protovae.METHODS)
def test_every_method_trains_saves_loads_and_is_scored(method, dsprites, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PYRO_MODELS_DATA", str(dsprites))
    assert fit("--dataset", "dsprites", "--method", method, "--out", tmp_path) == 0
    assert "is absent, so the subgrid" in capsys.readouterr().err
    assert (
        protovae.main(
            ["score", str(tmp_path), "--dataset", "dsprites", "--scores", "quick", "--device", "cpu"]
        )
        == 0
    )
    again = json.loads(capsys.readouterr().out)
    assert {"mig", "dci", "factor_vae", "beta_vae", "sap", "infomec_modularity", "samples"} < again.keys()
    assert again.items() <= results(tmp_path).items()
    spelt = method.replace("-", "").replace("protovae", "prototypical")
    expected = {"vae": "plainvae", "disco": "plainvae"}.get(method, spelt)
    assert again["settings"]["objective"]["class"].lower() == expected
    assert ("disco" in again["settings"]) == (method == "disco")


def test_a_generated_set_then_own_pictures_in_the_same_folder(tmp_path, capsys):
    out, folder = tmp_path / "out", tmp_path / "pictures"
    assert fit("--dataset", "sprites-xy", "--out", out, "--set", "lambda=3", "--score-every", 3) == 0
    assert "DCI (quick)" in capsys.readouterr().out
    assert {file.name for file in out.iterdir()} == {
        *FIGURES,
        ".written-by-protovae-fit",
        "report.html",
        "metrics.json",
        "model",
        "checkpoint",
    }
    assert results(out)["generated"]
    model = ProtoVAE.load(out / "model")
    assert (model.objective.lambda_, list(model.monitored_)) == (3, ["step", "quick_dci", "quick_mig"])

    folder.mkdir()
    for level, name in enumerate(["=sum.png", "a.png", "b.jpg"]):
        Image.new("RGB", (30, 20), (90 * level, 0, 0)).save(folder / name)
    (folder / "broken.png").write_bytes(b"\x89PNG")
    assert fit("--input", folder, "--out", out) == 0
    assert "warning: skipped broken.png" in capsys.readouterr().err
    assert pd.read_csv(out / "codes.csv")["id"].tolist() == ["./=sum.png", "a.png", "b.jpg"]
    assert results(out)["skipped"] == ["broken.png"]
    assert not (out / "prototypes.png").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf8_are_escaped(tmp_path):
    (folder := tmp_path / os.fsdecode(b"\xe9t\xe9")).mkdir()
    for level, name in enumerate([b"a.png", b"b.png", b"caf\xe9.png"]):
        Image.new("L", (8, 8), 90 * level).save(folder / os.fsdecode(name))
    with contextlib.redirect_stderr(io.StringIO()):  # pytest's stream is stricter than a real stderr
        assert fit("--input", folder, "--out", tmp_path / "out") == 0
    assert pd.read_csv(tmp_path / "out/codes.csv")["id"].tolist() == ["a.png", "b.png", r"caf\xe9.png"]


@pytest.mark.usefixtures("no_figures")
def test_disco_builds_on_a_trained_model(array, tmp_path):
    assert fit("--input", array, "--out", tmp_path / "a", "--method", "beta-vae") == 0
    options = f"--input {array} --method disco --preset cpu --steps 2 --base {tmp_path}/a --out {tmp_path}/b"
    assert protovae.fit_main(options.split()) == 0
    base, second = (ProtoVAE.load(tmp_path / name / "model") for name in "ab")
    assert (second.history_, second.disco_history_["step"]) == (base.history_, [1, 2])


@pytest.mark.usefixtures("no_figures")
def test_a_failed_run_leaves_the_earlier_results(array, tmp_path, capsys):
    assert fit("--input", array, "--out", tmp_path / "out") == 0
    before = {file: file.read_bytes() for file in (tmp_path / "out").rglob("*.*")}
    assert fit("--input", array, "--out", tmp_path / "out", "--learning-rate", "1e20") == 1
    assert "not finite: reconstruction" in capsys.readouterr().err.splitlines()[-1]
    assert {file: file.read_bytes() for file in (tmp_path / "out").rglob("*.*")} == before


@pytest.mark.usefixtures("no_figures")
def test_a_killed_run_resumes_to_the_unbroken_result(array, tmp_path):
    options = ["--input", array, "--steps", 60, "--batch-size", 4, "--out"]
    command = [sys.executable, SCRIPT, *SMALL, "--checkpoint-seconds", 0, *options, tmp_path / "killed"]
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (tmp_path / "killed/checkpoint/model.json").exists():
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert fit(*options, tmp_path / "killed") == 1  # unfinished, so it is not overwritten
    assert fit(*options, tmp_path / "killed", "--resume") == fit(*options, tmp_path / "whole") == 0
    assert (tmp_path / "killed/model/model.json").read_text() == (
        tmp_path / "whole/model/model.json"
    ).read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "beta=2"], "this method has alpha, lambda, kappa"),
        (["--set", "alpha=much"], "expected a number"),
        (["--set", "alpha=-1"], "alpha must be"),
        (["--base", "somewhere"], "--base goes with --method disco"),
        (["--score-every", "2"], "scores need known factors"),
        (["--device", "tpu"], "device must be"),
    ],
)
def test_a_bad_option_gets_one_line_and_writes_nothing(array, tmp_path, capsys, options, message):
    assert fit("--input", array, "--out", tmp_path / "out", *options) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not (tmp_path / "out").exists()


def test_an_output_folder_among_the_pictures_is_refused(tmp_path, capsys):
    assert fit("--input", tmp_path, "--out", tmp_path / "runs/a") == 1
    assert "its figures would join the images" in capsys.readouterr().err


def test_the_names_offered_are_the_names_known():
    assert tuple(choices.DATASETS) == protovae.IMAGE_SETS
    assert ("protovae", *choices.OBJECTIVES, "disco") == protovae.METHODS


def test_help_imports_no_torch():
    shown = subprocess.run(
        [sys.executable, "-X", "importtime", SCRIPT, "--help"], capture_output=True, text=True
    )
    assert "--preset" in shown.stdout
    assert "torch" not in shown.stderr


@pytest.mark.parametrize(
    ("given", "expected"),
    [({}, "10000"), ({"GOMP_SPINCOUNT": "5"}, "5"), ({"OMP_WAIT_POLICY": "active"}, "None")],
)
def test_a_command_shortens_the_threads_spin_unless_the_user_has_chosen(given, expected):
    code = (
        "import os; from pyro_models.cli.command import Parser, run; parser = Parser();"
        "parser.set_defaults(handler=lambda _: print(os.getenv('GOMP_SPINCOUNT'))); run(parser, [])"
    )
    others = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    shown = subprocess.run([sys.executable, "-c", code], env=others | given, capture_output=True, text=True)
    assert shown.stdout.strip() == expected


def test_factors_are_scored_drawn_and_written_beside_the_codes(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(dials, "STEPS", 25)
    monkeypatch.setattr(dials, "ACTIVE_KL", 0)
    plain = ["--aid", "anchor=0", "--aid", "rotations=0", "--factors"]
    assert fit("--dataset", "sprites-xy", "--prior", "mixtures", *plain, "--out", tmp_path / "a") == 0
    found = results(tmp_path / "a")
    assert found["settings"]["prior"]["class"] == "LatentMixtures"
    assert found["mig"] != found["of_latents"]["mig"]
    assert "Each slider sets one factor" in (tmp_path / "a/report.html").read_text("utf-8")

    pictures = np.random.default_rng(0).random((60, 8, 8))
    np.save(tmp_path / "own.npy", pictures)
    assert fit("--input", tmp_path / "own.npy", *plain, "--out", tmp_path / "b") == 0
    written = pd.read_csv(tmp_path / "b/codes.csv").filter(regex="^f")
    np.testing.assert_allclose(written, ProtoVAE.load(tmp_path / "b/model").factors(pictures), atol=1e-4)
    np.save(tmp_path / "few.npy", pictures[:20])
    assert fit("--input", tmp_path / "few.npy", *plain, "--out", tmp_path / "c") != 0
    assert "at least 50 images" in capsys.readouterr().err
