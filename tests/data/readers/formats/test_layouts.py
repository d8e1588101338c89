"""The same table or text, in the layouts that other programs write. All files are generated."""

import json
import tracemalloc
import zipfile

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import sparse

from pyro_models.data import read_input
from pyro_models.data.readers import limits
from pyro_models.data.readers.formats import delimited

VALUES = np.random.default_rng(0).normal(size=(12, 3)).round(3)
FRAME = pd.DataFrame(VALUES, columns=["height", "weight", "pulse"])
NAMED = FRAME.rename("p{}".format)
RECORDS = FRAME.to_dict("records")
SCHEMAS = "http://schemas.openxmlformats.org"


def assert_is_the_frame(data):
    assert data.feature_names == list(FRAME)
    np.testing.assert_array_equal(sparse.csr_matrix(data.features).toarray(), VALUES)


@pytest.mark.parametrize("frame", [FRAME, NAMED], ids=["numbered", "named"])
@pytest.mark.parametrize("orient", ["columns", "index", "records", "split", "table", "values"])
@pytest.mark.parametrize("indent", [None, 2])
def test_json_in_every_orientation(read, frame, orient, indent):
    data = read(frame.to_json(orient=orient, indent=indent), "a.json")
    np.testing.assert_array_equal(data.features, VALUES)
    assert orient == "values" or data.feature_names == list(FRAME)
    assert frame is FRAME or orient in ("records", "values") or data.ids == list(NAMED.index)


@pytest.mark.parametrize(
    "content",
    [
        {"data": RECORDS},
        {"count": 12, "links": ["a", "b"], "results": RECORDS},
        {"meta": {"page": 1}, "response": {"ok": True, "items": RECORDS}},
        {"data": FRAME.to_dict()},
        FRAME.to_dict("list"),
        FRAME.to_dict("tight"),
    ],
    ids=["wrapped", "beside details", "twice wrapped", "wrapped columns", "lists", "tight"],
)
def test_json_in_an_object(read, content):
    data = read(json.dumps(content), "a.json")
    assert_is_the_frame(data)
    assert_is_the_frame(read(json.dumps(content), "a.json", featurizer=data.featurizer))


@pytest.mark.parametrize("orient", ["columns", "index", "records", "split", "table"])
def test_one_new_row_of_json(read, orient):
    featurizer = read(FRAME.to_csv()).featurizer
    later = read(NAMED[:1].to_json(orient=orient), "a.json", featurizer=featurizer)
    np.testing.assert_array_equal(later.features, VALUES[:1])


def test_a_key_of_its_own_in_each_record_takes_little_memory(read, refusal):
    content = "\n".join(json.dumps({"a": n % 7 / 2, "b": n % 5 / 4, f"k{n}": 1}) for n in range(3000))
    tracemalloc.start()
    data = read(content, "a.jsonl")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 3000  # Under a byte for each cell of the full table.
    assert data.feature_names == ["a", "b"]
    assert any("2,992 more (in under 5% of the records)" in note for note in data.notes)
    assert "share no field" in refusal(read, "\n".join(f'{{"k{n}": 1}}' for n in range(3000)), "a.jsonl")


def test_a_csv_past_the_limit_is_refused_before_its_cells_are_parsed(read, refusal, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 36)
    assert len(read(FRAME.to_csv(index=False))) == 12
    monkeypatch.setattr(limits, "MAX_CELLS", 35)
    monkeypatch.delattr(delimited, "table_from_grid")
    assert "36 or more cells are over the limit" in refusal(read, FRAME.to_csv(index=False))


def test_a_folder_of_parquet_parts(tmp_path, refusal):
    for number, start in [(2, 0), (10, 5)]:
        FRAME[start : 5 + 2 * start].to_parquet(tmp_path / f"part-{number}.parquet", index=False)
    (tmp_path / "_SUCCESS").touch()
    assert_is_the_frame(read_input(tmp_path))
    FRAME.astype(str).to_parquet(tmp_path / "other.parquet")
    assert "not parts of one table" in refusal(read_input, tmp_path)


def test_the_subfolders_of_parquet_parts_are_a_column(tmp_path):
    sites = ["New York"] * 4 + ["Oslo"] * 8
    FRAME.assign(site=sites).to_parquet(tmp_path / "a.parquet", partition_cols=["site"])
    data = read_input(tmp_path / "a.parquet", label_column="site")
    assert_is_the_frame(data)
    assert data.labels.tolist() == sites


@pytest.mark.parametrize("dense", [True, False])
def test_h5ad_from_before_anndata_0_7(tmp_path, dense):
    pytest.importorskip("anndata")
    with h5py.File(tmp_path / "a.h5ad", "w") as file:
        file["obs"] = np.array([(f"p{n}", n % 2) for n in range(12)], [("index", "S3"), ("kind", "i1")])
        file["var"] = np.array([(name,) for name in FRAME], [("index", "S6")])
        file["uns/kind_categories"] = np.array([b"elm", b"oak"])
        if dense:
            file["X"] = VALUES
        else:
            for part in ("data", "indices", "indptr"):
                file[f"X/{part}"] = getattr(sparse.csr_matrix(VALUES), part)
            file["X"].attrs.update(h5sparse_format="csr", h5sparse_shape=VALUES.shape)
    data = read_input(tmp_path / "a.h5ad", label_column="kind")
    assert_is_the_frame(data)
    assert (data.ids, data.labels.tolist()) == (list(NAMED.index), ["elm", "oak"] * 6)


@pytest.mark.parametrize(
    "changes",
    [
        {
            f"{SCHEMAS}/spreadsheetml/2006/main": "http://purl.oclc.org/ooxml/spreadsheetml/main",
            f"{SCHEMAS}/officeDocument/2006/relationships": "http://purl.oclc.org/ooxml/officeDocument/relationships",
        },
        {"</fills>": "<fill/></fills>"},
    ],
    ids=["Strict Open XML", "an empty fill"],
)
def test_workbooks_of_other_programs(tmp_path, changes):
    FRAME.to_excel(tmp_path / "a.xlsx", index=False)
    with zipfile.ZipFile(tmp_path / "a.xlsx") as plain, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as changed:
        parts = {name: plain.read(name).decode() for name in plain.namelist()}
        for old, new in changes.items():
            assert any(old in part for part in parts.values())
            parts = {name: part.replace(old, new) for name, part in parts.items()}
        for name, part in parts.items():
            changed.writestr(name, part)
    assert_is_the_frame(read_input(tmp_path / "b.xlsx"))


def test_a_sheets_rows_are_numbered_as_it_shows_them(tmp_path, refusal):
    FRAME.astype(object).replace(VALUES[2, 1], "high").to_excel(tmp_path / "a.xlsx", startrow=3, startcol=2)
    assert "row 7, column 'weight' holds 'high'" in refusal(read_input, tmp_path / "a.xlsx")


def test_a_cell_in_a_sheets_far_corner_is_refused(tmp_path, refusal):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "a.xlsx")
    assert "spans too many cells" in refusal(read_input, tmp_path / "a.xlsx")


def test_word_onlines_main_part_and_a_text_box(tmp_path):
    box = "<w:txbxContent><w:p><w:r><w:t>boxed words</w:t></w:r></w:p></w:txbxContent>"
    both = (
        f'<mc:AlternateContent><mc:Choice Requires="wps"><w:drawing>{box}</w:drawing></mc:Choice>'
        f"<mc:Fallback><w:pict><v:shape><v:textbox>{box}</v:textbox></v:shape></w:pict></mc:Fallback>"
        "</mc:AlternateContent>"
    )
    with zipfile.ZipFile(tmp_path / "a.docx", "w") as archive:
        archive.writestr(
            "_rels/.rels",
            f'<Relationships xmlns="{SCHEMAS}/package/2006/relationships"><Relationship Id="r1" '
            f'Type="{SCHEMAS}/officeDocument/2006/relationships/officeDocument" '
            'Target="/word/document2.xml"/></Relationships>',
        )
        archive.writestr(
            "word/document2.xml",
            f'<w:document xmlns:w="{SCHEMAS}/wordprocessingml/2006/main" '
            'xmlns:v="urn:schemas-microsoft-com:vml" '
            f'xmlns:mc="{SCHEMAS}/markup-compatibility/2006"><w:body><w:p>'
            f"<w:r><w:t>Dear</w:t><w:br/><w:t>reader</w:t></w:r><w:r>{both}</w:r></w:p></w:body></w:document>",
        )
    assert read_input(tmp_path).texts == ["Dear\nreader\nboxed words"]
