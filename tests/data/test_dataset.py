"""A user's own containers as a data set."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from pyro_models.data import Dataset, text_dataset
from pyro_models.errors import InputError


def test_a_frame_names_its_rows_and_columns_and_labels_become_names():
    frame = pd.DataFrame({"a": pd.array([1, None]), 7: [0.5, 2]}, index=[10, 20])
    data = Dataset("frame", frame, labels=[3, None])
    np.testing.assert_array_equal(data.features, [[1, 0.5], [np.nan, 2]])
    assert (data.ids, data.feature_names, data.labels.tolist()) == (["10", "20"], ["a", "7"], ["3", ""])
    assert Dataset("sparse", sparse.coo_array(np.eye(2))).features.format == "csr"


@pytest.mark.parametrize("field", ["ids", "labels", "texts", "feature_names"])
def test_a_field_of_another_length_is_refused(field):
    with pytest.raises(InputError, match=f"there are 4 {field} for"):
        Dataset("", np.ones((2, 3)), **{field: list("abcd")})


def test_texts_may_be_a_column_with_gaps():
    column = pd.Series(["fresh bread", None, "late goal"], index=[5, 3, 1])
    data = text_dataset("column", column)
    assert (data.texts, data.empty.tolist()) == (["fresh bread", "", "late goal"], [False, True, False])
    assert (data.featurizer.transform(column) != data.features).nnz == 0
    with pytest.raises(InputError, match="not a table"):
        text_dataset("table", column.to_frame())


def test_the_package_imports_no_torch():
    code = "import sys, pyro_models.data; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
