"""ProtoVAE in two processes against one."""

import contextlib
import io
import os
import signal

import numpy as np
import pytest
import torch

from pyro_models import protovae
from pyro_models.cli import protovae as command
from pyro_models.cli.protovae import commands
from pyro_models.data.images.arrays import ArrayImages
from pyro_models.errors import TrainingError
from pyro_models.priors import PitmanYor
from pyro_models.protovae import Checkpoints, Monitor
from pyro_models.protovae.autoencoder import Autoencoder, Parts
from pyro_models.protovae.objectives.base import Sizes
from pyro_models.protovae.training.acceleration import Runner
from pyro_models.protovae.training.minibatches import Minibatches
from pyro_models.protovae.training.plans import VAEPlan
from pyro_models.runtime.distributed import joined, rank
from pyro_models.runtime.storage import load_folder

CPU = torch.device("cpu")
TINY = protovae.Architecture((4,), (4,), (4,), 16, (8,))
IMAGES = np.random.default_rng(0).random((20, 8, 8))
CASES = [
    (protovae.Prototypical(log_ratio=True, permute_all=True, detach_kl=True, squared_distance=True), Parts()),
    (protovae.Prototypical(), Parts(prior=PitmanYor())),
    (protovae.LocalPrototypical(), Parts()),
    (protovae.AnnealedVAE(), Parts()),
    (protovae.BetaTCVAE(), Parts()),
    (protovae.GroupifiedFactorVAE(warm_up=0, active_kl=0), Parts()),
]


def gradients():
    """For each case, the second step's terms and gradients; and how many of 7 images the encoder saw."""
    found, seen = [], set()
    with joined(CPU) as ranks:
        for objective, parts in CASES:
            torch.manual_seed(0)
            vae = Autoencoder(Sizes((1, 8, 8), 3, TINY), objective, parts, CPU).double()
            vae.guide.local.encoder.register_forward_pre_hook(
                lambda _, x: seen.add(len(x[0])) or x[0].double()
            )
            plan = VAEPlan(vae, Minibatches(ArrayImages(IMAGES), (1, 8, 8), 7, 0, CPU), 9, 0, Runner(ranks))
            plan.batches._resident = plan.batches._resident.double()
            for step in range(2):
                vae.zero_grad()
                terms = plan.gradients(step)
            found.append(
                [terms, [torch.zeros_like(w) if w.grad is None else w.grad for w in vae.parameters()]]
            )
    return found, min(seen)


def test_two_ranks_find_the_gradient_of_one_process_on_the_whole_batch(on_ranks):
    (expected, _), shared = gradients(), on_ranks(gradients)
    assert [rows for _, rows in shared] == [4, 3]
    for found, _ in shared:
        torch.testing.assert_close(found, expected)


def fit(folder, signal_at_3=None):
    """Rank 1 may get a signal during its third step. Only a kill needs a checkpoint at every step."""

    def disturb(_):
        if signal_at_3 and rank() == 1:
            os.kill(os.getpid(), signal_at_3)
        return {}

    model = protovae.ProtoVAE(3, 5, architecture=TINY, batch_size=7, learning_rate=1e-2, device="cpu")
    checkpoints = Checkpoints(folder, folder.exists(), 0 if signal_at_3 == signal.SIGKILL else 1e9)
    try:
        model.fit(IMAGES, checkpoints=checkpoints, monitor=Monitor(3, disturb))
    except (KeyboardInterrupt, TrainingError) as error:
        return repr(error)
    return model.networks_.state_dict(), model.history_


def saved_step(folder):
    return load_folder(folder, "ProtoVAE checkpoint")[0]["run"]["step"]


def test_a_killed_or_stopped_run_resumes_and_ends_as_an_unbroken_one(on_ranks, tmp_path):
    killed, stopped = tmp_path / "killed", tmp_path / "stopped"
    survivor, dead = on_ranks(fit, killed, signal.SIGKILL, may_fail=True)
    assert "another process of this run has ended" in survivor
    assert (dead, saved_step(killed)) == (None, 2)
    assert on_ranks(fit, stopped, signal.SIGTERM) == ["KeyboardInterrupt()"] * 2
    assert saved_step(stopped) == 3

    unbroken, other_rank = on_ranks(fit, tmp_path / "unbroken")
    for found in (other_rank, *on_ranks(fit, killed), *on_ranks(fit, stopped)):
        torch.testing.assert_close(found, unbroken, rtol=0, atol=0)
    assert fit(tmp_path / "alone")[1]["loss"] == pytest.approx(unbroken[1]["loss"], rel=1e-4)


def run_command(folder):
    """Each rank is given a folder of its own, which shows who writes."""
    commands.save_figures = commands.write_report = lambda *_: []
    options = "fit --preset cpu --method disco --steps 2 --image-size 8 --device cpu --input".split()  # noqa: SIM905
    said = io.StringIO()
    with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
        status = command.main([*options, str(folder / "a.npy"), "--out", str(folder / f"rank{rank()}")])
    return status, said.getvalue()


def test_only_rank_0_prints_and_writes(on_ranks, tmp_path):
    np.save(tmp_path / "a.npy", IMAGES)
    (status, said), silent = on_ranks(run_command, tmp_path)
    assert (status, silent) == (0, (0, ""))
    assert "Wrote" in said
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.npy", "rank0"]
    assert protovae.ProtoVAE.load(tmp_path / "rank0/model").disco_history_["step"] == [1, 2]
