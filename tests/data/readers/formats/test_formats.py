"""Every format gives the same data set, refuses damage in one line, and respects the limits."""

import io
import json
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import sparse

from pyro_models.data.readers import limits, read_input

VALUES = np.array([[1.234, 0, 3], [0, 2.5, np.nan], [4, 0, 1], [2.125, 1, 0]])
KINDS = ["oak", "elm", "elm", "oak"]
FRAME = pd.DataFrame(VALUES, columns=list("abc")).assign(
    kind=pd.Categorical(KINDS), seen=pd.date_range("2024-01-01", periods=4)
)


def write_h5ad(path, values=VALUES, **marks):
    anndata = pytest.importorskip("anndata")
    kinds = pd.Categorical(KINDS, categories=pd.Index(["elm", "oak"], dtype=object))
    cells = pd.DataFrame({"kind": kinds}, index=pd.Index(["c0", "c1", "c2", "c3"], dtype=object))
    genes = pd.DataFrame(marks, index=pd.Index(list("abc"), dtype=object))
    anndata.AnnData(values, obs=cells, var=genes).write_h5ad(path)


WRITERS = {
    "t.csv": FRAME.to_csv,
    "t.xlsx": lambda path: FRAME.to_excel(path, startrow=2, startcol=1),
    "t.parquet": FRAME.set_axis([5, 2, 9, 4]).to_parquet,
    "t.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True, date_format="iso"),
    "t.json": lambda path: FRAME.to_json(path, orient="records", indent=1, date_format="iso"),
    "t.npz": lambda path: np.savez_compressed(path, X=VALUES, kind=KINDS, other=VALUES[:2]),
    "records.npy": lambda path: np.save(path, np.rec.fromarrays([*VALUES.T, KINDS], names="a,b,c,kind")),
    "t.h5ad": write_h5ad,
    "sparse.h5ad": lambda path: write_h5ad(path, sparse.csc_matrix(VALUES)),
}


@pytest.fixture(params=WRITERS)
def path(request, tmp_path):
    WRITERS[request.param](tmp_path / request.param)
    return tmp_path / request.param


def test_the_same_data_in_every_format(path):
    data = read_input(path, label_column="Kind")
    assert sparse.issparse(data.features) == ("sparse" in path.name)
    np.testing.assert_array_equal(sparse.csr_matrix(data.features).toarray(), VALUES)
    assert data.labels.tolist() == KINDS


@pytest.mark.parametrize(("limit", "value"), [("MAX_ROWS", 3), ("MAX_CELLS", 5), ("MAX_BYTES", 50)])
def test_limits_hold_in_every_format(path, monkeypatch, refusal, limit, value):
    monkeypatch.setattr(limits, limit, value)
    assert "over the limit" in refusal(read_input, path)


@pytest.mark.parametrize("name", sorted(set(WRITERS) - {"t.csv"}))
def test_a_truncated_file_is_refused(tmp_path, read, refusal, name):
    WRITERS[name](tmp_path / name)
    message = refusal(read, (tmp_path / name).read_bytes()[:-20], name)
    assert "damaged" in message or "not valid JSON" in message


@pytest.mark.parametrize(
    ("shape", "what"), [((10**9, 1), "rows"), ((1, 10**9), "columns"), ((10**6, 10**5), "cells")]
)
def test_a_huge_array_is_refused_by_its_header(read, refusal, shape, what):
    header, archive = io.BytesIO(), io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(archive, "w") as packed:
        packed.writestr("X.npy", header.getvalue())
    assert f"{what} are over the limit" in refusal(read, header.getvalue(), "a.npy")
    assert f"{what} are over the limit" in refusal(read, archive.getvalue(), "a.npz")


def test_an_array_of_objects_is_never_unpickled(tmp_path, refusal):
    np.save(tmp_path / "a.npy", np.array([{"a": 1}]))
    np.savez(tmp_path / "a.npz", X=VALUES, y=np.array(KINDS, dtype=object))
    assert "Python objects" in refusal(read_input, tmp_path / "a.npy")
    assert "Python objects" in refusal(read_input, tmp_path / "a.npz", label_column="y")
    assert len(read_input(tmp_path / "a.npz")) == 4


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float16, ">f8"])
def test_arrays_of_any_type_order_and_rank(tmp_path, dtype):
    images = np.random.default_rng(0).integers(2, size=(20, 2, 3))
    np.save(tmp_path / "a.npy", np.asfortranarray(images.astype(dtype)))
    features = read_input(tmp_path / "a.npy").features
    assert features.dtype in (np.float32, np.float64)
    np.testing.assert_array_equal(features, images.reshape(20, 6))


def test_a_wide_sparse_matrix_stays_sparse(tmp_path):
    matrix = sparse.coo_matrix(([1.0, 5e4], ([0, 4999], [7, 99_999])), shape=(5000, 100_000))
    sparse.save_npz(tmp_path / "a.npz", matrix)
    features = read_input(tmp_path / "a.npz").features
    assert features.format == "csr"
    assert (features != matrix).nnz == 0


def test_bad_arrays_are_explained(tmp_path, refusal):
    infinite = np.where(VALUES == 2.5, np.inf, VALUES)
    np.save(tmp_path / "a.npy", infinite)
    sparse.save_npz(tmp_path / "a.npz", sparse.csr_matrix(infinite))
    for name in ["a.npy", "a.npz"]:
        assert "row 1, column 1 (counting from 0) is infinite" in refusal(read_input, tmp_path / name)
        assert "has no named columns" in refusal(read_input, tmp_path / name, label_column="y")
    np.savez(tmp_path / "a.npz", train=VALUES, test=VALUES, y=[1, 2])
    assert "which of its arrays (train, test, y)" in refusal(read_input, tmp_path / "a.npz")
    np.savez(tmp_path / "a.npz", X=VALUES, y=[1, 2])
    assert "not one label for each row" in refusal(read_input, tmp_path / "a.npz", label_column="y")
    for values, cause in [(VALUES * 1j, "not real numbers"), (VALUES[:0], "no rows")]:
        np.save(tmp_path / "a.npy", values)
        assert cause in refusal(read_input, tmp_path / "a.npy")


def test_nested_fields_and_embeddings_become_columns(tmp_path, read):
    records = [
        {"size": {"w": 1.5}, "v": [1, 2.5], "tags": ["a"]},
        {"size": {"w": 3}, "v": None, "tags": ["a"]},
    ]
    pd.DataFrame(records).to_parquet(tmp_path / "a.parquet")
    for data in [read_input(tmp_path / "a.parquet"), read("\n".join(map(json.dumps, records)), "a.jsonl")]:
        assert data.feature_names == ["size.w", "v[0]", "v[1]"]
        np.testing.assert_array_equal(data.features, [[1.5, 1, 2.5], [3, np.nan, np.nan]])
        assert any(note.startswith("Set aside") and "tags" in note for note in data.notes)


def test_a_workbook_with_a_cover_sheet_and_numbers_typed_as_text(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Survey of 2024"])
    sheet = book.create_sheet("Data")
    for row in [["a", "b"], [1.234, "2,5"], [2, "3,25"], [3, "#N/A"]]:
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    data = read_input(tmp_path / "a.xlsx")
    np.testing.assert_array_equal(data.features, [[1.234, 2.5], [2, 3.25], [3, np.nan]])
    assert "Read the sheet 'Data', and not Sheet; --sheet chooses." in data.notes


def test_a_sheet_can_be_named(tmp_path, read, refusal):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        FRAME.to_excel(book, sheet_name="All")
        FRAME[2:].to_excel(book, sheet_name="Last two")
    np.testing.assert_array_equal(read_input(tmp_path / "a.xlsx", sheet="LAST TWO").features, VALUES[2:])
    assert "the sheets are All, Last two" in refusal(read_input, tmp_path / "a.xlsx", sheet="First")
    assert "not a workbook" in refusal(read, FRAME.to_csv(), sheet="All")


def test_a_tables_options_work_in_every_format_or_are_refused(path, refusal):
    options = {"ignore_columns": "a", "missing": [3]}
    if path.suffix in (".npz", ".h5ad"):
        assert "are for tables" in refusal(read_input, path, **options)
    else:
        data = read_input(path, **options)
        np.testing.assert_array_equal(data.features, np.where(VALUES == 3, np.nan, VALUES)[:, 1:])


@pytest.mark.parametrize("values", [VALUES, sparse.csr_matrix(VALUES)], ids=["dense", "sparse"])
def test_h5ad_is_cut_to_its_variable_genes(tmp_path, values):
    write_h5ad(tmp_path / "a.h5ad", values, highly_variable=[True, True, False])
    write_h5ad(tmp_path / "b.h5ad", values, highly_variable=[False, True, True])
    fitted = read_input(tmp_path / "a.h5ad")
    for data in (fitted, read_input(tmp_path / "b.h5ad", featurizer=fitted.featurizer)):
        np.testing.assert_array_equal(sparse.csr_matrix(data.features).toarray(), VALUES[:, :2])


def test_h5ad_names_its_cells_and_needs_its_extra(tmp_path, monkeypatch, refusal):
    write_h5ad(tmp_path / "a.h5ad", VALUES * [1, 1, 1000])
    data = read_input(tmp_path / "a.h5ad")
    assert (data.ids, data.feature_names) == (["c0", "c1", "c2", "c3"], ["a", "b", "c"])
    assert data.features[0, 2] == 3000
    monkeypatch.setitem(sys.modules, "anndata.io", None)
    assert "needs anndata: pip install" in refusal(read_input, tmp_path / "a.h5ad")


def test_files_that_cannot_be_read_at_all(tmp_path, read, refusal):
    assert "absent.csv: No such file" in refusal(read_input, tmp_path / "absent.csv")
    assert ".pkl is not a format that is read; use .csv" in refusal(read, "x", "a.pkl")
    assert "save the sheet as .xlsx" in refusal(read, "x", "a.xls")
    assert "not what its extension says" in refusal(read, "a,b\n1,2\n", "a.xlsx")
