import numpy as np
import pytest
from scipy.stats import spearmanr

from pyro_models.errors import InputError
from pyro_models.metrics import udr

FACTORS = np.random.default_rng(0).uniform(-1, 1, (2000, 2))
TURNED = FACTORS @ [[1, 1], [-1, 1]]


def test_order_sign_warping_and_unused_latents_do_not_count_but_mixing_does():
    with_unused = np.column_stack([FACTORS, FACTORS.sum(1)])
    codes = [FACTORS, -(FACTORS[:, ::-1] ** 3), with_unused, TURNED]
    scores = udr(codes, [[1, 1], [1, 1], [1, 1, 0.005], [1, 1]])
    assert scores[:3].min() > 0.95
    assert scores[3] == pytest.approx(0.35, abs=0.02)


def test_a_pair_is_scored_by_spearmans_coefficients():
    other = np.column_stack([FACTORS @ [1, 0.3], FACTORS @ [0.5, 1], np.exp(TURNED[:, 0])])
    r = abs(spearmanr(FACTORS, other).statistic[:2, 2:])
    expected = ((r.max(0) ** 2 / r.sum(0)).mean() + (r.max(1) ** 2 / r.sum(1)).mean()) / 2
    assert udr([FACTORS, other, other], [[1] * 2, [1] * 3, [1] * 3])[0] == pytest.approx(expected)


def test_a_collapsed_model_scores_nothing():
    assert udr([FACTORS] * 3, [[0, 0], [1, 1], [1, 1]])[0] == 0


@pytest.mark.parametrize(
    ("codes", "cause"),
    [
        ([FACTORS] * 2, "at least 3 models"),
        ([FACTORS, FACTORS, FACTORS[1:]], "same examples"),
        ([FACTORS, FACTORS, FACTORS * np.nan], "finite"),
    ],
)
def test_bad_input_is_named(codes, cause):
    with pytest.raises(InputError, match=cause):
        udr(codes, [[1, 1]] * len(codes))
