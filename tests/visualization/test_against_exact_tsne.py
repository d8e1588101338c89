import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist, squareform
from sklearn.manifold._t_sne import _joint_probabilities, _kl_divergence

from pyro_models.runtime.parts import Start
from pyro_models.visualization import TSNE, UMAP, MatrixFactorization, NeighbourGraph, repulsion


def connected(loss, count=40, dims=2):
    """Every point is every other's candidate, and distances are Euclidean in the latents."""
    x = torch.randn(count, 5, dtype=torch.float64)
    start = Start(x, x, x, torch.ones(5), dims, 1)
    graph = NeighbourGraph(perplexity=8, data_weight=0, denoise=False, angular=False)
    for part in (graph, loss):
        part.setup(start)
    graph.connect(x, torch.ones(5), x, x)
    loss.initialise(x, graph)
    return x, graph


def total(loss, x, graph):
    return loss.point_loss(x, torch.arange(len(x)), graph).mean() + loss.shared_loss()


@pytest.mark.parametrize("dims", [2, 3])
def test_the_factors_gradient_in_the_map_is_exact_tsnes(dims):
    loss = TSNE(outline=0, adaptive=False)
    x, graph = connected(loss, dims=dims)
    loss.embedding.data.normal_(std=3)
    joint = _joint_probabilities(squareform(pdist(x, "sqeuclidean")), 8, 0)
    divergence, theirs = _kl_divergence(loss.embedding.detach().numpy().ravel(), joint, 1, 40, dims)

    ours = total(loss, x, graph)
    ours.backward()
    np.testing.assert_allclose(loss.embedding.grad.ravel(), theirs, atol=1e-5)
    assert divergence < ours < divergence + 0.3  # Symmetrising can only lower a KL.


@pytest.mark.parametrize("count", [40, 12_000])
def test_the_maps_own_steps_follow_the_factors_gradient(count):
    loss = TSNE()
    x, graph = connected(loss, count)
    loss.embedding.data.normal_(std=3)
    total(loss, x, graph).backward()
    assert (loss.gradient() - loss.embedding.grad).norm() < 0.01 * loss.embedding.grad.norm()


@pytest.mark.parametrize(("dims", "width"), [(1, 50), (2, 0.01), (2, 3), (2, 30), (2, 300), (3, 3), (3, 20)])
def test_fast_repulsion_agrees_with_the_sum_over_all_pairs(dims, width):
    centres = width * torch.randn(100, dims)
    points = centres.repeat(22, 1) + width / 20 * torch.randn(2200, dims)
    exact = points.double().requires_grad_()
    pairs = 2 / (1 + torch.pdist(exact).square())
    pairs.sum().backward()

    value, gradient = repulsion.normaliser(points)
    assert value.item() == pytest.approx(pairs.sum().item(), rel=0.005)
    assert (gradient - exact.grad).norm() < 0.05 * exact.grad.norm()


@pytest.mark.parametrize(("count", "dims"), [(100, 2), (500, 2), (500, 3)])
def test_exact_repulsion_keeps_its_digits_far_from_the_origin(count, dims):
    """Expanded squares would lose them all here, as they do under TF32 in a map of ordinary width."""
    points = 3000 * torch.randn(10, dims).repeat(count // 10, 1) + torch.randn(count, dims)
    exact = points.double().requires_grad_()
    pairs = (2 / (1 + torch.pdist(exact).square())).sum()
    pairs.backward()

    value, gradient = repulsion.normaliser(points)
    assert value.item() == pytest.approx(pairs.item(), rel=1e-5)
    assert (gradient - exact.grad).norm() < 1e-5 * exact.grad.norm()


@pytest.mark.parametrize("base", [TSNE, UMAP])
def test_follow_does_not_restart_a_map_at_the_origin(base):
    x, graph = connected(loss := base())
    assert loss.embedding.any()
    loss.embedding.data.zero_()
    loss.follow(x, graph)
    assert not loss.embedding.any()


@pytest.mark.parametrize("base", [TSNE, UMAP])
def test_a_subclass_keeps_the_start_that_it_set_up(base):
    class OwnStart(base):
        def setup(self, start):
            super().setup(start)
            self.embedding.data.copy_(start.latents[:, 3:])

    x, _ = connected(loss := OwnStart())
    assert torch.equal(loss.embedding, x[:, 3:])


def test_matrix_factorization_reaches_the_best_rank_two_error():
    loss = MatrixFactorization()
    x, graph = connected(loss)
    squares = torch.linalg.svdvals(x - x.mean(0)).square()
    torch.testing.assert_close(total(loss, x, graph), squares[2:].sum() / squares.sum())


def test_near_pairs_in_three_dimensions_grow_in_proportion_to_the_points(monkeypatch):
    radii = []
    monkeypatch.setattr(
        repulsion, "_on_mesh", lambda _, nodes, spacing, radius, shard: (radii.append(radius) or 0, 0)
    )
    monkeypatch.setattr(repulsion, "_near_pairs", lambda points, _: (0, torch.zeros_like(points)))
    for count in (6000, 48_000):
        repulsion.normaliser(100 * torch.rand(count, 3))
    assert 48_000 * radii[1] ** 3 < 1.5 * 6000 * radii[0] ** 3
