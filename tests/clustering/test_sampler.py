"""The prior over partitions and its sampler, against enumeration of every partition of a few components."""

from collections import Counter

import numpy as np
import pytest
import torch
from pyro import poutine
from scipy.special import gammaln, softmax

from pyro_models.clustering.links import Links
from pyro_models.clustering.sampler import sample_chain
from pyro_models.clustering.side.known import KnownLabels
from pyro_models.npdv import Start
from pyro_models.priors import MixtureOfFiniteMixtures
from pyro_models.priors.partition import StickBreakingPartition

SIZE = 6
K = np.arange(1.0, 9)
STICKS = {
    "dp": (1 + 0 * K, 2 + 0 * K),
    "pitman-yor": (0.4 + 0 * K, 1 + 0.6 * K),
    "geometric": (6 + 0 * K, 5 + 0 * K),
    "truncated": (1 + 0 * K[: SIZE - 1], 30 + 0 * K[: SIZE - 1]),
}


def partitions(size):
    found = [[0]]
    for _ in range(size - 1):
        found = [[*labels, k] for labels in found for k in range(max(labels) + 2)]
    return np.array(found)


ALL = partitions(SIZE)


def prior(name):
    return StickBreakingPartition(*map(torch.tensor, STICKS[name]), SIZE)


def frequencies(draws):
    counts = Counter(tuple(map(list(dict.fromkeys(labels)).index, labels)) for labels in draws.tolist())
    return np.array([counts[tuple(labels)] for labels in ALL]) / len(draws)


def ring_with_a_chord():
    rng, weights = np.random.default_rng(0), np.zeros((SIZE, SIZE))
    weights[[0, 1, 2, 3, 4, 0, 1], [1, 2, 3, 4, 5, 5, 4]] = rng.uniform(0.3, 2.5, 7)
    valleys = rng.uniform(-0.2, 0.7, weights.shape)
    return Links(weights + weights.T, valleys + valleys.T, rng.dirichlet(np.full(SIZE, 3.0)), 9.0)


@pytest.mark.parametrize("name", STICKS)
def test_the_prior_sums_to_one_and_is_what_the_sticks_generate(name):
    chances = prior(name).log_prob(torch.tensor(ALL)).exp().numpy()
    assert chances.sum() == pytest.approx(1)
    assert abs(frequencies(prior(name).sample((40_000,))) - chances).sum() / 2 < 0.035


def test_the_dirichlet_process_gives_ewens_formula_however_clusters_are_numbered():
    sizes = [np.bincount(labels) for labels in ALL]
    ewens = [len(m) * np.log(2) + gammaln(m).sum() + gammaln(2) - gammaln(2 + SIZE) for m in sizes]
    np.testing.assert_allclose(prior("dp").log_prob(torch.tensor(SIZE - ALL)), ewens)


@pytest.mark.parametrize("name", STICKS)
def test_the_sampler_agrees_with_enumeration(name):
    links = ring_with_a_chord()
    log_prior = prior(name).log_prob(torch.tensor(ALL)).numpy()
    factors = np.array([links.log_factor(labels, 1.2) for labels in ALL])
    exact = softmax(log_prior + factors)
    found = frequencies(sample_chain(links, 1.2, STICKS[name], 20_000, np.random.default_rng(0)))
    assert (abs(found - exact) <= 4.5 * np.sqrt(exact * (1 - exact) / 20_000) + 1e-4 * (exact > 0)).all()
    assert 20 < np.isinf(factors).sum() < len(ALL) - 20, "some partitions must be disconnected"
    without_the_graph = softmax(np.where(np.isinf(factors), -np.inf, log_prior))
    assert abs(found - without_the_graph).sum() / 2 > 0.1


def test_chains_find_the_odds_of_a_split_that_no_single_move_could_reach():
    """Two cliques of 8, bound by 30 nats inside each. The only partitions of any weight are one and two."""
    side = np.arange(16) // 8
    weights = np.where(side[:, None] == side, 30.0, 0.0) * (1 - np.eye(16))
    weights[7, 8] = weights[8, 7] = 3.0
    links, sticks = Links(weights, 0 * weights, np.full(16, 1 / 16), 85.0), (np.ones(16), np.ones(16))
    crp = StickBreakingPartition(*map(torch.tensor, sticks), 16)
    exact = softmax([float(crp.log_prob(torch.tensor(c))) + links.log_factor(c, 1) for c in (0 * side, side)])
    draws = sample_chain(links, 1, sticks, 3000, np.random.default_rng(0))
    assert 0.2 < exact[1] < 0.8
    assert np.mean(draws[:, 0] != draws[:, -1]) == pytest.approx(exact[1], abs=0.05)


def finite_mixtures(mean, gamma, size=SIZE):
    mixture, latents = MixtureOfFiniteMixtures(mean, gamma), torch.zeros(2, 2)
    mixture.setup(Start(latents, latents, latents, latents[0], 2, size))
    return mixture.partition(size)


def agrees(found, exact, draws):
    return (abs(found - exact) <= 4.5 * np.sqrt(exact * (1 - exact) / draws) + 2e-4 * (exact > 0)).all()


def test_a_mixture_of_finite_mixtures_gives_the_partitions_of_its_generative_process():
    rng, partition = np.random.default_rng(0), finite_mixtures(4, 0.7)
    sizes = rng.geometric(1 / 4, 30_000)
    running = (
        rng.gamma(0.7, size=(len(sizes), sizes.max())) * (np.arange(sizes.max()) < sizes[:, None])
    ).cumsum(1)
    generated = (running[:, None] < rng.random((len(sizes), SIZE, 1)) * running[:, -1:, None]).sum(2)
    chances = partition.log_prob(torch.tensor(ALL)).exp().numpy()
    assert chances.sum() == pytest.approx(1)
    assert agrees(frequencies(generated), chances, len(sizes))
    assert agrees(frequencies(partition.sample((len(sizes),))), chances, len(sizes))


@pytest.mark.parametrize(("mean", "gamma"), [(1.01, 1), (10, 1), (10, 0.01), (200, 30), (1000, 0.05)])
def test_its_series_is_summed_far_enough_for_many_components(mean, gamma):
    """With one item fewer, the coefficients must follow by Miller and Harrison's recursion."""
    fewer, more = (finite_mixtures(mean, gamma, size).log_v.numpy() for size in (199, 200))
    expected = np.logaddexp(np.log(199 + gamma * np.arange(1, 200)) + more[:-1], np.log(gamma) + more[1:])
    np.testing.assert_allclose(fewer, expected, atol=1e-6, rtol=0)


def test_the_sampler_agrees_with_enumeration_under_a_mixture_of_finite_mixtures():
    links, partition = ring_with_a_chord(), finite_mixtures(4, 0.7)
    factors = [links.log_factor(labels, 1.2) for labels in ALL]
    exact = softmax(partition.log_prob(torch.tensor(ALL)).numpy() + factors)
    sticks, rng = (partition.a.numpy(), partition.b.numpy()), np.random.default_rng(0)
    assert agrees(frequencies(sample_chain(links, 1.2, sticks, 10_000, rng, gibbs_type=True)), exact, 10_000)


def test_the_sampler_agrees_with_enumeration_under_the_models_factor_for_known_labels():
    classes = torch.tensor([0, -1, -1, 1, -1, -1])
    links, known, rng = ring_with_a_chord(), KnownLabels(classes, SIZE), np.random.default_rng(0)
    known.votes[:], known.anchors[:] = torch.tensor(rng.exponential(1.5, (SIZE, 2))), torch.tensor([0, 3])
    known.edges[:], known.ballots[:], own = torch.tensor(links.weights), known.votes, torch.arange(SIZE)

    def model(partition):
        """Each component has one point."""
        known.observe(known(partition), own, own)

    unlabelled = prior("dp").log_prob(torch.tensor(ALL)).numpy() + [links.log_factor(c, 1.2) for c in ALL]
    votes = np.array([poutine.trace(model).get_trace(torch.tensor(c)).log_prob_sum() for c in ALL])
    found = frequencies(sample_chain(links, 1.2, STICKS["dp"], 10_000, rng, votes=known.anchored_votes(SIZE)))
    assert agrees(found, softmax(unlabelled + votes), 10_000)
    assert abs(found - softmax(np.where(ALL[:, 0] == ALL[:, 3], -np.inf, unlabelled))).sum() / 2 > 0.1
