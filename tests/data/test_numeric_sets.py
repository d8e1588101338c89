import gzip

import numpy as np
import pooch
import pytest

from pyro_models.data import numeric_sets
from pyro_models.errors import InputError


def test_a_limit_is_a_seeded_subset_in_the_original_order():
    whole, part = numeric_sets.load_digits(), numeric_sets.load_digits(limit=100, seed=1)
    rows = [int(name) for name in part.ids]
    assert whole.features.shape == (1797, 64)
    assert len(rows) == 100
    assert rows == sorted(set(rows))
    np.testing.assert_array_equal(part.features, whole.features[rows])
    np.testing.assert_array_equal(part.labels, whole.labels[rows])
    assert part.ids == whole.sample(100, seed=1).ids != whole.sample(100, seed=2).ids
    assert whole.sample(5000) is whole


@pytest.mark.parametrize("limit", [0, -1, 2.5])
def test_a_senseless_limit_is_refused(limit):
    with pytest.raises(InputError, match="limit must be"):
        numeric_sets.load_digits(limit)


@pytest.fixture
def debian_fashion(tmp_path, monkeypatch):
    monkeypatch.delenv("PYRO_MODELS_DATA", raising=False)
    monkeypatch.setattr(pooch, "os_cache", lambda _: tmp_path / "cache")
    monkeypatch.setattr(numeric_sets, "DEBIAN_DATASETS", tmp_path)
    folder = tmp_path / "fashion-mnist"
    folder.mkdir()
    contents = [np.full((2, 3, 3), 255), np.array([9, 0]), np.full((1, 3, 3), 51), np.array([8])]
    for name, values in zip(numeric_sets.IDX_FILES, contents, strict=True):
        header = bytes([0, 0, 8, values.ndim]) + np.array(values.shape, ">u4").tobytes()
        (folder / name).write_bytes(gzip.compress(header + values.astype(np.uint8).tobytes()))
    return folder


def test_fashion_mnist_from_debians_package(debian_fashion):
    data = numeric_sets.load_fashion_mnist()
    np.testing.assert_allclose(data.features, [[1] * 9, [1] * 9, [0.2] * 9])
    assert data.labels.tolist() == ["Ankle boot", "T-shirt/top", "Bag"]


def test_a_truncated_idx_file_is_named(debian_fashion):
    path = debian_fashion / numeric_sets.IDX_FILES[2]
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(InputError, match=r"t10k-images-idx3-ubyte\.gz is damaged"):
        numeric_sets.load_fashion_mnist()


def test_real_mnist_labels_belong_to_their_images(real_data):
    real_data("mnist")
    data = numeric_sets.load_mnist(limit=1000)
    assert data.features.shape == (1000, 784)
    assert "70,000 images" in data.notes[0]
    assert data.features[data.labels == "1"].mean() < 0.6 * data.features[data.labels == "0"].mean()


def test_real_mammoth(real_data):
    real_data("mammoth")
    data = numeric_sets.load_mammoth()
    assert data.features.shape == (10_000, 3)
    assert data.labels is None
