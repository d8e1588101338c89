"""Ctrl-C, checkpoints and resuming."""

import signal

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

from pyro_models import NPDV
from pyro_models.cli.npdv import fit as npdv_fit
from pyro_models.cli.npdv import main
from pyro_models.data.readers import read_input
from pyro_models.errors import InputError
from pyro_models.likelihoods import GaussianLikelihood
from pyro_models.npdv import Schedule
from pyro_models.npdv.inference import checkpoints
from pyro_models.npdv.inference.plan import TrainingPlan
from pyro_models.npdv.inputs.encoding import column_moments
from pyro_models.visualization import TSNE, UMAP

Y = make_blobs(90, 6, centers=3, random_state=0)[0]
SCHEDULE = Schedule(8, 4, 2, 5, batch_size=64)


def brief(**options):
    return NPDV(
        likelihood=GaussianLikelihood(16), schedule=SCHEDULE, max_clusters=12, device="cpu", **options
    )


def results(model):
    return [model.embedding_, model.cluster_probabilities_, model.latent_mean_, model.history_]


@pytest.fixture
def trouble(monkeypatch):
    """trouble(when, what) calls `what` just before each action for which `when(stage, done)` holds."""
    advance = TrainingPlan.advance

    def install(when, what=lambda: signal.raise_signal(signal.SIGINT)):
        def troubled(plan):
            if when(plan.stages[plan.done], plan.done):
                what()
            return advance(plan)

        monkeypatch.setattr(TrainingPlan, "advance", troubled)

    return install


@pytest.fixture(scope="module")
def unbroken():
    return results(brief().fit(Y))


def test_a_fit_interrupted_in_every_stage_equals_an_unbroken_one(unbroken, trouble, tmp_path):
    folder, stages = tmp_path / "checkpoint", []
    handler = signal.getsignal(signal.SIGINT)  # A background job starts with Ctrl-C ignored.

    def when(stage, done):
        if stage in ("latents", "map") and done not in (2, 9, 30):
            return False
        stages.append(stage)
        return True

    trouble(when)
    for attempt in range(12):
        try:
            model = brief().fit(Y, checkpoint=folder, resume=attempt > 0)
            break
        except KeyboardInterrupt:
            assert (folder / "model.json").exists()
    assert set(stages) == {"latents", "neighbours", "map", "clusters", "all together"}
    assert attempt == len(stages) - 1
    np.testing.assert_equal(results(model), unbroken)
    assert not folder.exists()
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.parametrize("base", [TSNE, UMAP])
def test_a_map_is_initialised_once_and_follows_the_latents_after_resuming(base, trouble, tmp_path):
    calls = []

    class Watched(base):
        def initialise(self, latents, graph):
            calls.append("initialise")
            super().initialise(latents, graph)

        def follow(self, latents, graph):
            calls.append("follow")
            super().follow(latents, graph)

    trouble(lambda _, done: done == 20)
    with pytest.raises(KeyboardInterrupt):
        brief(visualization=Watched()).fit(Y, checkpoint=tmp_path)
    assert calls == ["initialise", "follow"]
    brief(visualization=Watched()).fit(Y, checkpoint=tmp_path, resume=True)
    assert calls[2:] == ["follow"] * (1 + SCHEDULE.rounds)


def test_a_crash_leaves_the_last_timed_checkpoint(unbroken, trouble, tmp_path, monkeypatch):
    def crash():
        raise ZeroDivisionError

    (tmp_path / "notes.txt").write_text("the user's")
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "SECONDS_BETWEEN_CHECKPOINTS", -1)
        trouble(lambda _, done: done == 3, crash)
        with pytest.raises(ZeroDivisionError):
            brief().fit(Y, checkpoint=tmp_path)
    trouble(lambda _, done: done < 3, crash)
    np.testing.assert_equal(results(brief().fit(Y, checkpoint=tmp_path, resume=True)), unbroken)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_checkpoint_serves_only_its_own_fit(trouble, tmp_path):
    trouble(lambda _, done: done == 0)
    with pytest.warns(UserWarning, match="starts afresh"), pytest.raises(KeyboardInterrupt):
        brief().fit(Y, checkpoint=tmp_path, resume=True)
    for model, values, resume, message in [
        (brief(), Y, False, "unfinished fit"),
        (brief(), Y[::-1], True, "its data"),
        (brief(random_state=1), Y, True, "its seed"),
        (brief(latent_dim=2), Y, True, "its latent_dim"),
    ]:
        with pytest.raises(InputError, match=message):
            model.fit(values, checkpoint=tmp_path, resume=resume)
    with pytest.raises(InputError, match="keep_checkpoint needs"):
        NPDV().fit(np.eye(8), keep_checkpoint=True)
    with pytest.raises(InputError, match="needs the checkpoint folder"):
        brief().fit(Y, resume=True)


def test_the_command_resumes(trouble, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(npdv_fit, "build_model", lambda _: brief())
    np.save(tmp_path / "blobs.npy", Y)
    unbroken = brief().fit(read_input(tmp_path / "blobs.npy").features).embedding_
    command = ["fit", "--input", str(tmp_path / "blobs.npy"), "--out", str(tmp_path / "run")]
    trouble(lambda _, done: done == 20)
    assert main(command) == 130
    assert "--resume" in capsys.readouterr().err
    assert main([*command, "--resume"]) == 0
    np.testing.assert_allclose(pd.read_csv(tmp_path / "run/points.csv")[["x", "y"]], unbroken, rtol=1e-7)


def test_the_columns_moments_have_the_bits_that_older_checkpoints_hashed():
    values = np.random.default_rng(0).normal(size=(400, 784))
    low, span = values.min(0), np.ptp(values, axis=0)
    shares = (values - low) / span
    spread = span * np.sqrt(np.einsum("nd,nd->d", shares, shares) / 400 - (shares.sum(0) / 400) ** 2)
    np.testing.assert_array_equal(column_moments(values)[1], spread)
