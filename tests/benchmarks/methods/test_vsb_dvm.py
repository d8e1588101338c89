import numpy as np
import pytest
import torch
from pyro import poutine
from pyro.infer import TraceEnum_ELBO
from sklearn.datasets import make_blobs
from sklearn.metrics import homogeneity_score
from torch.distributions import Beta, Normal

from benchmarks.methods.peers import LinearMap
from benchmarks.methods.vsb_dvm import VSBDVM, RunningMixture
from benchmarks.methods.vsb_dvm_tuning import TunedVSBDVM
from pyro_models.metrics import knn_accuracy


def test_the_programs_loss_is_the_stated_one():
    network = VSBDVM(4, noise=0.5, hidden=[8], latent_dim=2, truncation=3).double()
    network.mixture.update(torch.rand(9, 3).double(), torch.randn(9, 2).double(), rate=1.0)
    y, z, v = torch.randn(5, 4).double(), torch.randn(5, 2).double(), torch.rand(5, 2).double()
    draws = poutine.trace(poutine.block(network.guide, hide=["component"])).get_trace(y)
    draws.nodes["z"]["value"], draws.nodes["sticks"]["value"] = z, -torch.log1p(-v)
    loss = TraceEnum_ELBO(max_plate_nesting=1).loss(network.model, poutine.replay(network.guide, draws), y)

    loc, scale, b = network.encode(y)
    g = torch.stack([v[:, 0], (1 - v[:, 0]) * v[:, 1], (1 - v).prod(1)], dim=1)
    components = Normal(*network.mixture.moments()).log_prob(z[:, None]).sum(-1)
    responsibilities = torch.softmax(components + network.mixture.count.T.log(), dim=1)
    expected = (
        -Normal(network.decoder(z), 0.5).log_prob(y).sum()
        + (Normal(loc, scale).log_prob(z).sum() - (g * components).sum())
        + (g * (g / responsibilities).log()).sum()
        + 0.005 * (Beta(1.0, b).log_prob(v) - Beta(1.0, 2.5).log_prob(v)).sum()
    )
    assert loss == pytest.approx(expected.item(), rel=1e-5)


def test_components_take_the_moments_of_their_points():
    mixture, z = RunningMixture(2, 3), torch.randn(40, 3) * 2 + 1
    mixture.update(torch.eye(2).repeat(20, 1), z, rate=1.0)
    mean, std = mixture.moments()
    torch.testing.assert_close(mean[1], z[1::2].mean(0), atol=1e-4, rtol=0)
    torch.testing.assert_close(std[1], z[1::2].std(0, correction=0), atol=1e-4, rtol=0)


def test_it_separates_blobs():
    X, y = make_blobs(200, n_features=20, centers=3, random_state=0)
    output = TunedVSBDVM(LinearMap(), trials=1, epochs=40, hidden=(64, 64)).fit(X, seed=0)
    assert knn_accuracy(output.embedding, y) > 0.98
    assert homogeneity_score(y, output.labels) > 0.95
    assert len(np.unique(output.labels)) < 15
