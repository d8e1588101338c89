"""The mixture of finite mixtures in a fit. tests/clustering/test_sampler.py has its exact probabilities."""

import numpy as np
import pytest
from pyro.infer import Predictive

from pyro_models.clustering import MeanField, PartitionPosterior
from pyro_models.errors import InputError
from pyro_models.priors import MixtureOfFiniteMixtures


def test_the_count_follows_the_prior_where_the_graph_says_little(brief):
    turns, counts = np.random.default_rng(0).uniform(0, 2 * np.pi, 200), []
    for expected in (1.1, 100):
        model = brief(prior=MixtureOfFiniteMixtures(expected), clustering=PartitionPosterior(strength=0.01))
        found = model.fit(np.column_stack([np.cos(turns), np.sin(turns)])).n_clusters_posterior()
        counts.append(found @ found.index)
    assert counts[0] < 1.5
    assert counts[1] > 4


def test_chains_find_far_blobs_and_the_prior_expects_what_it_was_told(brief, blobs):
    model = brief(prior=MixtureOfFiniteMixtures(1.5, 50.0), n_chains=2).fit(blobs)
    assert model.n_clusters_ == 3
    drawn = Predictive(model.model_, num_samples=60, return_sites=["partition"])()["partition"]
    assert (drawn.amax(-1) + 1.0).mean() == pytest.approx(1.5, abs=0.35)


def test_refusals(brief, blobs):
    with pytest.raises(InputError, match="needs the posterior over partitions"):
        brief(prior=MixtureOfFiniteMixtures(), clustering=MeanField()).fit(blobs)
    with pytest.raises(InputError, match="above 1"):
        MixtureOfFiniteMixtures(1)
