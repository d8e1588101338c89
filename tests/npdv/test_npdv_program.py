"""What NPDV trains is the Pyro program, and the program is the model of the docs."""

import numpy as np
import pyro
import pytest
import torch
from pyro import poutine
from pyro.poutine.util import prune_subsample_sites
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from pyro_models import NPDV
from pyro_models.clustering import NeighbourAgreement
from pyro_models.errors import TrainingError
from pyro_models.likelihoods import GaussianLikelihood
from pyro_models.npdv import Schedule, presets
from pyro_models.npdv.inference.stages import cluster_evidence
from pyro_models.runtime.distributed import Ranks
from pyro_models.runtime.training.terms import site_terms, trace_pair
from pyro_models.visualization import TSNE, MatrixFactorization, repulsion

Y, CLASSES = make_blobs(120, 6, centers=3, random_state=0)
QUICK = {"schedule": Schedule(warm_up=8, rounds=1, round_steps=2), "likelihood": GaussianLikelihood(16)}


@pytest.fixture(scope="module")
def fitted():
    return NPDV(device="cpu", **QUICK).fit(Y)


def test_the_sites_are_those_of_the_generative_process(fitted):
    model, guide = trace_pair(fitted.model_, fitted.guide_)
    assert (
        set(model.stochastic_nodes)
        == set(guide.stochastic_nodes)
        == {"sticks", "means", "precisions", "resolution", "partition", "z", "x"}
    )
    assert set(model.observation_nodes) == {
        "y",
        "inducing",
        "map",
        "map_shared",
        "links",
        "agreement",
        "tempering",
    }


def test_the_objective_and_its_gradient_are_trace_elbos(fitted):
    parameters = list(fitted.fitted_.program.parameters())
    torch.manual_seed(1)
    theirs = -pyro.infer.Trace_ELBO().differentiable_loss(fitted.model_, fitted.guide_)
    torch.manual_seed(1)
    ours = sum(site_terms(*trace_pair(fitted.model_, fitted.guide_)).values())
    assert ours.item() == pytest.approx(theirs.item(), rel=1e-5)
    torch.testing.assert_close(torch.autograd.grad(ours, parameters), torch.autograd.grad(theirs, parameters))


def test_minibatches_average_to_the_full_batch(fitted):
    data = fitted.model_.data
    drawn = poutine.trace(fitted.guide_).get_trace()

    def terms(rows):
        cut = prune_subsample_sites(drawn)
        for name in "zx":
            cut.nodes[name] = {**cut.nodes[name], "value": cut.nodes[name]["value"][rows]}
        return site_terms(
            *trace_pair(fitted.model_, poutine.replay(fitted.guide_, trace=cut), data.take(rows))
        )

    whole, thirds = terms(data.rows), [terms(rows) for rows in torch.randperm(120).split(40)]
    for name, value in whole.items():
        assert sum(third[name].item() for third in thirds) / 3 == pytest.approx(value.item(), rel=1e-4), name


@pytest.mark.parametrize("loss", [TSNE, MatrixFactorization])
@pytest.mark.parametrize("dims", [2, 3])
def test_the_map_factors_gradient_reaches_the_latents_and_the_map(loss, dims):
    model = NPDV(dims, visualization=loss(), **QUICK).fit(Y)
    term = site_terms(*trace_pair(model.model_, model.guide_))["map"]
    gradients = torch.autograd.grad(term, [model.guide_.latents.loc, model.model_.visualization.embedding])
    assert all((gradient.norm(dim=1) > 0).all() for gradient in gradients)
    assert model.embedding_.shape == (120, dims)


def test_the_map_factor_moves_the_latents_in_a_fit(fitted):
    without = NPDV(visualization=TSNE(weight=0), device="cpu", **QUICK).fit(Y)
    assert not np.allclose(without.latent_mean_, fitted.latent_mean_, atol=1e-4)
    assert not any(without.history_["map"])


def test_an_update_of_neighbour_agreement_maximises_the_objective_given_the_rest():
    """Up to a constant for each point, its terms are equal for every z: the mark of the optimal q(z)."""
    program = NPDV(clustering=NeighbourAgreement(), device="cpu", **QUICK).fit(Y).fitted_.program
    clustering = program.model.clustering
    evidence = cluster_evidence(program, Ranks())
    clustering.update(evidence)
    z = torch.arange(clustering.logits.shape[1])[:, None].expand(-1, 120)
    sites = poutine.trace(clustering).get_trace(z, torch.arange(120)).nodes
    factors = sum(sites[name]["fn"].log_factor for name in ("agreement", "tempering")).T
    terms = evidence.prior.logits(evidence.mean, evidence.variance) + factors - clustering.logits
    best = terms.gather(1, clustering.logits.argmax(1, keepdim=True))
    assert (terms - best)[clustering.logits > -50].abs().max() < 1e-3


def test_the_history_names_each_term_and_keeps_the_elbo_apart(fitted):
    history = {name: np.array(values) for name, values in fitted.history_.items()}
    elbo = sum(history[name] for name in ("sticks", "means", "precisions", "z", "x", "y", "inducing"))
    np.testing.assert_allclose(history["elbo"], elbo)
    np.testing.assert_allclose(
        history["objective"], elbo + history["map"] + history["agreement"] + history["tempering"]
    )
    assert history["step"].tolist() == list(range(10))
    assert history["y"][7] > history["y"][0]


def test_a_term_that_is_not_finite_is_named():
    class Broken(TSNE):
        def shared_loss(self):
            return super().shared_loss() * torch.inf

    with pytest.raises(TrainingError, match="step 8: not finite: map"):
        NPDV(visualization=Broken(), **QUICK).fit(Y)


@pytest.mark.parametrize("build", [NPDV, presets.literal])
def test_every_tensor_is_made_on_the_fits_device(build, stray_tensors_to_meta, monkeypatch):
    monkeypatch.setitem(repulsion.EXACT_LIMIT, 2, 10)
    monkeypatch.setitem(repulsion.MAX_NODES, 2, 32)
    monkeypatch.setattr(TSNE, "steps", 120)
    options = {
        **QUICK,
        "schedule": Schedule(warm_up=3, rounds=1, round_steps=1, batch_size=64),
        "device": "cpu",
    }
    plain = build(**options).fit(Y)
    repulsion._kernel_spectrum.cache_clear()
    # Constructors make their parameters on the default device, and the fit then moves them.
    kernel = plain.model_.kernel.__class__(ard_num_dims=6)
    with stray_tensors_to_meta:
        watched = build(kernel=kernel, **options).fit(Y)
    np.testing.assert_array_equal(watched.embedding_, plain.embedding_)
    assert watched.history_ == plain.history_


@pytest.mark.cuda
def test_a_fit_on_cuda_keeps_its_tensors_there(cuda):
    model = NPDV().fit(Y)
    assert all(tensor.is_cuda for tensor in model.fitted_.program.tensors().values())
    assert adjusted_rand_score(CLASSES, model.labels_) == 1
