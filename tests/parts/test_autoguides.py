"""Pyro's autoguides, and the flow, in whole fits."""

import copy
import json
import pickle
import signal
from functools import partial

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from pyro.infer import Predictive, autoguide
from sklearn.base import clone

from pyro_models import NPDV, guides
from pyro_models.cli.npdv.parts import build_part
from pyro_models.errors import InputError
from pyro_models.guides.autoguide_classes import BY_NAME
from pyro_models.npdv import Schedule, Start
from pyro_models.npdv.inference.plan import TrainingPlan

PLANAR = partial(autoguide.AutoNormalizingFlow, init_transform_fn=dist.transforms.planar)
MINIBATCHES = Schedule(4, 1, 1, 1, batch_size=30)


def started(guide, count=5, dims=2):
    latents = torch.randn(count, dims)
    start = Start(latents, latents, latents, torch.ones(dims), 2, 1)
    guide.setup(start)
    return start


@pytest.mark.parametrize("name", BY_NAME)
def test_each_starts_at_the_principal_components_and_copies_itself(name):
    guide = guides.PyroAutoguide(PLANAR if name == "AutoNormalizingFlow" else name)
    start = started(guide)
    assert isinstance(guide.autoguide, BY_NAME[name])
    torch.testing.assert_close(guide.moments(start.batch())[0], start.latents, atol=0.01, rtol=0)
    guide(start.batch()).rsample().square().sum().backward()
    torch.optim.SGD(guide.parameters(), 0.1).step()
    mean = guide.moments(start.batch())[0]
    assert mean.norm() < 0.9 * start.latents.norm()
    for twin in (copy.deepcopy(guide), pickle.loads(pickle.dumps(guide)), guide):
        assert torch.equal(twin.moments(start.batch())[0], mean)


class AutoLogScale(autoguide.AutoNormal):
    """Like `GaussianGuide`, it keeps the logs of its scales."""

    scale_constraint = dist.constraints.positive


def test_auto_normal_trains_as_the_gaussian_guide_does_and_leaves_the_store_alone(quick, blobs):
    schedule = Schedule(warm_up=12, rounds=0)
    with pyro.get_param_store().scope():
        pyro.param("AutoLogScale.locs.x", torch.ones(3))
        stock = clone(quick(guide=AutoLogScale, schedule=schedule)).fit(blobs)
        assert {name: p.tolist() for name, p in pyro.get_param_store().items()} == {
            "AutoLogScale.locs.x": [1, 1, 1]
        }
    own = quick(schedule=schedule).fit(blobs)
    assert stock.history_.keys() == own.history_.keys()
    assert stock.history_["elbo"] == pytest.approx(own.history_["elbo"], rel=1e-4)
    assert stock.latent_mean_ == pytest.approx(own.latent_mean_, abs=1e-3)
    assert poutine.trace(stock.guide_).get_trace().log_prob_sum().isfinite()


@pytest.mark.parametrize(
    "options",
    [
        {"guide": partial(autoguide.AutoLowRankMultivariateNormal, rank=3)},
        {"guide": autoguide.AutoNormal, "schedule": MINIBATCHES},
        {"guide": guides.FlowGuide(), "schedule": MINIBATCHES},
    ],
    ids=["joint", "minibatches", "flow"],
)
def test_a_resumed_and_reloaded_fit_equals_an_unbroken_one(options, quick, blobs, tmp_path, monkeypatch):
    unbroken, advance = quick(**options).fit(blobs), TrainingPlan.advance

    def interrupted(plan):
        if plan.done == 1:
            signal.raise_signal(signal.SIGINT)
        return advance(plan)

    monkeypatch.setattr(TrainingPlan, "advance", interrupted)
    with pytest.raises(KeyboardInterrupt):
        quick(**options).fit(blobs, checkpoint=tmp_path / "unfinished")
    quick(**options).fit(blobs, checkpoint=tmp_path / "unfinished", resume=True).save(tmp_path / "model")
    loaded = NPDV.load(tmp_path / "model", "cpu")
    assert loaded.history_ == unbroken.history_
    assert np.array_equal(loaded.latent_std_, unbroken.latent_std_)


@pytest.mark.filterwarnings("ignore:.*chains")
@pytest.mark.parametrize("name", ["auto-low-rank(rank=2)", "auto-iaf", "flow", "smooth(width=0.5)"])
def test_each_chain_has_a_guide_of_its_own_and_all_are_saved(name, quick, blobs, tmp_path):
    model = quick(guide=build_part("guide", name), latent_dim=2, n_chains=2).fit(blobs)
    model.save(tmp_path)
    loaded = NPDV.load(tmp_path, "cpu")
    assert loaded.guide.settings() == model.guide.settings()
    means = [[chain.program.moments().mean for chain in fit.pool_.chains] for fit in (model, loaded)]
    assert not torch.equal(*means[0])
    torch.testing.assert_close(*means, atol=0, rtol=0)
    assert np.array_equal(loaded.cluster_probabilities_, model.cluster_probabilities_)
    drawn = Predictive(loaded.model_, guide=loaded.guide_, num_samples=2)()
    assert np.isfinite(loaded.to_rows(drawn["y"])).all()
    assert (drawn["x"][0] - means[0][model.pool_.lead]).abs().mean() < 2 * model.latent_std_.mean()


def test_loading_asks_for_what_json_cannot_hold_and_knows_only_its_own_names(quick, blobs, tmp_path):
    model = quick(guide=PLANAR).fit(blobs)
    model.save(tmp_path)
    with pytest.raises(InputError, match="pass the same to load"):
        NPDV.load(tmp_path)
    assert np.array_equal(NPDV.load(tmp_path, "cpu", guide=PLANAR).latent_mean_, model.latent_mean_)
    manifest = json.loads((tmp_path / "model.json").read_text())
    manifest["config"]["parts"]["guide"]["settings"] = {"kind": "AutoCallable"}
    (tmp_path / "model.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="one of the names"):
        NPDV.load(tmp_path)


class Stored(autoguide.AutoNormal):
    def forward(self):
        return super().forward(), pyro.param("width", torch.ones(()))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"guide": autoguide.AutoNormal(print)}, "the class AutoNormal, not an instance"),
        ({"guide": autoguide.AutoDiscreteParallel}, "discrete"),
        ({"guide": autoguide.AutoLaplaceApproximation}, "Hessian"),
        ({"guide": autoguide.AutoGuideList}, "does not sample the latents"),
        ({"guide": autoguide.AutoContinuous}, "NotImplementedError"),
        ({"guide": autoguide.AutoNormalizingFlow}, "init_transform_fn"),
        ({"guide": partial(autoguide.AutoNormal, rank=2)}, "rank"),
        ({"guide": partial(autoguide.AutoNormal, init_scale=-1.0)}, "init_scale > 0"),
        ({"guide": partial(autoguide.AutoNormal, init_loc_fn=autoguide.init_to_mean)}, "principal comp"),
        ({"guide": Stored}, r"keeps \['width'\]"),
        ({"guide": autoguide.AutoMultivariateNormal, "latent_dim": 128}, r"about 5.\de\+07 numbers"),
        ({"guide": autoguide.AutoGaussian, "latent_dim": 128}, r"about 5.9e\+07 numbers"),
        ({"guide": autoguide.AutoDiagonalNormal, "schedule": MINIBATCHES}, "no minibatches"),
    ],
)
def test_one_that_cannot_work_is_refused_before_training(options, reason, quick, blobs, monkeypatch):
    monkeypatch.setattr(TrainingPlan, "advance", lambda self: pytest.fail("training began"))
    with pytest.raises(InputError, match=reason):
        quick(**options).fit(blobs)


@pytest.mark.parametrize("name", ["flow", "auto-iaf(num_transforms=2)"])
def test_a_flow_once_built_makes_no_tensor_off_the_device(name, stray_tensors_to_meta):
    """Pyro builds its masked networks on the default device, and they are then moved."""
    guide = build_part("guide", name)
    batch = started(guide).batch()
    with stray_tensors_to_meta:
        q = guide(batch)
        assert q.log_prob(q.rsample()).isfinite().all()
        assert guide.moments(batch)[1].min() > 0
