"""The compiled loops, sparse updates and deferred reads give what plain PyTorch gives."""

import copy

import numpy as np
import pytest
import torch
from pyro import poutine
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from pyro_models import NPDV
from pyro_models.clustering.responsibilities import Coarsening, Neighbours, as_matrix, responsibilities
from pyro_models.errors import OutOfMemoryError
from pyro_models.guides import GaussianGuide
from pyro_models.kernels import NNGPReLUKernel
from pyro_models.likelihoods import GaussianLikelihood
from pyro_models.neighbours.edges import directed_matrix
from pyro_models.neighbours.inverted_file import InvertedFile
from pyro_models.neighbours.search import Shortlists
from pyro_models.npdv import Schedule
from pyro_models.npdv.inference.svi import HeldPrior, MinibatchSVI, objective_terms
from pyro_models.priors.members import Members
from pyro_models.runtime import compiled
from pyro_models.runtime.distributed import Ranks
from pyro_models.runtime.parts import Start
from pyro_models.runtime.products import inner_products
from pyro_models.runtime.shards import Shard
from pyro_models.runtime.training.row_adam import RowAdam
from pyro_models.runtime.training.terms import site_terms, trace_pair
from pyro_models.visualization import NoVisualization, repulsion
from pyro_models.visualization.descent import descend

Y, CLASSES = make_blobs(301, 24, centers=4, random_state=0)
BRIEF = {"likelihood": GaussianLikelihood(16), "max_clusters": 12}


@pytest.fixture(scope="module")
def fitted():
    return NPDV(schedule=Schedule(6, 1, 2, 2), device="cpu", **BRIEF).fit(Y)


@pytest.fixture
def program(fitted):
    return copy.deepcopy(fitted.fitted_.program).train()


@pytest.fixture
def both_ways(monkeypatch):
    """both_ways(compute) is its result in plain PyTorch, then compiled on one thread and on three."""

    def run(compute):
        results, calls, compile_loop = [], [], compiled._compiled
        monkeypatch.setattr(
            compiled, "_compiled", lambda body, **how: calls.append(body) or compile_loop(body, **how)
        )
        monkeypatch.setattr(compiled, "WORK_PER_THREAD", 1)
        for least, threads in ((np.inf, 1), (0, 1), (0, 3)):
            monkeypatch.setattr(compiled, "LEAST_WORK", least)
            monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
            torch.manual_seed(1)
            results.append(compute())
            assert bool(calls) == (least == 0)
        torch.testing.assert_close(results[1], results[2], rtol=0, atol=0)
        return results[:2]

    return run


def assert_near(found, expected, share):
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours - theirs).norm() <= share * theirs.norm()


@pytest.mark.parametrize("depth", [0, 1, 6])
def test_the_compiled_kernel_has_the_plain_ones_values_and_gradients(depth, both_ways):
    kernel, x, weights = NNGPReLUKernel(depth, ard_num_dims=3), torch.randn(150, 3), torch.randn(150, 41)
    z = torch.cat([x[:10], -x[:10], torch.randn(21, 3)]).requires_grad_()  # Correlations of 1 and near -1.
    inputs = [x.requires_grad_(), z, *kernel.parameters()]

    def compute():
        covariance = kernel(x, z).to_dense()
        return [covariance, *torch.autograd.grad(covariance, inputs, weights)]

    plain, tuned = both_ways(compute)
    assert_near(tuned[:1], plain[:1], 1e-6)
    assert_near(tuned[1:], plain[1:], 1e-3)


def test_the_whole_objective_and_its_gradient_are_the_plain_ones(program, both_ways, monkeypatch):
    monkeypatch.setitem(repulsion.EXACT_LIMIT, 2, 10)

    def compute():
        terms = site_terms(*trace_pair(program.model, program.guide))
        return [*terms.values(), *torch.autograd.grad(sum(terms.values()), list(program.parameters()))]

    plain, tuned = both_ways(compute)
    assert_near(tuned, plain, 2e-3)


def test_the_maps_gradient_is_the_plain_one(program, both_ways, monkeypatch):
    monkeypatch.setitem(repulsion.EXACT_LIMIT, 2, 10)
    plain, tuned = both_ways(lambda: [program.model.visualization.gradient(4.0)])
    assert_near(tuned, plain, 1e-4)


def test_the_inverted_file_finds_the_plain_ones_neighbours(both_ways):
    points = torch.randn(900, 5)

    def compute():
        lists = Shortlists.empty(points, 12)
        InvertedFile([points], Shard(900)).search([points], lists)
        return lists.numbers

    torch.testing.assert_close(*both_ways(compute))


def test_a_step_of_the_map_is_the_plain_one(both_ways):
    def compute():
        points, gradient, velocity = 3 * torch.randn(3, 200, 2)
        descend(points, gradient, velocity, gains := torch.rand(200, 2), 1.5)
        return [points, velocity, gains]

    assert_near(*both_ways(compute), 1e-6)


def test_the_responsibilities_are_the_plain_ones(program, both_ways):
    prior, mean, count = program.model.prior, program.moments().mean, 70
    prior.setup(Start(mean, mean, mean, mean[0], 2, count))
    weights = as_matrix(torch.arange(301)[:, None] % count, torch.zeros(301, 1), count)
    prior.fit(Members(weights, mean, smoothing := torch.full_like(mean[0], 0.1)))
    near = Neighbours(
        directed_matrix(program.model.graph.neighbours, program.model.graph.affinities()), weights
    )

    def compute():
        found = responsibilities(prior, mean, smoothing, Coarsening(2.0, 3.0), near)
        return [
            torch.zeros(301, count).scatter_(1, found.components, v)
            for v in (found.logits.exp(), found.shares)
        ]

    assert_near(*both_ways(compute), 1e-3)


def test_onednn_gives_the_plain_product_and_gradients():
    rows, others = torch.randn(700, 130).requires_grad_(), torch.randn(130, 100).T.requires_grad_()
    weights, found = torch.randn(700, 100), [inner_products(rows, others), rows @ others.T]
    assert type(found[0].grad_fn) is not type(found[1].grad_fn)
    assert_near(*([p, *torch.autograd.grad(p, [rows, others], weights)] for p in found), 1e-6)


def test_a_held_draw_of_the_prior_gives_the_programs_terms(program):
    held, batch = HeldPrior(program.model.prior), program.data
    torch.manual_seed(0)
    ours = objective_terms(
        program.model.bare, program.guide, batch, held, mirrored=False, path_derivative=False
    )
    program.model.clustering.used = 0
    torch.manual_seed(0)
    theirs = site_terms(*trace_pair(program.model.bare, poutine.replay(program.guide, held.draw), batch))
    torch.testing.assert_close(ours, theirs, check_dtype=False)


def test_each_row_of_a_sparse_table_has_an_adam_of_its_own():
    table = torch.randn(6, 3).requires_grad_()
    rows = [row.detach().clone().requires_grad_() for row in table]
    ours, theirs = RowAdam([table], lr=0.1), torch.optim.Adam(rows, lr=0.1)
    for _ in range(12):
        chosen = torch.randperm(6)[:2]
        theirs.zero_grad()
        torch.nn.functional.embedding(chosen, table, sparse=True).cos().sum().backward()
        sum(rows[number].cos().sum() for number in chosen).backward()
        ours.step()
        theirs.step()
    torch.testing.assert_close(table, torch.stack(rows))


def test_a_guide_may_select_from_a_table_twice():
    class Twice(GaussianGuide):
        def forward(self, batch):
            first, second = super().forward(batch), super().forward(batch)
            first.base_dist.loc = (first.mean + second.mean) / 2
            return first

    options = {"schedule": Schedule(6, 0, batch_size=100), "device": "cpu"} | BRIEF
    options["visualization"] = NoVisualization()
    once, twice = (NPDV(guide=guide, **options).fit(Y) for guide in (GaussianGuide(), Twice()))
    np.testing.assert_allclose(twice.latent_mean_, once.latent_mean_, atol=1e-3)


def test_an_epoch_visits_every_row_once(program):
    svi, seen = MinibatchSVI(program, 4, 0, Ranks()), []
    for _ in range(8):
        svi.step(lambda batch: seen.append(batch.rows) or program.model.bare(batch), 0.01, (0.9, 0.99))
    first, second = torch.cat(seen[:4]), torch.cat(seen[4:])
    assert sorted(first.tolist()) == sorted(second.tolist()) == list(range(301))
    assert first.tolist() != second.tolist()


@pytest.mark.parametrize("batches", [4, 1])
def test_a_step_reads_nothing_back(program, batches, host_reads):
    program.model.clustering.used = 0  # As in training: the partition is drawn after the last step.
    svi = MinibatchSVI(program, batches, 0, Ranks())
    with program.model.visualization.frozen():
        svi.step(program.model, 0.01, (0.9, 0.99))
        with host_reads() as watch:
            svi.step(program.model, 0.01, (0.9, 0.99))
    assert watch.seen == set()
    with host_reads() as watch:
        svi.read_terms()
    assert watch.seen == {"tolist"}


def test_freezing_the_map_changes_no_term(program):
    def terms():
        torch.manual_seed(0)
        return site_terms(*trace_pair(program.model, program.guide))

    free = terms()
    with program.model.visualization.frozen():
        torch.testing.assert_close(terms(), free)
    assert program.model.visualization.embedding.requires_grad


def test_running_out_of_memory_names_the_options_to_lower():
    class Greedy(GaussianGuide):
        def setup(self, start):
            start.latents.new_empty(2**50)

    with pytest.raises(OutOfMemoryError, match=r"out of .*memory; lower max_clusters .*--limit"):
        NPDV(guide=Greedy()).fit(Y)


@pytest.mark.cuda
def test_a_gpu_finds_the_cpus_objective_and_map_gradient(cuda, fitted, tmp_path):
    fitted.save(tmp_path / "model")
    found = []
    for device in ("cpu", cuda):
        program = NPDV.load(tmp_path / "model", device).fitted_.program.train()
        model, mean = program.model, program.moments()[0]
        model.visualization.follow(mean, model.graph)
        bound = model.likelihood.bound(*model.likelihood.basis(model.kernel, mean), program.data.y)
        found.append([bound.cpu(), model.visualization.gradient(4.0).cpu()])
    assert_near(*found, 1e-2)


@pytest.mark.cuda
@pytest.mark.parametrize("sample_size", [None, 1000])
def test_minibatches_and_the_mesh_find_the_classes_on_a_gpu(cuda, sample_size):
    rows, classes = make_blobs(6500, 24, centers=4, random_state=0)
    model = NPDV(device=cuda, schedule=Schedule(sample_size=sample_size)).fit(rows[:6000])
    assert adjusted_rand_score(classes, np.append(model.labels_, model.predict(rows[6000:]))) > 0.99
