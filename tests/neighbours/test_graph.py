import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist, squareform
from sklearn.manifold._t_sne import _joint_probabilities
from sklearn.neighbors import NearestNeighbors

from pyro_models.neighbours import affinities, search
from pyro_models.neighbours.affinities import intrinsic_dimension, log_affinities
from pyro_models.neighbours.edges import NEGLIGIBLE, Edges, OrderedEdges
from pyro_models.neighbours.graph import NeighbourGraph, structured_share
from pyro_models.runtime.parts import Start


def complete_graph():
    x, graph = torch.randn(40, 5).double(), NeighbourGraph(8, data_weight=0, denoise=False, angular=False)
    graph.setup(Start(x, x, x, torch.ones(5), 2, 1))
    graph.connect(x, torch.ones(5), x, x)
    return x, graph


def test_affinities_equal_scikit_learns():
    x, graph = complete_graph()
    conditional = torch.zeros(40, 40).double().scatter_(1, graph.neighbours, graph.affinities())
    theirs = squareform(_joint_probabilities(squareform(pdist(x, "sqeuclidean")), 8, 0))
    np.testing.assert_allclose((conditional + conditional.T) / 80, theirs, atol=1e-5)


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


@pytest.mark.parametrize(("limit", "recall"), [(10**6, 0.999), (100, 0.95)])
def test_neighbours_agree_with_scikit_learns(limit, recall, monkeypatch):
    monkeypatch.setattr(search, "EXACT_LIMIT", limit)
    points = torch.randn(3000, 6)
    theirs = torch.tensor(NearestNeighbors(n_neighbors=20).fit(points).kneighbors(return_distance=False))
    assert (search.neighbours(points, 20)[:, :, None] == theirs[:, None]).any(2).float().mean() > recall


def test_no_point_is_its_own_neighbour_among_copies():
    assert (search.neighbours(torch.ones(30, 2), 5) != torch.arange(30)[:, None]).all()


def test_the_walk_is_the_row_normalised_graph():
    _, graph = complete_graph()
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
