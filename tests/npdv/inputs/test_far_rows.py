import numpy as np
import pytest
from scipy import sparse

from pyro_models.npdv.inputs.far_rows import shrink_outliers


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_only_the_extreme_cell_of_a_far_row_moves(container):
    values = np.random.default_rng(0).normal(size=(200, 4))
    values[7, 1] = 1e6
    moved, far = shrink_outliers(container(values))
    moved = sparse.csr_array(moved).toarray()
    assert far.tolist() == [7]
    assert np.argwhere(moved != values).tolist() == [[7, 1]]
    assert 5 < moved[7, 1] < 20


def test_a_sizeable_far_group_stays_where_it_is():
    values = np.random.default_rng(0).normal(size=(200, 4))
    values[:16, 1] += 5000
    moved, far = shrink_outliers(values)
    assert moved is values
    assert not len(far)
