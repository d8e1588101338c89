"""A large NPDV fit, with its rows dealt between two processes."""

import os
import signal

import numpy as np
import torch
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from pyro_models import NPDV
from pyro_models.clustering.links import measure_links
from pyro_models.clustering.responsibilities import as_matrix
from pyro_models.errors import TrainingError
from pyro_models.likelihoods import GaussianLikelihood
from pyro_models.neighbours import graph, inverted_file
from pyro_models.neighbours.survey import Survey
from pyro_models.npdv import Schedule
from pyro_models.npdv.inference import checkpoints
from pyro_models.npdv.inference.plan import TrainingPlan
from pyro_models.npdv.inference.stages import cluster_evidence
from pyro_models.npdv.inputs import large
from pyro_models.npdv.program import Parts, Program
from pyro_models.priors.members import Members
from pyro_models.runtime.distributed import joined, rank
from pyro_models.runtime.parts import Start
from pyro_models.runtime.shards import Shard
from pyro_models.visualization import repulsion

Y, CLASSES = make_blobs(301, 8, centers=3, random_state=0)


def pieces():
    """From the same latents: q(U), the graph, the map's gradient, the mixture's statistics and the links."""
    torch.manual_seed(0)
    y = torch.tensor((Y - Y.mean(0)) / Y.std(), dtype=torch.float32)
    positions, cells = 3 * torch.randn(301, 2), torch.tensor(CLASSES) * 2 + (y[:, 0] > y[:, 1] * y[:, 2])
    cells = cells.unique(return_inverse=True)[1]
    with joined(torch.device("cpu")) as ranks:
        shard = Shard(301, ranks)
        own = y[shard.own].contiguous()
        parts = Parts(likelihood=GaussianLikelihood(12), graph=graph.NeighbourGraph(denoise=False))
        program = Program(parts, Start(own, own, own[:, :4].clone(), torch.ones(4), 2, 6, shard=shard))
        model, mean = program.model, program.moments().mean
        with torch.no_grad():
            model.likelihood.inducing.copy_(y[:12, :4])
            model.likelihood.calibrate(model.kernel)
            model.likelihood.fit_inducing(model.kernel, mean, program.data)
            model.graph.connect(mean, torch.ones(4), own, own)
            model.visualization.embedding.copy_(positions)
        model.visualization.follow(mean, model.graph)
        count = int(cells.max()) + 1
        weights = as_matrix(cells[shard.own, None], torch.zeros(len(own), 1), count)
        model.prior.fit(Members(weights, mean, torch.full((4,), 0.01), ranks))
        evidence, options = cluster_evidence(program, ranks), {"strength": 6, "valley": 0.25, "cut": 0.1}
        links = measure_links(evidence, Survey.of(model.graph), cells[shard.own], 6, **options)
        found = [model.likelihood.weights, shard.whole(model.graph.distances().sort().values)]
        found += [model.visualization.gradient(4.0), model.prior.squares, torch.tensor(links.weights)]
        return found, len(model.graph.neighbours), len(program.guide.latents.loc)


def on_the_mesh_with_every_cell_probed():
    repulsion.EXACT_LIMIT[2], inverted_file.PROBES = 10, 1000
    return pieces()


def test_two_shards_find_what_one_process_does(on_ranks, monkeypatch):
    monkeypatch.setitem(repulsion.EXACT_LIMIT, 2, 10)
    (expected, *_), shared = pieces(), on_ranks(on_the_mesh_with_every_cell_probed)
    assert [sizes for _, *sizes in shared] == [[151, 151], [150, 150]]
    for found, *_ in shared:
        for ours, theirs in zip(found, expected, strict=True):
            assert (ours - theirs).norm() <= 2e-3 * theirs.norm()


def fit(folder, kill=False):
    advance = TrainingPlan.advance

    def troubled(plan):
        if rank() == 1 and plan.done == 14:
            os.kill(os.getpid(), signal.SIGKILL)
        return advance(plan)

    if kill:
        TrainingPlan.advance, checkpoints.SECONDS_BETWEEN_CHECKPOINTS = troubled, -1
    large.CACHED_POINTS = 10
    rows, schedule = Y.copy(), Schedule(8, 1, round_map_steps=2, sample_size=100)
    rows[7, 0] = np.nan  # Only one rank has a gap.
    model = NPDV(likelihood=GaussianLikelihood(12), schedule=schedule, latent_dim=4, device="cpu")
    try:
        model.fit(rows, checkpoint=folder, resume=folder.exists())
    except TrainingError as error:
        return str(error)
    model.save(folder.with_name("model"))
    found = model.embedding_, model.labels_, model.latent_mean_, model.transform(Y[:5] + 0.01)
    return [torch.tensor(values) for values in found]


def test_every_rank_ends_with_the_whole_model_and_a_killed_run_resumes(on_ranks, tmp_path):
    survivor, _ = on_ranks(fit, tmp_path / "killed", True, may_fail=True)
    assert "another process of this run has ended" in survivor
    assert sorted(path.name for path in (tmp_path / "killed").glob("rank-*")) == [
        "rank-0-step-14",
        "rank-1-step-14",
    ]

    unbroken, other_rank = on_ranks(fit, tmp_path / "unbroken")
    for found in (other_rank, *on_ranks(fit, tmp_path / "killed")):
        torch.testing.assert_close(found, unbroken, rtol=0, atol=0)
    assert adjusted_rand_score(CLASSES, unbroken[1]) == 1
    assert not (tmp_path / "killed").exists()
    loaded = NPDV.load(tmp_path / "model", "cpu")
    np.testing.assert_array_equal(loaded.latent_mean_, unbroken[2])
    np.testing.assert_allclose(loaded.transform(Y[:5] + 0.01), unbroken[3], atol=1e-4)
