"""One column with a far larger spread than the others. All data here is generated."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import adjusted_rand_score

from pyro_models import NPDV
from pyro_models.npdv import Schedule
from pyro_models.npdv.inputs.encoding import Encoding

Y, TRUTH = make_blobs(300, 10, centers=3, random_state=0)
NOISE = np.random.default_rng(1).normal(size=(300, 10))
SWAMPED = np.c_[Y, 30 * Y.std(0).mean() * NOISE[:, 0]]


@pytest.mark.parametrize(
    ("values", "column"), [(SWAMPED, 10), (pd.DataFrame(Y).reset_index(), 0)], ids=["noise", "row numbers"]
)
def test_it_is_scaled_down_and_the_clusters_are_found(values, column):
    with pytest.warns(UserWarning, match=f"columns {column} .* scaled down"):
        assert (
            adjusted_rand_score(TRUTH, NPDV(device="cpu", schedule=Schedule(10, 1, 1, 5)).fit(values).labels_)
            == 1
        )


@pytest.mark.parametrize("groups", [TRUTH, np.arange(300) < 15], ids=["three groups", "a small group"])
def test_one_that_holds_the_groups_keeps_its_scale(groups):
    with pytest.warns(UserWarning, match="columns 3 .* will decide the clusters"):
        assert np.ptp(Encoding.fit(NOISE + 40 * np.outer(groups, np.arange(10) == 3), "auto").scale) == 0


@pytest.mark.filterwarnings("error")
def test_other_data_and_other_settings_are_left_alone():
    for values in (Y, load_digits().data, NOISE / np.arange(1, 11) ** 0.5):
        assert np.ptp(Encoding.fit(values, "auto").scale) == 0
    assert np.ptp(Encoding.fit(SWAMPED, False).scale) == 0
    assert np.ptp(Encoding.fit(SWAMPED, "auto", shrink=False).scale) == 0
