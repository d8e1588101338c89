"""The MCMC reference, on five generated rows and one latent.

The known answers come from importance sampling in NumPy, with the GP's exact marginal likelihood: under a
linear kernel of one latent, the sparse bound is tight.
"""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from gpytorch.kernels import LinearKernel
from scipy import stats
from scipy.special import softmax

from pyro_models import NPDV, priors
from pyro_models.cli.npdv import main
from pyro_models.clustering import MeanField
from pyro_models.errors import InputError
from pyro_models.likelihoods import BernoulliLikelihood
from pyro_models.npdv import Schedule, sample_reference
from pyro_models.npdv.mcmc import reference
from pyro_models.npdv.mcmc.chain import Chain
from pyro_models.npdv.mcmc.judging import judge_assignments, judge_latents
from pyro_models.npdv.mcmc.target import Target
from pyro_models.runtime.training.terms import validation
from pyro_models.visualization import NoVisualization

ROWS = np.outer([-1.2, -1.0, 0.1, 0.9, 1.3], [1, -1, 0.5]) + 0.3 * np.random.default_rng(0).normal(
    size=(5, 3)
)
PROPOSALS = 50_000

pytestmark = pytest.mark.filterwarnings("ignore:.*(not mixed|diverged|perplexity|reached the cap)")


def fitted(rows=ROWS, **changes):
    options = {
        "latent_dim": 1,
        "max_clusters": 2,
        "kernel": LinearKernel(),
        "clustering": MeanField(),
        "visualization": NoVisualization(),
        "schedule": Schedule(warm_up=2, rounds=1, round_steps=1, round_map_steps=1),
        "device": "cpu",
    }
    return NPDV(**options | changes).fit(rows)


@pytest.fixture(scope="module")
def model():
    return fitted()


def exact_log_likelihood(model, x):
    """log N(y_d; 0, signal x x^T + noise I), summed over the columns, for each row of x, (S, N)."""
    parts = model.model_
    signal = (parts.likelihood.log_signal.exp() * parts.kernel(torch.ones(1, 1), diag=True)).item()
    covariance = signal * x[:, :, None] * x[:, None] + parts.likelihood.noise.item() * np.eye(x.shape[1])
    y = parts.data.y.double().numpy()
    squares = (y * np.linalg.solve(covariance, y[None])).sum((1, 2))
    return -(squares + y.shape[1] * np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2


def from_the_prior(rng, strength=0.1, shape=1.0, rate=0.1, concentration=1.0):
    """The weights, means and scales of two components, each (S, 2)."""
    first = rng.beta(1, concentration, PROPOSALS)
    scales = rng.gamma(shape, 1 / rate, (PROPOSALS, 2)) ** -0.5
    return np.stack([first, 1 - first], 1), rng.normal(0, scales / strength**0.5), scales


def together(z, weights=None):
    return np.average(z[:, :, None] == z[:, None], 0, weights)


def test_the_likelihood_and_its_gradient_are_the_exact_ones(model):
    x = torch.randn(5, 1, dtype=torch.float64, requires_grad=True)
    found = Target(model.fitted_.program).log_likelihood(x)
    exact = exact_log_likelihood(model, x.detach().numpy().T + 1e-6 * np.eye(6, 5, -1))
    assert found.item() == pytest.approx(exact[0], abs=1e-3)
    assert torch.autograd.grad(found, x)[0][:, 0].numpy() == pytest.approx(
        (exact[1:] - exact[0]) / 1e-6, abs=1e-2
    )


def joint_errors(model, n_draws):
    """The worst error in the distances' means, in standard deviations, and in the co-clustering."""
    rng = np.random.default_rng(0)
    learnt = model.model_.prior.component_prior()
    assert not learnt.loc.any()
    measure = (field[:, 0].numpy() for field in (learnt.strength, learnt.shape, learnt.rate))
    weights, means, scales = from_the_prior(rng, *measure)
    z = (rng.random((PROPOSALS, 5)) > weights[:, :1]).astype(int)
    x = rng.normal(np.take_along_axis(means, z, 1), np.take_along_axis(scales, z, 1))
    weights = softmax(exact_log_likelihood(model, x))
    found = sample_reference(model, n_draws, warm_up=40, n_chains=1, max_tree_depth=3)
    known, drawn = (np.abs(np.diff(values)) for values in (x, found.latents[0, :, :, 0]))
    gaps = (drawn.mean(0) - weights @ known) / np.sqrt(np.cov(known.T, aweights=weights).diagonal())
    return np.abs(gaps).max(), np.abs(together(found.assignments[0]) - together(z, weights)).max()


def test_the_chain_draws_the_joint_posterior(model):
    latents, assignments = joint_errors(model, 150)
    assert latents < 0.3
    assert assignments < 0.15


POINTS = np.array([-0.1, 0.0, 0.1, 0.7, 3.0])


def known_given_points(noise, **measure):
    """The co-clustering, and the expected log scale of the first point's component."""
    weights, means, scales = from_the_prior(np.random.default_rng(0), **measure)
    joint = (
        weights[:, None] * noise.pdf((POINTS[:, None] - means[:, None]) / scales[:, None]) / scales[:, None]
    )
    weights, shares = joint.sum(2).prod(1), joint / joint.sum(2, keepdims=True).clip(1e-300)
    pairs = np.average(shares @ shares.transpose(0, 2, 1), 0, weights)
    np.fill_diagonal(pairs, 1)
    return pairs, np.average((shares[:, 0] * np.log(scales)).sum(1), weights=weights)


@validation(False)
def drawn_given_points(prior, n_draws):
    """The same two from the chain, and whether it took the conjugate path."""
    program = fitted(prior=prior).fitted_.program
    if isinstance(family := program.model.prior.given_components, priors.StudentT):
        family.measure[:, 0] = torch.tensor([0, 0.1, 1, 0.1])  # In place of the learnt one.
    target, zs, scales = Target(program), [], []
    chain = Chain(target, torch.tensor(POINTS)[:, None], reference._start(program, target)[1], 30, 3)
    for _ in range(30 + n_draws):
        chain.update_prior()
        component = target.given(chain.theta).chosen(chain.z[0])
        zs.append(chain.z.numpy())
        scales.append((component.scale if hasattr(component, "dof") else component.stddev).log().item())
    return together(np.stack(zs[30:])), np.mean(scales[30:]), chain.others is None


FAMILIES = {
    "wishart": (priors.NormalWishart(strength=0.1, dof=1, scatter=0.2), stats.norm, stats.cauchy),
    "student": (priors.StudentT(dof=1), stats.cauchy, stats.norm),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_the_assignments_follow_the_declared_components(name):
    components, noise, other_noise = FAMILIES[name]
    pairs, log_scale, is_conjugate = drawn_given_points(priors.DirichletProcess(components=components), 120)
    known, wrong = known_given_points(noise), known_given_points(other_noise)
    assert is_conjugate == (name == "wishart")
    assert np.abs(pairs - known[0]).max() < 0.15 < np.abs(pairs - wrong[0]).max()
    assert log_scale == pytest.approx(known[1], abs=0.15)


@pytest.mark.parametrize(("components", "noise"), [(None, stats.norm), (priors.StudentT(4), stats.t(4))])
def test_a_mixture_fitted_after_the_latents_leaves_them_the_prior_of_their_training(components, noise):
    rows, prior = (
        np.random.default_rng(0).normal(size=(200, 2)),
        priors.DirichletProcess(components=components),
    )
    target = Target(fitted(rows, prior=prior, clustering=None, max_clusters=4).fitted_.program)
    x = np.array([0.0, 1.0, 3.0])
    found = target.given({}).log_prob(torch.tensor(x)[:, None]).numpy()
    assert not target.assigns
    assert found == pytest.approx(noise.logpdf(x), abs=0.15)


def test_the_figures_measure_a_known_gap():
    """The "reference" here is the guide itself, made twice as wide, or with a distant row moved."""
    program = fitted(np.outer(np.arange(3), [1, 2])).fitted_.program
    program.guide.latents.loc.data.copy_(torch.tensor([[0.0], [10], [20]]))
    q = program.guide.latents(program.data)
    noise = q.sample((2, 500)) - q.mean
    wider = judge_latents(program, q.mean + 2 * noise)
    assert [wider[name] for name in ("std_ratio", "mean_error", "r_hat")] == pytest.approx(
        [0.5, 0, 1], abs=0.06
    )
    moved = q.mean + noise + torch.tensor([[0], [0], [3 * q.variance[1:].sum().item() ** 0.5]])
    assert judge_latents(program, moved)["mean_error"] == pytest.approx(3, rel=0.15)
    assert judge_latents(program, torch.stack([moved[0], q.mean + noise[1]]))["r_hat"] > 1.5

    program.model.clustering.logits = torch.tensor([[1.0, 0], [1, 0], [0, 1]]).log()
    found = judge_assignments(program, torch.tensor([[[1, 1, 0]], [[0, 0, 0]]]))
    assert found == pytest.approx({"co_clustering_error": 1 / 3, "co_clustering_noise": 2 / 3})


def test_it_is_repeatable_and_changes_nothing(model):
    before, state = {k: v.clone() for k, v in model.model_.state_dict().items()}, torch.get_rng_state()
    with pytest.warns(UserWarning, match="not mixed"):
        first, second = (sample_reference(model, 8, warm_up=0, max_tree_depth=1) for _ in range(2))
    assert np.array_equal(first.latents, second.latents)
    assert torch.equal(state, torch.get_rng_state())
    torch.testing.assert_close(model.model_.state_dict(), before, atol=0, rtol=0)


class Switched(priors.Prior):
    def forward(self):
        return dist.Normal(self.zero + pyro.sample("switch", dist.Bernoulli(0.5)), 1.0).to_event(1)

    def guide(self):
        pyro.sample("switch", dist.Bernoulli(0.5))


def test_what_it_cannot_sample_is_refused(model, monkeypatch):
    with pytest.raises(InputError, match="needs the Gaussian likelihood"):
        sample_reference(fitted(np.eye(5), likelihood=BernoulliLikelihood()))
    with pytest.raises(InputError, match="discrete site 'switch'"):
        sample_reference(fitted(prior=Switched()))
    with pytest.raises(InputError, match="lower n_draws"):
        sample_reference(model, 10**8)
    monkeypatch.setattr(reference, "MAX_ROWS", 4)
    with pytest.raises(InputError, match="at most 4 distinct rows, not 5"):
        sample_reference(model)


def test_the_command_judges_a_saved_model_and_saves_the_draws(tmp_path, capsys):
    fitted(ROWS[[0, 1, 2, 3, 4, 0]], visualization=None).save(tmp_path / "model")
    command = ["reference", str(tmp_path), "--draws", "8", "--warm-up", "2", "--max-tree-depth", "1", "--out"]
    assert main([*command, str(tmp_path / "draws.csv")]) == 1
    assert main([*command, str(tmp_path / "draws.npz")]) == 0
    saved, printed = np.load(tmp_path / "draws.npz"), capsys.readouterr().out
    assert (saved["latents"].shape, saved["assignments"].shape) == ((2, 8, 6, 1), (2, 8, 6))
    assert np.array_equal(saved["latents"][:, :, 0], saved["latents"][:, :, 5])
    assert float(printed.split()[1]) == pytest.approx(saved["std_ratio"], abs=1e-3)
    assert "'map' is in the fit but not in MCMC's target" in printed
    assert main([*command, str(tmp_path / "draws.npz")]) == 1
    assert "draws.npz exists" in capsys.readouterr().err
