import numpy as np
import pytest
from sklearn.datasets import make_blobs

from benchmarks.methods import npdv_variants
from pyro_models.npdv import NPDV, Schedule


@pytest.fixture(scope="module")
def quick_fit():
    X = make_blobs(60, 8, cluster_std=6, random_state=0)[0]

    def fit(model):
        model.set_params(schedule=model.schedule or Schedule(warm_up=3, rounds=1, round_steps=1)).fit(X)
        return np.concatenate([model.embedding_.ravel(), model.model_.clustering.logits.ravel()])

    return fit, fit(NPDV())


@pytest.mark.parametrize("name", npdv_variants.VARIANTS)
def test_each_ablation_changes_the_result(name, quick_fit):
    fit, default = quick_fit
    changed = fit(npdv_variants.VARIANTS[name](0))
    assert np.isfinite(changed).all()
    assert not np.array_equal(changed, default)
