"""Closed forms against other libraries and against the general path; and fits that follow the density."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import sparse, stats
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import BayesianGaussianMixture
from sklearn.neighbors import kneighbors_graph

from pyro_models.clustering.components import Points, fit_components
from pyro_models.clustering.responsibilities import EXACT
from pyro_models.contracts import ContractError, check_part
from pyro_models.errors import InputError
from pyro_models.npdv import NPDV, Schedule
from pyro_models.priors import Components, DirichletProcess, NormalGamma, NormalWishart, PitmanYor, StudentT
from pyro_models.priors.members import Members
from pyro_models.priors.student import DiagonalStudentT
from pyro_models.priors.wishart import Measure, WishartFactor, _unpacked
from pyro_models.runtime.parts import Start

BOTH = np.array([[1, 0], [0, 1], [1, 1]], bool)


class Laplace(Components):
    def forward(self):
        loc = pyro.sample("means", dist.Normal(self.zero, 1.0).to_event(1))
        scale = pyro.sample("scales", dist.LogNormal(self.zero - 1, 1.0).to_event(1))
        return dist.Laplace(loc, scale).to_event(1)


class Alike(Components):
    def forward(self):
        return dist.Normal(self.zero, 1.0).to_event(1)


class Told(Components):
    """A family of which only the story is known."""

    def __init__(self, story):
        super().__init__()
        self.story = story

    def forward(self):
        return self.story(self.zero)


def vague(zero):
    return NormalGamma(zero, zero + 0.1, zero + 1, zero + 0.1).sample(event_dim=1)


def diagonal_story(zero):
    mean, precision = vague(zero)
    return dist.Normal(mean, precision.rsqrt()).to_event(1)


def student_story(zero):
    mean, precision = vague(zero)
    return dist.MultivariateStudentT(4.0, mean, precision.rsqrt().diag_embed())


def wishart_story(zero):
    mean, scale = Measure(zero, zero[0] + 1, zero[0] + 3, torch.eye(2).to(zero)).sample()
    return dist.MultivariateNormal(mean, scale_tril=scale)


def set_up(components, x, truncation=3):
    prior = DirichletProcess(components=components)
    prior.setup(Start(x, x, x, torch.ones(x.shape[1]), 2, truncation))
    return prior


@pytest.fixture(scope="module")
def two_groups():
    x, classes = make_blobs([150, 90], centers=[[-0.7, 0], [0.7, 0.3]], cluster_std=0.5, random_state=0)
    x = torch.tensor(x @ [[1, 0.3], [0, 1]])
    return Members(sparse.eye_array(2, format="csr")[classes], x, torch.full_like(x[0], 0.001))


@pytest.mark.parametrize(
    ("closed", "story"),
    [(None, diagonal_story), (StudentT(), student_story), (NormalWishart(1, 1, 1), wishart_story)],
)
def test_closed_forms_agree_with_the_general_path(closed, story, two_groups):
    fast, general = set_up(closed, two_groups.mean), set_up(Told(story), two_groups.mean)
    for prior in (fast, general):
        prior.update(two_groups.statistics(3))
        if prior.given_components:
            prior.family.update(two_groups)
    ours, theirs = (p.logits(two_groups.mean, two_groups.variance).softmax(1) for p in (fast, general))
    assert (ours[:, 0] * ours[:, 1] > 0.1).sum() > 20
    assert (ours - theirs).abs().max() < 0.04
    ours, theirs = (p.family.log_evidences(two_groups, BOTH) for p in (fast, general))
    constant = 0 if closed else torch.tensor([150, 90, 240]) * np.log(2 * np.pi)
    np.testing.assert_allclose(ours - constant, theirs, atol=2.5)


def test_normal_wishart_agrees_with_scikit_learn(two_groups):
    x = two_groups.mean
    prior = {"mean_prior": [0, 0], "mean_precision_prior": 0.5, "covariance_prior": 0.3 * np.eye(2)}
    theirs = BayesianGaussianMixture(
        n_components=2,
        degrees_of_freedom_prior=4,
        reg_covar=0,
        tol=1e-10,
        max_iter=2000,
        random_state=0,
        **prior,
    ).fit(x.numpy())
    ours = set_up(NormalWishart(0.5, 2, 0.3), x)
    ours.fit(Members(sparse.csr_array(theirs.predict_proba(x.numpy())), x, 0 * x))
    np.testing.assert_allclose(
        ours.family.log_density(2)(x, 0 * x), theirs._estimate_log_prob(x.numpy()), rtol=0.02, atol=0.02
    )


def test_wishart_factors_have_scipys_density_and_mean():
    root, dof = (
        torch.tensor([[1.5, 0, 0], [0.4, 0.7, 0], [-0.3, 0.2, 1.0]]).double(),
        torch.tensor(5.0).double(),
    )
    ours, theirs = WishartFactor(dof, root), stats.wishart(5, torch.linalg.inv(root @ root.T))

    def precision(packed):
        return _unpacked(packed).mT @ _unpacked(packed)

    torch.manual_seed(0)
    draws = ours.sample((20_000,))
    np.testing.assert_allclose(precision(draws).mean(0), theirs.mean(), rtol=0.03, atol=0.05)
    for draw in draws[:3]:
        jacobian = torch.autograd.functional.jacobian(lambda v: precision(v)[*torch.tril_indices(3, 3)], draw)
        expected = theirs.logpdf(precision(draw)) + float(jacobian.slogdet()[1])
        assert float(ours.log_prob(draw)) == pytest.approx(expected)


def test_student_t_has_scipys_density():
    loc, scale, x = (
        torch.tensor([1.0, -1, 0]),
        torch.tensor([0.5, 2, 1]),
        torch.tensor([[0.0, 3, 9], [1, 1, 1]]),
    )
    expected = stats.multivariate_t(loc, np.diag(scale.numpy() ** 2), df=3).logpdf(x)
    np.testing.assert_allclose(DiagonalStudentT(3, loc, scale).log_prob(x), expected, rtol=1e-5)


def components_of(x, family):
    """Each point's component, from twelve cells."""
    x = torch.tensor((x - x.mean(0)) / x.std(0))
    cells = torch.from_numpy(KMeans(12, n_init=1, random_state=0).fit_predict(x.numpy())).long()
    points = Points(x, torch.full_like(x[0], 1e-4), sparse.csr_array(kneighbors_graph(x.numpy(), 15)) / 15)
    return fit_components(set_up(family, x, 13), points, cells, 12, EXACT)[0].components[:, 0]


def test_full_covariances_find_oblique_groups_that_diagonal_ones_tile():
    rng, classes = np.random.default_rng(0), np.arange(400) % 2
    x = rng.normal(size=(400, 1)) * 3 * [1, 1] + 0.25 * rng.normal(size=(400, 2)) + classes[:, None] * [2, 0]
    assert adjusted_rand_score(classes, components_of(x, NormalWishart())) > 0.95
    assert len(components_of(x, None).unique()) > 4


def test_heavy_tails_keep_the_outliers_that_gaussians_give_components_of_their_own():
    classes = np.arange(600) % 2
    x = stats.multivariate_t(np.zeros(4), df=3, seed=0).rvs(600) + classes[:, None] * [20, 0, 0, 0]
    assert adjusted_rand_score(classes, components_of(x, StudentT(3))) > 0.97
    assert adjusted_rand_score(classes, components_of(x, None)) < 0.85


@pytest.mark.parametrize("family", [NormalWishart(), StudentT(), Laplace()], ids=lambda f: type(f).__name__)
def test_each_family_keeps_the_contract(family):
    assert "assignments_follow_the_declared_density" in check_part(PitmanYor(components=family))


def test_identical_components_give_one_cluster():
    rows = make_blobs(90, 4, centers=3, random_state=1)[0]
    quick = Schedule(warm_up=10, rounds=0)
    assert NPDV(schedule=quick).fit(rows).n_clusters_ == 3
    assert NPDV(prior=DirichletProcess(components=Alike()), schedule=quick).fit(rows).n_clusters_ == 1


class OtherComponents(DirichletProcess):
    def forward(self):
        alike = dist.Normal(torch.zeros_like(self.sums).float(), 1.0).to_event(1)
        return dist.MixtureSameFamily(super().forward().mixture_distribution, alike)


class OtherWeights(DirichletProcess):
    def forward(self):
        even = dist.Categorical(logits=torch.zeros(len(self.counts)))
        return dist.MixtureSameFamily(even, super().forward().component_distribution)


class OtherStory(StudentT):
    def forward(self):
        return dist.Laplace(super().forward().loc, 1.0).to_event(1)


class WrongClosedForm(Laplace):
    def log_density(self, count):
        right = super().log_density(count)
        return lambda mean, variance: right(mean / 2, variance)


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        (OtherComponents(), "declares a mixture other than"),
        (OtherWeights(), "declares a mixture other than"),
        (OtherStory(), "keeps the closed forms of StudentT"),
        (WrongClosedForm(), "assignments_follow_the_declared_density"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_density_that_is_declared_but_not_used_is_caught(part, cause):
    with pytest.raises(ContractError, match=cause):
        check_part(part)


def test_a_forward_that_declares_the_same_mixture_is_accepted():
    class Rebuilt(DirichletProcess):
        def forward(self):
            mixture = super().forward()
            return dist.MixtureSameFamily(mixture.mixture_distribution, mixture.component_distribution)

    rows = make_blobs(60, 4, centers=2, random_state=1)[0]
    assert NPDV(prior=Rebuilt(), schedule=Schedule(warm_up=10, rounds=1)).fit(rows).n_clusters_ == 2


def test_a_class_in_place_of_components_is_refused():
    with pytest.raises(InputError, match="must be an instance of Components"):
        DirichletProcess(components=NormalWishart)
