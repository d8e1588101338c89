import base64
from dataclasses import replace

import numpy as np
import pytest

from pyro_models.data.dataset import Dataset
from pyro_models.data.features.table_features import TableFeaturizer
from pyro_models.errors import InputError
from pyro_models.npdv import presets
from pyro_models.reports import packing
from pyro_models.reports.npdv import contents
from pyro_models.reports.npdv.columns import columns
from pyro_models.reports.npdv.findings import findings
from pyro_models.reports.npdv.page import write_report
from pyro_models.reports.npdv.tables import cluster_shifts


def test_findings_survive_the_page_and_other_formats_are_refused(tmp_path, monkeypatch):
    arrays = [np.array([[0, 255]]), np.array([256]), np.array([-1, 70_000]), np.array([0.5, np.nan])]
    arrays.append(np.array([1e100]))
    packed = packing.pack("NPDV", {"arrays": arrays, "text": "caf\udce9 </script>", "score": float("nan")})
    (page := tmp_path / "report.html").write_bytes(
        b'<data id="findings" value="%s">' % base64.b64encode(packed)
    )
    (file := tmp_path / packing.FINDINGS_FILE).write_bytes(packed)
    found = packing.unpack("NPDV", page)
    np.testing.assert_equal(packing.unpack("NPDV", file), found)
    np.testing.assert_equal(found["arrays"], arrays)
    assert (found["text"], found["score"]) == ("caf\udce9 </script>", None)
    with pytest.raises(InputError, match="not the report of"):
        packing.unpack("ProtoVAE", page)
    monkeypatch.setattr(packing, "FORMAT", packing.FORMAT + 1)
    with pytest.raises(InputError, match="later release"):
        packing.unpack("NPDV", page)


def test_members_and_features_describe_their_own_cluster(table):
    data, model = table
    found, entropy = findings(data, model), model.assignments()["entropy"]
    for k, cluster in enumerate(found["levels"][found["fitted_level"]]["clusters"]):
        assert set(model.labels_[cluster["typical"]]) == {k}
        assert cluster["borderline"] == entropy[model.labels_ == k].nlargest(5).index.tolist()
        assert cluster["features"][0]["name"] == data.feature_names[cluster["typical"][0] % 3]


def test_the_literal_model_has_one_level(table, quick_fit):
    data = table[0]
    model = quick_fit(data.features, presets.literal)
    assert [len(level["clusters"]) for level in findings(data, model)["levels"]] == [model.n_clusters_]


def test_other_rows_than_the_fitted_ones_are_refused(table, tmp_path):
    with pytest.raises(InputError, match="has 20 rows, but the model was fitted to 150"):
        write_report(tmp_path / "report.html", table[0].sample(20), table[1])


def test_only_the_longest_texts_are_cut(monkeypatch):
    monkeypatch.setattr(contents, "MAX_CHARACTERS", 1000)
    data = Dataset("", np.zeros((3, 1)), texts=["a" * 900, "b" * 100, "c" * 700])
    shown = contents.contents(data, None)
    assert shown["texts"] == ["a" * 450 + "…", "b" * 100, "c" * 450 + "…"]
    assert shown["texts_cut_at"] == 450


def test_a_wide_table_keeps_its_telling_columns_in_their_own_units(monkeypatch):
    monkeypatch.setattr(contents, "MAX_CELLS", 600)
    labels, values = np.arange(60) % 2, np.random.default_rng(0).normal(size=(60, 40))
    values[:, 33] = 5000 * labels
    scaler = TableFeaturizer(None, values.mean(0), values.std(0))
    data = Dataset("", scaler.transform(values).astype(np.float32), featurizer=scaler)
    kept = contents.contents(data, cluster_shifts(data, labels))["features"]
    assert (len(kept["names"]), kept["of"]) == (10, 40)
    np.testing.assert_allclose(kept["values"][:, kept["names"].index("column 33")], values[:, 33], rtol=1e-6)


def test_many_pictures_are_halved(monkeypatch):
    monkeypatch.setattr(contents, "MAX_PIXELS", 1000)
    small = np.random.default_rng(0).integers(2, size=(3, 14, 14))
    data = Dataset("", small.repeat(2, 1).repeat(2, 2).reshape(3, -1).astype(float))
    pixels = contents.contents(replace(data, image_shape=(28, 28)), None)["pixels"]
    np.testing.assert_array_equal(pixels, 255 * small)


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        (["0"] * 120 + [str(n) for n in range(1, 31)], ["0", "1 to 15", "16 to 30"]),
        (["inf", "NA", *["1990", "1991"] * 74], ["1990", "1991", ""]),
        (["NA", "EU"] * 75, ["EU", "NA"]),
        ([str(10**18 + n % 2) for n in range(150)], [str(10**18), str(10**18 + 1)]),
        (["2024-02-30", "2024-01-01"] * 75, ["2024-01-01", "2024-02-30"]),
    ],
)
def test_odd_columns_get_values_that_a_reader_knows(table, cells, names):
    data, model = table
    (column,) = columns(replace(data, labels=None, other_columns={"odd": cells}), model)
    assert column["names"] == names
    np.testing.assert_allclose(column["shares"][0].sum(1), 1)
