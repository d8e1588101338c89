import pyro
import pyro.distributions as dist
import pytest
import torch
from torch.distributions import Distribution

from pyro_models import NPDV, InputError
from pyro_models.runtime.training.terms import site_terms, trace_pair, validation


def test_masked_and_scaled_terms_sum_to_pyros_elbo():
    y = torch.tensor([0.5, torch.nan, -1.0])

    def model():
        with pyro.plate("rows", 3), pyro.poutine.mask(mask=~y.isnan()), pyro.poutine.scale(scale=2.5):
            pyro.sample("y", dist.Normal(0.0, 1.0), obs=y)

    with validation(False):
        elbo = -pyro.infer.Trace_ELBO().loss(model, lambda: None)
        assert site_terms(*trace_pair(model, lambda: None))["y"].item() == pytest.approx(elbo)


def test_torchs_own_validation_switch_is_put_back(monkeypatch):
    monkeypatch.setattr(Distribution, "_validate_args", False)
    with validation(True), pytest.raises(ValueError, match="scale"):
        dist.Normal(0.0, -1.0)
    assert dist.Normal(0.0, -1.0).scale == -1


def test_inference_mode_is_refused_by_name():
    with torch.inference_mode(), pytest.raises(InputError, match="inference_mode"):
        NPDV().fit(torch.randn(20, 3))
