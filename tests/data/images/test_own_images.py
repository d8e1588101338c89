import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from pyro_models.data.images import own_images, read_images
from pyro_models.data.images.arrays import ArrayImages
from pyro_models.errors import InputError

LEVELS = np.arange(0, 240, 2, dtype=np.uint8).reshape(10, 12)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "pictures/deeper").mkdir(parents=True)
    return tmp_path / "pictures"


def test_every_way_of_saving_a_picture_gives_the_same_pixels(folder, pixels):
    picture = Image.fromarray(LEVELS)
    for mode, name in [("L", "a.PNG"), ("RGB", "b.bmp"), ("RGBA", "c.png"), ("P", "d.gif"), ("LA", "e.png")]:
        picture.convert(mode).save(folder / name)
    picture.convert("CMYK").save(folder / "deeper/f.tiff")
    picture.save(folder / "no suffix", "WEBP", lossless=True)
    Image.fromarray(LEVELS.astype(np.uint16) * 257).save(folder / "sixteen bits.png")
    Image.fromarray(LEVELS.astype(np.float32) / 255).save(folder / "float.tiff")
    exif = Image.Exif()
    exif[0x0112] = 6
    picture.rotate(90, expand=True).save(folder / "on its side.png", exif=exif)
    np.testing.assert_allclose(
        pixels(read_images(folder)), np.tile(LEVELS[..., None], (10, 1, 1, 1)), atol=1e-4
    )


def test_unreadable_files_are_named_and_a_zip_reads_like_its_folder(folder, pixels):
    for name in ("b.png", "deeper/a.png", "cut.png"):
        Image.fromarray(np.random.default_rng(0).integers(256, size=(90, 120, 3), dtype=np.uint8)).save(
            folder / name
        )
    (folder / "cut.png").write_bytes((folder / "cut.png").read_bytes()[:2000])
    (folder / "notes.txt").write_text("not a picture")
    (folder / ".DS_Store").write_text("hidden")
    found = []
    for path in (folder, shutil.make_archive(folder, "zip", folder)):
        with pytest.warns(UserWarning, match=r"skipped (cut\.png|notes\.txt)"):
            images = read_images(path)
        assert (images.names, images.skipped) == (["b.png", "deeper/a.png"], ["cut.png", "notes.txt"])
        assert images.shape == (3, 48, 64)
        found.append(pixels(images))
    np.testing.assert_array_equal(*found)


def test_mixed_sizes_and_colours_become_one_shape_in_order(folder, pixels):
    Image.new("L", (20, 10), 10).save(folder / "1.png")
    Image.new("RGB", (300, 500), (1, 2, 3)).save(folder / "2.png")
    Image.new("RGBA", (20, 10), (0, 0, 0, 0)).save(folder / "3.png")
    (folder / "deeper/loop").symlink_to(folder)
    with pytest.warns(UserWarning, match="1 of 3 pictures were stretched to the commonest size, 20 x 10"):
        images = read_images(folder)
    np.testing.assert_allclose(pixels(images)[:, 5, 5], [[10] * 3, [1, 2, 3], [128] * 3], atol=1e-4)


def test_twelve_bit_pictures_get_a_warning(folder):
    Image.fromarray(LEVELS.astype(np.uint16) * 16).save(folder / "cells.tiff")
    with pytest.warns(UserWarning, match="brightest pixel is 6% of white"):
        read_images(folder)


def test_a_source_without_images_is_refused(folder, tmp_path):
    with pytest.raises(InputError, match="is empty"):
        read_images(folder)
    with pytest.raises(InputError, match="does not exist"):
        read_images(folder / "absent")
    np.save(tmp_path / "objects.npy", np.array([{}]))
    with pytest.raises(InputError, match="not an array of numbers"):
        read_images(tmp_path / "objects.npy")
    np.savez(tmp_path / "two.npz", a=np.zeros((3, 8, 8)), b=np.zeros((3, 8, 8)))
    with pytest.raises(InputError, match=r"one array of images.*a \(3, 8, 8\)"):
        read_images(tmp_path / "two.npz")


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "pictures.zip"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_file_is_refused(folder, tmp_path, name, kept):
    np.save(tmp_path / "a.npy", np.ones((9, 8, 8)))
    np.savez(tmp_path / "a.npz", np.ones((9, 8, 8)))
    shutil.make_archive(folder, "zip", folder)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(kept * len(content))])
    with pytest.raises(InputError, match="truncated"):
        read_images(tmp_path / name)


def test_input_past_the_limit_is_refused_unread(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(own_images, "MAX_BYTES", 3 * 64 * 64)
    for name in "ab":
        (folder / name).touch()
    np.savez(tmp_path / "a.npz", np.full((4, 64, 64), np.nan))
    for path in (folder, tmp_path / "a.npz"):
        with pytest.raises(InputError, match="memory-mapped"):
            read_images(path)


COLOUR = np.random.default_rng(0).integers(256, size=(5, 6, 7, 3), dtype=np.uint8)


@pytest.mark.parametrize(
    "array",
    [
        COLOUR / 255,
        COLOUR.astype(np.float16),
        COLOUR.astype(">u2") * 257,
        COLOUR.astype(int).tolist(),
        np.asfortranarray(COLOUR),
        np.concatenate([COLOUR, np.full((5, 6, 7, 1), 255, np.uint8)], axis=3),
        torch.tensor(COLOUR.transpose(0, 3, 1, 2) / 255, requires_grad=True),
    ],
)
def test_array_layouts_and_types_agree(array, pixels):
    np.testing.assert_allclose(pixels(ArrayImages(array)), COLOUR, atol=1e-3)


@pytest.mark.parametrize("dtype", [bool, np.uint8, float])
def test_ones_are_white_in_a_binary_array(dtype, pixels):
    assert pixels(ArrayImages(np.ones((2, 5, 5), dtype))).min() == 255


@pytest.mark.parametrize("value", [np.nan, np.inf, -1, 300])
def test_a_bad_pixel_is_refused_with_its_image(value):
    array = np.zeros((4, 5, 5))
    array[2, 1, 1] = value
    with pytest.raises(InputError, match="image 2 has pixels"):
        ArrayImages(array)


@pytest.mark.parametrize("shape", [(10, 64), (0, 8, 8), (4, 8, 8, 5), (32, 32, 3)])
def test_other_shapes_are_refused(shape):
    with pytest.raises(InputError, match="shape"):
        ArrayImages(np.zeros(shape))
