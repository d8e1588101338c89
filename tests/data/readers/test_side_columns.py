"""Groups and known labels are read beside the features, and never among them."""

import numpy as np
import pandas as pd
import pytest

from pyro_models.data import Dataset, read_input

VALUES = np.array([[1.5, 2.0], [2.5, 0.5], [0.5, 1.0], [3.5, 4.5]])
SITES, KINDS = [7, 7, 0, 3], ["oak", "", "-1", "elm"]
FRAME = pd.DataFrame({"a": VALUES[:, 0], "site": SITES, "b": VALUES[:, 1], "kind": KINDS})


def write_h5ad(path):
    anndata = pytest.importorskip("anndata")
    cells = FRAME[["site", "kind"]].astype({"kind": object}).set_axis(pd.Index(list("wxyz"), dtype=object))
    anndata.AnnData(VALUES, obs=cells, var=pd.DataFrame(index=pd.Index(["a", "b"], dtype=object))).write(path)


WRITERS = {
    "t.csv": lambda path: FRAME.to_csv(path, index=False),
    "t.parquet": FRAME.to_parquet,
    "t.npz": lambda path: np.savez(path, X=VALUES, site=SITES, kind=KINDS),
    "t.h5ad": write_h5ad,
}


@pytest.mark.parametrize("name", WRITERS)
def test_the_columns_are_read_and_are_not_features(tmp_path, name):
    WRITERS[name](tmp_path / name)
    data = read_input(tmp_path / name, group_column="Site", known_column="kind")
    assert data.features.shape == VALUES.shape
    assert data.groups.tolist() == ["7", "7", "0", "3"]
    assert data.known_labels.tolist() == ["oak", "", "", "elm"]
    assert data.labels is None
    assert "Known labels: kind, with 2 classes for 2 of the 4 rows." in data.notes
    assert not any("Set aside" in note for note in data.notes)


def test_a_missing_code_spares_the_groups(read):
    assert read(FRAME.to_csv(index=False), group_column="site", missing="0").groups[2] == "0"


def test_a_column_cannot_be_mapped_too_and_an_array_has_none(tmp_path, read, refusal):
    table = FRAME.to_csv(index=False)
    assert "cannot both describe" in refusal(read, table, group_column="site", columns=["a", "site"])
    assert "'ward'" in refusal(read, table, group_column="ward")
    np.save(tmp_path / "t.npy", VALUES)
    assert "no named columns" in refusal(read_input, tmp_path / "t.npy", known_column="kind")


def test_a_sample_keeps_each_rows_group_and_label():
    rows = np.arange(20)
    data = Dataset("rows", rows[:, None] * 1.0, groups=rows, known_labels=rows + 100).sample(5, 0)
    kept = data.features[:, 0].astype(int)
    assert data.groups.astype(int).tolist() == kept.tolist()
    assert data.known_labels.astype(int).tolist() == (kept + 100).tolist()
