import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist, squareform
from sklearn.manifold._t_sne import _joint_probabilities, _kl_divergence
from sklearn.neighbors import NearestNeighbors

from pyro_models.neighbours import affinities, search
from pyro_models.neighbours.affinities import intrinsic_dimension, log_affinities
from pyro_models.neighbours.edges import NEGLIGIBLE, Edges, OrderedEdges
from pyro_models.neighbours.graph import structured_share
from pyro_models.runtime.parts import Start
from pyro_models.visualization import TSNE, MatrixFactorization, NeighbourGraph, repulsion


def connected(loss, count=40, dims=2):
    """Every point is every other's candidate, and distances are Euclidean in the latents."""
    x = torch.randn(count, 5, dtype=torch.float64)
    start = Start(x, x, x, torch.ones(5), dims, 1)
    graph = NeighbourGraph(perplexity=8, data_weight=0, denoise=False, angular=False)
    for part in (graph, loss):
        part.setup(start)
    graph.follow(x, torch.ones(5))
    graph.connect(x, x)
    loss.follow(x, graph)
    return x, graph


def total(loss, x, graph):
    return loss.point_loss(x, torch.arange(len(x)), graph).mean() + loss.shared_loss()


def test_affinities_equal_scikit_learns():
    x, graph = connected(TSNE())
    conditional = torch.zeros(40, 40).double().scatter_(1, graph.neighbours, graph.affinities())
    theirs = squareform(_joint_probabilities(squareform(pdist(x, "sqeuclidean")), 8, 0))
    np.testing.assert_allclose((conditional + conditional.T) / 80, theirs, atol=1e-5)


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


@pytest.mark.parametrize("perplexity", [1.5, 6, 16, 40])
@pytest.mark.parametrize("power", [0.05, 1, 3])
def test_affinities_reach_their_perplexity_however_the_distances_spread(perplexity, power):
    log_p = log_affinities(torch.rand(500, 45) ** power, perplexity)
    reached = (-(log_p.exp() * log_p).sum(1)).exp()
    assert (reached / perplexity - 1).abs().quantile(0.99) < 0.01


def test_the_affinities_gradient_holds_the_perplexity_fixed(monkeypatch):
    monkeypatch.setattr(affinities, "SEARCH_STEPS", 50)
    distances = torch.rand(2, 12, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda values: log_affinities(values, 5), distances)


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


def test_matrix_factorization_reaches_the_best_rank_two_error():
    loss = MatrixFactorization()
    x, graph = connected(loss)
    squares = torch.linalg.svdvals(x - x.mean(0)).square()
    torch.testing.assert_close(total(loss, x, graph), squares[2:].sum() / squares.sum())


@pytest.mark.parametrize(("limit", "recall"), [(10**6, 0.999), (100, 0.95)])
def test_neighbours_agree_with_scikit_learns(limit, recall, monkeypatch):
    monkeypatch.setattr(search, "EXACT_LIMIT", limit)
    points = torch.randn(3000, 6)
    theirs = torch.tensor(NearestNeighbors(n_neighbors=20).fit(points).kneighbors(return_distance=False))
    assert (search.neighbours(points, 20)[:, :, None] == theirs[:, None]).any(2).float().mean() > recall


def test_no_point_is_its_own_neighbour_among_copies():
    assert (search.neighbours(torch.ones(30, 2), 5) != torch.arange(30)[:, None]).all()


def test_the_walk_is_the_row_normalised_graph():
    _, graph = connected(TSNE())
    edges = Edges.symmetrised(graph.neighbours, graph.affinities())
    dense = torch.zeros(40, 40).double().scatter_(1, graph.neighbours, graph.affinities())
    dense *= dense > NEGLIGIBLE * dense.amax(1, keepdim=True)
    step, values = (dense + dense.T) / (dense + dense.T).sum(1, keepdim=True), torch.randn(40, 3).double()
    torch.testing.assert_close(edges.average(values, 2), step @ step @ values)
    walk = OrderedEdges(graph.neighbours, graph.affinities(), torch.randn(40, 2))
    torch.testing.assert_close(walk.average(values, 2), step @ step @ values)
    torch.testing.assert_close(walk.attraction(values), edges.attraction(values))


@pytest.mark.parametrize("dims", [2, 5])
def test_intrinsic_dimension_ignores_the_space_around_the_points(dims):
    points = torch.randn(2000, dims) @ torch.linalg.qr(torch.randn(30, dims))[0].T
    assert intrinsic_dimension(search.nearest(points, points, 21)[0][:, 1:]) == pytest.approx(dims, rel=0.1)


def test_a_residual_counts_as_structure_only_if_neighbours_share_it():
    latents = torch.randn(600, 4)
    assert structured_share(torch.randn(600, 200), latents) < 0.05
    assert structured_share((3 * latents @ torch.randn(4, 200)).sin(), latents) > 0.9


def test_near_pairs_in_three_dimensions_grow_in_proportion_to_the_points(monkeypatch):
    radii = []
    monkeypatch.setattr(
        repulsion, "_on_mesh", lambda _, nodes, spacing, radius: (radii.append(radius) or 0, 0)
    )
    monkeypatch.setattr(repulsion, "_near_pairs", lambda *_: (0, 0))
    for count in (6000, 48_000):
        repulsion.normaliser(100 * torch.rand(count, 3))
    assert 48_000 * radii[1] ** 3 < 1.5 * 6000 * radii[0] ** 3
