import io
import os
import sys
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from PIL import Image

from pyro_models.data.images import load_3dshapes, load_celeba, load_dsprites, load_mpi3d, read_images
from pyro_models.data.images.official import DSPRITES
from pyro_models.errors import InputError


def random_images(count, *shape, high=256):
    return np.random.default_rng(0).integers(high, size=(count, *shape), dtype=np.uint8)


def classes(*sizes):
    return np.indices(sizes).reshape(len(sizes), -1).T


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a pickle was loaded",)


def write_dsprites(path, sizes=(1, 3, 1, 2, 2, 2), order=slice(None)):
    images = random_images(np.prod(sizes), 64, 64, high=2)
    path.parent.mkdir(exist_ok=True)
    np.savez_compressed(
        path, imgs=images, latents_classes=2 * classes(*sizes)[order], metadata=np.array(Trap())
    )
    return images


def test_dsprites_is_mapped_as_bytes_and_its_pickle_is_left_alone(tmp_path, pixels):
    written = write_dsprites(tmp_path / "d.npz")
    images = load_dsprites(tmp_path / "d.npz")
    assert (type(images.pixels), images.pixels.dtype) == (np.memmap, np.uint8)
    assert (images.grid.names, images.grid.sizes) == (("shape", "orientation", "x", "y"), (3, 2, 2, 2))
    np.testing.assert_array_equal(pixels(images)[..., 0], 255 * written)


def test_a_subgrid_stands_in_only_while_the_official_file_is_absent(tmp_path, monkeypatch):
    monkeypatch.setenv("PYRO_MODELS_DATA", str(tmp_path))
    write_dsprites(tmp_path / "dsprites/a.npz")
    with pytest.warns(UserWarning, match="is absent, so the subgrid .*a.npz is used"):
        assert "3 x 2 x 2 x 2 subgrid" in load_dsprites().description
    write_dsprites(tmp_path / DSPRITES.path, sizes=(1, 3, 2, 2, 2, 2))
    assert len(load_dsprites()) == 48


def test_a_file_is_unpacked_once_and_again_when_it_changes(tmp_path):
    write_dsprites(tmp_path / "d.npz")
    copy = Path(load_dsprites(tmp_path / "d.npz").pixels.filename)
    inode = copy.stat().st_ino
    assert Path(load_dsprites(tmp_path / "d.npz").pixels.filename).stat().st_ino == inode
    write_dsprites(tmp_path / "d.npz", sizes=(1, 2, 3, 2, 2, 1))
    assert load_dsprites(tmp_path / "d.npz").pixels.filename != copy


def test_a_partial_copy_is_removed_only_once_it_is_abandoned(tmp_path):
    write_dsprites(tmp_path / "a.npz")
    folder = Path(load_dsprites(tmp_path / "a.npz").pixels.filename).parent
    for name in ("killed.partial", "growing.partial"):
        (folder / name).touch()
    os.utime(folder / "killed.partial", (0, 0))
    write_dsprites(tmp_path / "b.npz")
    load_dsprites(tmp_path / "b.npz")
    assert [file.name for file in folder.glob("*.partial")] == ["growing.partial"]


def test_factors_out_of_order_are_refused(tmp_path):
    write_dsprites(tmp_path / "d.npz", order=slice(None, None, -1))
    with pytest.raises(InputError, match="every combination once"):
        load_dsprites(tmp_path / "d.npz")


def test_a_damaged_archive_leaves_nothing_in_the_cache(tmp_path, cache):
    write_dsprites(path := tmp_path / "d.npz")
    content = bytearray(path.read_bytes())
    content[12_000] ^= 0xFF
    path.write_bytes(content)
    with pytest.raises(InputError, match="'imgs' cannot be read"):
        load_dsprites(path)
    assert not [file for file in cache.rglob("*") if file.is_file()]


def test_3dshapes_takes_classes_from_the_order_of_its_values(tmp_path, pixels):
    written = random_images(96, 64, 64, 3)
    with h5py.File(path := tmp_path / "s.h5", "w") as file:
        file.create_dataset("images", data=written, compression="gzip")
        file["labels"] = classes(2, 2, 2, 2, 2, 3) * [0.1, 0.1, 0.1, 0.07, 1, 30] - [0, 0, 0, -0.75, 0, 30]
    images = load_3dshapes(path)
    assert images.grid.sizes == (2, 2, 2, 2, 2, 3)
    np.testing.assert_allclose(pixels(images), written, atol=1e-4)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match="truncated"):
        load_3dshapes(path)


@pytest.mark.parametrize("sizes", [(6, 6, 2, 3, 3, 40, 40), (4, 4, 2, 3, 3, 40, 40)])
def test_mpi3d_knows_its_grids_by_their_length(tmp_path, sizes):
    written = random_images(np.prod(sizes), 1, 1, 3)
    np.savez(tmp_path / "m.npz", images=written)
    images = load_mpi3d(tmp_path / "m.npz")
    factors = np.array([[3, 2, 1, 0, 2, 17, 39]])
    found = images.batch(images.grid.index(factors), torch.device("cpu"))
    np.testing.assert_allclose(255 * found.ravel(), written.reshape(*sizes, 3)[*factors[0]], atol=1e-4)


def test_an_mpi3d_subgrid_needs_its_classes(tmp_path):
    np.savez(tmp_path / "m.npz", images=random_images(8, 64, 64, 3))
    with pytest.raises(InputError, match="no MPI3D grid"):
        load_mpi3d(tmp_path / "m.npz")
    np.savez(
        tmp_path / "m.npz", images=random_images(8, 64, 64, 3), latents_classes=classes(2, 1, 1, 1, 1, 1, 4)
    )
    assert load_mpi3d(tmp_path / "m.npz").grid.names == ("colour", "second axis")


def test_celeba_is_cut_to_its_central_square(tmp_path, pixels):
    face = np.full((218, 178, 3), 200, np.uint8)
    face[:16] = face[-10:] = 0
    Image.fromarray(face).save(jpeg := io.BytesIO(), "JPEG", quality=100)
    with zipfile.ZipFile(path := tmp_path / "img_align_celeba.zip", "w") as archive:
        for number, content in enumerate([jpeg.getvalue(), b"broken", jpeg.getvalue()], start=1):
            archive.writestr(f"img_align_celeba/{number:06}.jpg", content)
    with pytest.warns(UserWarning, match="000002.jpg|1 of the 3") as caught:
        faces = load_celeba(path)
    assert len(caught) == 2
    np.testing.assert_allclose(pixels(faces), np.full((2, 64, 64, 3), 200), atol=2)


def test_celeba_is_never_downloaded(monkeypatch):
    monkeypatch.delenv("PYRO_MODELS_DATA", raising=False)
    with pytest.raises(InputError, match="fetch it from its authors"):
        load_celeba()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_reading_a_mapped_set_does_not_grow_the_process(tmp_path):
    def resident_mb():
        return int(Path("/proc/self/statm").read_text().split()[1]) / 256

    np.lib.format.open_memmap(tmp_path / "big.npy", "w+", np.uint8, (20_000, 64, 64, 3))[0] = 255  # 246 MB
    images = read_images(tmp_path / "big.npy")
    before = resident_mb()
    for indices in torch.arange(0, len(images), 4).split(50):
        images.batch(indices, torch.device("cpu"))
    assert resident_mb() - before < 40
