"""Parts that cannot work are refused before the first step."""

import pyro
import pyro.distributions as dist
import pytest
import torch
from gpytorch import kernels

from pyro_models import NPDV, guides, priors
from pyro_models.errors import InputError
from pyro_models.guides import correlated
from pyro_models.npdv.inference.plan import TrainingPlan


class Positive(priors.Prior):
    def forward(self):
        return dist.Gamma(self.zero + 2, 1.0).to_event(1)


class Unguided(priors.Prior):
    def forward(self):
        return dist.Normal(pyro.sample("centre", dist.Normal(self.zero, 1.0).to_event(1)), 1.0).to_event(1)


class NoEvent(priors.Prior):
    def forward(self):
        return dist.Normal(self.zero, 1.0)


class OwnMixture(priors.Prior):
    def forward(self):
        normals = dist.Normal(self.zero.expand(2, -1), 1.0).to_event(1)
        return dist.MixtureSameFamily(dist.Categorical(torch.ones(2)), normals)


class Stored(Unguided):
    def guide(self):
        pyro.sample("centre", dist.Normal(pyro.param("loc", self.zero.clone()), 0.1).to_event(1))


class StoredGuide(guides.PointGuide):
    def forward(self, batch):
        return dist.Normal(self.loc[batch.rows], pyro.param("width", torch.ones(()))).to_event(1)


class Clashing(priors.StandardNormal):
    def forward(self):
        self.guide()
        return super().forward()

    def guide(self):
        pyro.sample("z", dist.Normal(self.zero, 1.0).to_event(1))


class Switched(priors.Prior):
    def setup(self, start):
        super().setup(start)
        self.logits = torch.nn.Parameter(self.zero.clone())

    def forward(self):
        on = pyro.sample("on", dist.Bernoulli(self.zero + 0.5).to_event(1))
        return dist.Normal(self.zero, 0.1 + on).to_event(1)

    def guide(self):
        pyro.sample("on", dist.Bernoulli(logits=self.logits).to_event(1))


class Circular(guides.PointGuide):
    def forward(self, batch):
        return dist.VonMises(self.loc[batch.rows], 1.0).to_event(1)


class TorchOnly(guides.PointGuide):
    def forward(self, batch):
        return torch.distributions.Normal(self.loc[batch.rows], 1.0)


class LogNormalGuide(guides.PointGuide):
    def forward(self, batch):
        return dist.LogNormal(self.loc[batch.rows] / 2, 0.1).to_event(1)


@pytest.mark.parametrize(
    ("parts", "reason"),
    [
        ({"prior": Positive()}, "GaussianGuide can reach latents that the prior Positive rules out"),
        ({"prior": Unguided()}, r"samples \['centre'\] in forward but \[\] in guide"),
        ({"prior": NoEvent()}, "to_event"),
        ({"prior": OwnMixture()}, "derive it from"),
        ({"prior": priors.MixturePrior()}, "MixturePrior fails .* NotImplementedError"),
        ({"prior": Stored()}, r"keeps \['loc'\] in Pyro's parameter store"),
        ({"guide": StoredGuide()}, r"keeps \['width'\] in Pyro's parameter store"),
        ({"prior": Clashing()}, r"has sites \['z'\], whose names NPDV uses"),
        ({"prior": Switched()}, "posterior for 'on' that has no rsample"),
        ({"guide": Circular()}, "no rsample"),
        ({"guide": TorchOnly()}, "pyro.distributions"),
        ({"guide": guides.FullCovarianceGuide()}, "4 x 4 covariance factor for each of 60 rows"),
        ({"kernel": kernels.CosineKernel()}, "not positive definite in 4 dimensions"),
        ({"kernel": kernels.RBFKernel(batch_shape=torch.Size([2]))}, "no batch shape"),
        ({"kernel": kernels.RBFKernel(active_dims=[9])}, "RBFKernel fails for 4 latents"),
    ],
)
def test_the_reason_comes_before_training(parts, reason, quick, blobs, monkeypatch):
    monkeypatch.setattr(correlated, "MAX_NUMBERS", 900)
    monkeypatch.setattr(TrainingPlan, "advance", lambda self: pytest.fail("training began"))
    with pytest.raises(InputError, match=reason):
        quick(**parts).fit(blobs)
    assert not {"loc", "width"} & pyro.get_param_store().keys()


def test_a_bounded_prior_works_with_a_guide_of_its_support(quick, blobs):
    assert quick(prior=Positive(), guide=LogNormalGuide()).fit(blobs).latent_mean_.min() > 0


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        (priors.DirichletProcess, "is a PitmanYor, not a DirichletProcess"),
        (priors.PitmanYor(2.0), "settings"),
    ],
)
def test_load_refuses_another_prior_with_the_same_tensors(given, reason, quick, blobs, tmp_path):
    quick(prior=priors.PitmanYor()).fit(blobs).save(tmp_path)
    with pytest.raises(InputError, match=reason):
        NPDV.load(tmp_path, "cpu", prior=given)


class Forwarding(priors.DirichletProcess):
    def __init__(self, **options):
        super().__init__(**options)


class Centred(priors.Prior):
    def __init__(self, centre):
        super().__init__()
        self.centre = centre

    def forward(self):
        return dist.Normal(self.zero + self.centre, 1.0).to_event(1)


@pytest.mark.parametrize(
    "prior", [Forwarding(concentration=30.0), Centred(torch.ones(4))], ids=["kw", "tensor"]
)
def test_arguments_that_json_would_lose_are_asked_for_again(prior, quick, blobs, tmp_path):
    model = quick(prior=prior).fit(blobs)
    model.save(tmp_path)
    with pytest.raises(InputError, match=rf"prior={type(prior).__name__}\(\.\.\.\)"):
        NPDV.load(tmp_path, "cpu", prior=type(prior))
    assert NPDV.load(tmp_path, "cpu", prior=prior).score(blobs[:2] + 0.1) == model.score(blobs[:2] + 0.1)
