"""NPDV in two processes against one."""

import os
import signal
from dataclasses import replace

import numpy as np
import pandas as pd
import pyro.distributions as dist
import pytest
import torch
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from pyro_models import NPDV
from pyro_models.clustering import NeighbourAgreement
from pyro_models.errors import InputError, TrainingError
from pyro_models.guides import EncoderGuide
from pyro_models.likelihoods import BernoulliLikelihood, GaussianLikelihood
from pyro_models.npdv import Schedule
from pyro_models.npdv.inference import checkpoints
from pyro_models.npdv.inference.plan import TrainingPlan
from pyro_models.npdv.inference.stages import cluster_evidence
from pyro_models.npdv.inputs.initialisation import principal_components
from pyro_models.npdv.program import Parts, Program
from pyro_models.priors.components import Statistics
from pyro_models.runtime.distributed import alone, joined, rank
from pyro_models.runtime.parts import Start

Y, CLASSES = make_blobs(90, 20, centers=3, random_state=0)
SCHEDULE = Schedule(8, 1, 2, 2, batch_size=45)


class SameNoise(EncoderGuide):
    """Each row has the same draw, whichever process holds it."""

    def forward(self, batch):
        posterior = super().forward(batch)
        noise = torch.randn(90, 4, generator=torch.Generator().manual_seed(0))[batch.rows]
        x = posterior.mean + posterior.stddev * noise
        return dist.Delta(x, posterior.log_prob(x), event_dim=1)

    def moments(self, batch):
        posterior = EncoderGuide.forward(self, batch)
        return posterior.mean.detach(), posterior.variance.detach()


def gradients():
    """Of the whole objective, without and with missing cells; the mixture's statistics; the rows seen."""
    found, sizes = [], []
    with joined(torch.device("cpu")) as ranks:
        for missing in (0, 0.1):
            torch.manual_seed(0)
            y = torch.tensor((Y - Y.mean(0)) / Y.std(), dtype=torch.float32)
            y[torch.rand(y.shape) < missing] = torch.nan
            start = Start(y.nan_to_num(), y, *principal_components(y.nan_to_num(), 4), 2, 3)
            program = Program(
                Parts(
                    guide=EncoderGuide(8), likelihood=GaussianLikelihood(12), clustering=NeighbourAgreement()
                ),
                start,
            )
            program.guide.latents.__class__ = SameNoise
            plan = TrainingPlan(program, replace(SCHEDULE, warm_up=0), 0, ranks)
            plan.advance()  # With no warm-up, the first action finds the neighbours.
            program.model.clustering.assign(torch.tensor(CLASSES))
            weights = program.model.clustering.responsibilities()
            evidence = cluster_evidence(program, ranks)
            statistics = evidence.statistics(weights)
            whole = Statistics.of(weights, evidence.mean, evidence.variance)
            torch.testing.assert_close(vars(statistics), vars(whole))
            evidence.prior.update(statistics)
            program.model.register_forward_pre_hook(lambda _, args: sizes.append(len(args[0].rows)))
            with program.model.visualization.frozen():
                for _ in range(2):
                    plan.svi.backward(program.model)
            plan.svi.read_terms()
            found += [p.grad for p in program.parameters() if p.grad is not None]
            found.append(torch.tensor(plan.svi.history["objective"]))
    return found, sizes[0]


def test_two_ranks_find_the_gradient_and_statistics_of_one_process(on_ranks):
    (expected, size), shared = gradients(), on_ranks(gradients)
    assert [size, *(size for _, size in shared)] == [45, 23, 22]
    for found, _ in shared:
        for ours, theirs in zip(found, expected, strict=True):
            assert (ours - theirs).norm() <= 1e-3 * theirs.norm() + 1e-6


def fit(folder, kill=False):
    advance = TrainingPlan.advance

    def troubled(plan):
        if rank() == 1 and plan.done == 3:
            os.kill(os.getpid(), signal.SIGKILL)
        return advance(plan)

    if kill:
        TrainingPlan.advance, checkpoints.SECONDS_BETWEEN_CHECKPOINTS = troubled, -1
    model = NPDV(likelihood=GaussianLikelihood(12), schedule=SCHEDULE, max_clusters=12, device="cpu")
    try:
        model.fit(Y, checkpoint=folder, resume=folder.exists())
    except TrainingError as error:
        return str(error)
    assert isinstance(model.guide_.latents, EncoderGuide)
    return [torch.tensor(values) for values in (model.embedding_, model.labels_, model.history_["elbo"])]


def test_a_killed_run_resumes_and_ends_as_an_unbroken_one(on_ranks, tmp_path):
    survivor, dead = on_ranks(fit, tmp_path / "killed", True, may_fail=True)
    assert "another process of this run has ended" in survivor
    assert dead is None
    assert checkpoints.load_folder(tmp_path / "killed", "NPDV checkpoint")[0]["done"] == 3

    unbroken, other_rank = on_ranks(fit, tmp_path / "unbroken")
    for found in (other_rank, *on_ranks(fit, tmp_path / "killed")):
        torch.testing.assert_close(found, unbroken, rtol=0, atol=0)
    assert adjusted_rand_score(CLASSES, unbroken[1]) == 1
    assert not (tmp_path / "killed").exists()


def misuse(folder):
    model = NPDV(likelihood=GaussianLikelihood(12), schedule=SCHEDULE, max_clusters=12, device="cpu")
    with pytest.raises(InputError, match="same rows and options"):
        model.fit(Y[rank() :: 2])
    with pytest.raises(InputError, match="must be Gaussian"):
        NPDV(likelihood=BernoulliLikelihood(), device="cpu").fit(Y > 0)
    if rank() == 1:
        with alone():
            model.fit(Y[:40]).save(folder / "alone")
        model.save(folder / "shared")


def test_a_fit_that_cannot_be_shared_is_refused_or_runs_alone(on_ranks, tmp_path):
    on_ranks(misuse, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["alone"]


def test_the_command_runs_under_torchrun_and_only_rank_0_speaks(torchrun, tmp_path):
    np.save(tmp_path / "blobs.npy", Y[:60])
    options = ["--input", tmp_path / "blobs.npy", "--out", tmp_path / "run", "--device", "cpu"]
    done = torchrun("scripts/fit_npdv.py", *options, "--kernel", "rbf", "--warm-up", "8", "--rounds", "1")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Wrote") == 1
    clusters = pd.read_csv(tmp_path / "run/points.csv")["cluster"]
    assert adjusted_rand_score(CLASSES[:60], clusters) == pytest.approx(1)
