import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist, squareform
from sklearn.manifold._t_sne import _joint_probabilities
from sklearn.neighbors import NearestNeighbors

from pyro_models.neighbours import affinities, directed_edges, inverted_file, search
from pyro_models.neighbours.affinities import intrinsic_dimension, log_affinities
from pyro_models.neighbours.edges import NEGLIGIBLE, Edges, OrderedEdges
from pyro_models.neighbours.graph import NeighbourGraph, structured_share
from pyro_models.neighbours.survey import Survey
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


def neighbours_of(points, monkeypatch, limit):
    monkeypatch.setattr("pyro_models.neighbours.graph.EXACT_LIMIT", limit)
    graph, ones = NeighbourGraph(data_weight=0, denoise=False, angular=False), torch.ones(points.shape[1])
    graph.setup(Start(points, points, points, ones, 2, 1))
    graph.connect(points, ones, points, points)
    return graph.neighbours


@pytest.mark.parametrize(("limit", "recall"), [(10**6, 0.999), (100, 0.95)])
def test_neighbours_agree_with_scikit_learns(limit, recall, monkeypatch):
    points = torch.randn(3000, 6)
    theirs = torch.tensor(NearestNeighbors(n_neighbors=20).fit(points).kneighbors(return_distance=False))
    ours = neighbours_of(points, monkeypatch, limit)[:, :20]
    assert (ours[:, :, None] == theirs[:, None]).any(2).float().mean() > recall


@pytest.mark.parametrize("limit", [10**6, 10])
def test_no_point_is_its_own_neighbour_among_copies(limit, monkeypatch):
    found = neighbours_of(torch.ones(60, 2), monkeypatch, limit)
    assert (found != torch.arange(60)[:, None]).all()
    assert all(len(set(row)) == 45 and min(row) >= 0 for row in found.tolist())


def test_cells_that_hold_too_few_points_are_made_up_from_all(monkeypatch):
    monkeypatch.setattr(inverted_file, "PROBES", 1)
    points = torch.randn(200, 3)
    assert torch.equal(neighbours_of(points, monkeypatch, 10), neighbours_of(points, monkeypatch, 10**6))


def test_the_survey_knows_each_edges_reverse():
    _, graph = complete_graph()
    survey = Survey.of(graph)
    dense = torch.zeros(40, 40).double().scatter_(1, graph.neighbours, graph.affinities())
    dense *= dense > NEGLIGIBLE * dense.amax(1, keepdim=True)
    torch.testing.assert_close(survey.affinities, dense.gather(1, graph.neighbours))
    reverse = survey.at(graph.neighbours).affinities(graph.distances())
    torch.testing.assert_close(reverse, dense.T.gather(1, graph.neighbours))


def test_thinned_edges_have_the_true_weights_on_average():
    row = torch.rand(1, 45).pow(4).softmax(1)
    columns, weights = directed_edges.thinned(row.expand(5000, -1), torch.arange(5000))
    assert columns.shape[1] == 12
    torch.testing.assert_close(
        torch.zeros(5000, 45).scatter_add_(1, columns, weights).mean(0), row[0], rtol=0.02, atol=0
    )


@pytest.mark.parametrize("dims", [2, 3])
def test_directed_edges_pull_and_walk_as_the_symmetric_ones(dims, monkeypatch):
    monkeypatch.setattr(directed_edges, "STRONGEST", 45)
    monkeypatch.setattr("pyro_models.neighbours.edges.NEGLIGIBLE", 0)
    points, values, graph = torch.randn(1500, 4), torch.randn(1500, dims), NeighbourGraph()
    graph.setup(Start(points, points, points, torch.ones(4), 2, 1))
    graph.connect(points, torch.ones(4), points, points)
    ours, theirs = (
        directed_edges.DirectedEdges(graph, 1.0, None),
        Edges.symmetrised(graph.neighbours, graph.affinities()),
    )
    torch.testing.assert_close(ours.attraction(values), theirs.attraction(values), rtol=1e-3, atol=1e-8)
    torch.testing.assert_close(ours.average(values, 2), theirs.average(values, 2))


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
