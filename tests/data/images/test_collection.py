"""`read_input` on generated pictures."""

import io
import zipfile

import numpy as np
import pytest
from PIL import Image

from pyro_models.data import PixelFeaturizer, read_input, text_dataset
from pyro_models.data.images import collection
from pyro_models.errors import InputError

COLOURS = {
    f"{kind}/{n}.png": (40 * n, 200 * (kind == "löwe"), 90) for kind in ("cat", "löwe") for n in range(6)
}


def save(folder, colours):
    for name, colour in colours.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (12, 8), colour).save(folder / name)
    return folder


@pytest.fixture
def photos(tmp_path):
    return save(tmp_path / "photos", COLOURS)


def test_each_row_keeps_its_name_label_and_picture(photos, monkeypatch):
    whole = read_input(photos)
    assert whole.ids == list(COLOURS)
    decoded, decode = [], collection.decode
    monkeypatch.setattr(collection, "decode", lambda *given: decoded.append(given) or decode(*given))
    for data in (whole, whole.sample(5), read_input(photos, limit=5, seed=3)):
        assert list(data.labels) == [name.split("/")[0] for name in data.ids]
        np.testing.assert_array_equal(data.pictures[:, 0, 0], [COLOURS[name] for name in data.ids])
        np.testing.assert_array_equal(data.features, whole.features[[*map(whole.ids.index, data.ids)]])
    assert len(data) == len(decoded) == 5


@pytest.mark.parametrize("slash", "/\\")
def test_a_zip_from_macos_or_windows_reads_as_its_folder(photos, slash):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("__MACOSX/album/._0.png", "x")
        for name in COLOURS:
            archive.writestr(
                f"album/{name}".replace("ö", "@@").replace("/", slash), (photos / name).read_bytes()
            )
    (path := photos.with_suffix(".ZIP")).write_bytes(stream.getvalue().replace(b"l@@we", "löwe".encode()))
    zipped, data = read_input(path), read_input(photos)
    assert (zipped.ids, list(zipped.labels)) == ([f"album/{name}" for name in COLOURS], list(data.labels))
    np.testing.assert_array_equal(zipped.features, data.features)


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        ("a/2020/1 b/2020/1 loose", ["a", "b", ""]),
        ("train/a/1 train/b/1 Test/a/1", ["a", "b", "a"]),
        ("train/1 test/1", ["train", "test"]),
        ("a/1 a/2", None),
        ("1 2 3 a/1 b/1", None),
    ],
)
def test_which_folders_are_the_labels(names, labels):
    found = collection.folder_labels(names.split())
    assert (None if found is None else list(found)) == labels


def test_unreadable_files_are_named_and_copies_are_kept(photos):
    (photos / "README.txt").write_text("Holiday pictures")
    (photos / "cat/cut.png").write_bytes((photos / "cat/0.png").read_bytes()[:45])
    Image.open(photos / "cat/0.png").save(photos / "cat/again.bmp")
    with pytest.warns(UserWarning, match="skipped") as caught:
        data = read_input(photos)
    assert all(name in " ".join(str(w.message) for w in caught) for name in ("README.txt", "cat/cut.png"))
    assert (len(data), data.ids[6]) == (13, "cat/again.bmp")
    assert "Exact copies of another picture, all kept: 1." in data.notes


def test_a_large_photograph_is_read_upright(tmp_path):
    upright = Image.linear_gradient("L").resize((1100, 1400))
    upright.save(tmp_path / "a.jpg")
    (exif := Image.Exif())[0x112] = 6
    upright.rotate(90, expand=True).save(tmp_path / "b.jpg", exif=exif)
    data = read_input(tmp_path)
    np.testing.assert_allclose(data.features, PixelFeaturizer().transform([upright] * 2), atol=0.005)
    assert data.pictures.shape == (2, 96, 96, 3)


def test_texts_among_pictures_stay_texts_unless_the_featurizer_says_otherwise(photos):
    for number in range(10):
        (photos / f"{number}.txt").write_text("river boat")
    with pytest.warns(UserWarning, match="12 pictures, add --pictures"):
        assert len(read_input(photos).texts) == 10
    with pytest.warns(UserWarning, match="skipped 0.txt, .* and 2 more"):
        assert read_input(photos, featurizer=PixelFeaturizer()).ids == list(COLOURS)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("photos", {"label_column": "a"}, "no named columns"),
        ("photos", {"sheet": "a"}, "--sheet does not apply"),
        ("photos", {"limit": 0}, "at least 1"),
        ("photos", {"featurizer": text_dataset("", ["river boat"]).featurizer}, "fitted to texts"),
        ("a.csv", {"featurizer": PixelFeaturizer()}, "no readable pictures; a.csv: not a picture"),
        ("gone", {"featurizer": PixelFeaturizer()}, "No such file"),
        ("a.heic", {}, "known format"),
        ("a.zip", {}, "truncated"),
    ],
)
def test_bad_input_is_named(photos, name, options, cause):
    if "." in name:
        (photos.parent / name).write_text("1,2")
    with pytest.raises(InputError, match=cause):
        read_input(photos.parent / name, **options)


@pytest.mark.parametrize(
    ("degrees", "shares"), [(0, {0: 1}), (40, {2: 1}), (220, {2: 1}), (170, {8: 0.5, 0: 0.5})]
)
def test_a_ramps_gradient_falls_in_its_own_direction(degrees, shares):
    y, x = np.mgrid[:32, :32] - 15.5
    ramp = 128 + 5.5 * (x * np.cos(np.radians(degrees)) + y * np.sin(np.radians(degrees)))
    (row,) = PixelFeaturizer().transform([Image.fromarray(ramp.round().astype(np.uint8))])
    weights = np.square(row[192:]).reshape(16, 9).sum(0)
    np.testing.assert_allclose(weights / weights.sum(), [shares.get(k, 0) for k in range(9)], atol=0.15)
