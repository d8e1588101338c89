"""`protovae study` and `protovae choose`, on generated data."""

import json
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pyro_models import ProtoVAE, metrics
from pyro_models.cli.protovae import choices, commands, main, study
from pyro_models.cli.protovae.study_config import read_study
from pyro_models.data.images import Sprites
from pyro_models.protovae import Architecture, PlainVAE, settings
from pyro_models.protovae.aids import rotation
from pyro_models.protovae.objectives.prototypical import DEPARTURES

CONFIGS = sorted((Path(__file__).parents[3] / "configs/protovae").glob("*.toml"))
TINY = Architecture((2,), (2,), (2,), 8, (4,))
IMAGES = Sprites([0], [5], [0], range(0, 32, 8), range(0, 32, 8))
STUDY = """
datasets = ["sprites-xy"]
seeds = [1, 2, 3]
options = "--preset cpu --steps 2 --image-size 8 --device cpu --aid rotations=0"
[methods]
"β-VAE" = "--method beta-vae"
"""


@pytest.fixture(autouse=True)
def _small(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("s.toml").write_text(STUDY, "utf-8")
    few = metrics.ScoringProtocol("quick", 60, 20, 60, 20, 1, 60)
    monkeypatch.setitem(commands.PROTOCOLS, "quick", few)
    for name, dataset in choices.DATASETS.items():
        small = dataset._replace(load=lambda: IMAGES, paper=replace(dataset.paper, architecture=TINY))
        monkeypatch.setitem(choices.DATASETS, name, small)


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr(study, "_report", lambda *_, **__: None)


def results(out):
    return [json.loads(path.read_text()) for path in sorted(Path(out).rglob("result.json"))]


def test_the_table_holds_each_rows_mean_and_deviation_and_nothing_is_run_twice(monkeypatch, capsys):
    assert main(["study", "s.toml"]) == 0
    migs = [result["mig"] for result in results("runs/study")]
    header, _, row = (
        line.split(" | ") for line in Path("runs/study/s.md").read_text("utf-8").split("\n")[:3]
    )
    cells = dict(zip(header, row, strict=True))
    assert (cells["Method"], cells["Seeds"]) == ("β-VAE", "3")
    assert cells["MIG"] == f"{np.mean(migs):.2f} ± {np.std(migs, ddof=1):.2f}"
    assert cells["MIG of UDR's choice"] in [f"{mig:.2f}" for mig in migs]
    assert {"s.png", "s-planes.png"} < {path.name for path in Path("runs/study").iterdir()}

    drawn = []
    monkeypatch.setattr(ProtoVAE, "fit", None)
    monkeypatch.setattr(study, "save_figures", lambda model, *_: drawn.append(model.random_state))
    assert main(["study", "s.toml", "--seeds", "2", "--figures"]) == 0
    assert drawn == [2]
    assert main(["study", "s.toml", "--options=--set beta=9"]) == 1
    assert "its objective.settings.beta was 4.0, and is now 9.0" in capsys.readouterr().err


@pytest.mark.usefixtures("no_report")
def test_slices_add_up_to_the_recorded_command(monkeypatch, capsys):
    for done in (0, 1):
        assert main(["study", "s.toml", "--minutes", "0"]) == 0
        assert f"{done} of 3 runs are done" in capsys.readouterr().out
    (result,) = results("runs/study")
    monkeypatch.setattr(commands, "save_figures", lambda *_: [])
    monkeypatch.setattr(commands, "write_report", lambda *_: None)
    assert main([*shlex.split(result["command"])[1:], "--out", "alone"]) == 0
    sliced = Path("runs/study/sprites-xy/default/β-vae/seed1/model/model.json")
    assert sliced.read_text() == Path("alone/model/model.json").read_text()


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("first_slice", [["--minutes", "0"], ["--seeds", "1"]], ids=["checkpoint", "result"])
def test_a_row_begun_under_the_former_defaults_keeps_them_for_every_seed(first_slice, monkeypatch, capsys):
    config = STUDY.replace("--preset cpu", "--batch-size 4").replace("beta-vae", "protovae")
    Path("s.toml").write_text(config, "utf-8")
    former = " ".join(f"--set {name}=true" for name in DEPARTURES)
    with monkeypatch.context() as patch:
        patch.setattr(settings, "_DEFAULTS_VERSION", {})
        assert main(["study", "s.toml", *first_slice, f"--options={former}"]) == 0
    for _ in range(2):
        assert main(["study", "s.toml"]) == 0
        assert "as was then the default" in capsys.readouterr().err
    assert main(["study", "s.toml", "--seeds", "1", "--out", "new"]) == 0
    saved = [ProtoVAE.load(path, "cpu") for out in ("runs", "new") for path in Path(out).rglob("model")]
    assert [model.objective.detach_kl for model in saved] == [True, True, True, False]


@pytest.mark.usefixtures("no_report")
def test_a_run_that_diverges_is_named_and_the_rest_go_on(capsys):
    Path("s.toml").write_text(STUDY + '[settings]\nwild = "--learning-rate 1e20"\ncalm = ""', "utf-8")
    assert main(["study", "s.toml", "--seeds", "1"]) == 1
    assert "1 failed; the first was sprites-xy/wild" in capsys.readouterr().err
    assert len(results("runs/study")) == 1


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.stem)
def test_every_shipped_config_runs_at_a_tiny_size(config, monkeypatch):
    scores = dict.fromkeys(("factor_vae", "beta_vae", "dci", "mig"), 0.0)
    monkeypatch.setattr(study, "evaluate", lambda *_: scores)
    monkeypatch.setattr(rotation, "SEARCH_STEPS", 1)
    options = "--options=--steps 1 --image-size 4 --batch-size 4 --device cpu"
    assert main(["study", str(config), "--seeds", "0", options]) == 0
    assert len(results("runs/study")) == len(read_study(config, [0])) > 1


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[methods]", "[methods", "is not TOML"),
        ("seeds", "seed", "unknown key 'seed'"),
        ("[1, 2, 3]", "3", "`seeds` must be a list"),
        ("[1, 2, 3]", "[]", "`seeds` is empty"),
        ("[1, 2, 3]", "[1, 1]", "is repeated"),
        ("sprites-xy", "sprits", "invalid choice: 'sprits'"),
        ("beta-vae", "beta-vae --set gamma=1", "method 'β-VAE', setting 'default': --set gamma"),
        ("beta-vae", "vae --aid anchors=1", "the aids are pixel_weight, anchor"),
        ("beta-vae", "vae --out x", "takes no --out"),
    ],
)
def test_a_bad_config_is_named_before_anything_runs(old, new, cause, capsys):
    Path("s.toml").write_text(STUDY.replace(old, new), "utf-8")
    assert main(["study", "s.toml"]) == 1
    assert cause in capsys.readouterr().err
    assert not Path("runs").exists()


def test_choose_passes_over_the_model_whose_axes_are_turned(capsys):
    model = ProtoVAE(2, 1, objective=PlainVAE(), architecture=TINY, image_size=8, device="cpu").fit(IMAGES)
    model.latent_kl_ = np.ones(2)
    head = model.guide_.local.encoder.head
    whiten = np.linalg.inv(np.linalg.cholesky(np.cov(model.transform(IMAGES).T)))
    for names, turn in ((["a", "b"], whiten), (["turned"], [[1.0, 1], [-1, 1]])):
        head.weight.data[:2] = head.weight.new_tensor(turn) @ head.weight.data[:2]
        for name in names:
            model.save(name)
    assert main(["choose", "turned", "a", "b", "--dataset", "sprites-xy"]) == 0
    assert capsys.readouterr().out == "a\n"
    Path("model").symlink_to("a")
    for names, cause in (("a b", "at least 3"), ("a b ./a", "named twice"), ("a b .", "named twice")):
        assert main(["choose", *names.split(), "--dataset", "sprites-xy"]) == 1
        assert cause in capsys.readouterr().err
