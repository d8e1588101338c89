import json
from pathlib import Path

import pytest
import torch

from pyro_models.errors import InputError
from pyro_models.runtime.storage import load_folder, save_folder


@pytest.fixture
def saved(tmp_path):
    save_folder(tmp_path, "toy", {"size": 3}, {"w": torch.arange(3.0)})
    return tmp_path


def test_saving_again_replaces_the_model_and_spares_other_files(saved):
    (saved / "notes.txt").write_text("mine")
    save_folder(saved, "toy", {"size": 2}, {"w": torch.ones(2)})
    config, tensors = load_folder(saved, "toy")
    assert (config, tensors["w"].tolist()) == ({"size": 2}, [1, 1])
    assert sorted(path.suffix for path in saved.iterdir()) == [".json", ".safetensors", ".txt"]


def test_a_crash_before_the_manifest_leaves_the_old_model(saved, monkeypatch):
    replace = Path.replace

    def crash_on_manifest(self, target):
        if target.name == "model.json":
            raise OSError("disk full")
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", crash_on_manifest)
    with pytest.raises(OSError, match="disk full"):
        save_folder(saved, "toy", {"size": 2}, {"w": torch.ones(2)})
    assert load_folder(saved, "toy")[1]["w"].tolist() == [0, 1, 2]


@pytest.mark.parametrize(("pattern", "message"), [("*.safetensors", "truncated"), ("*.json", "damaged")])
def test_a_truncated_file_is_named(saved, pattern, message):
    (path,) = saved.glob(pattern)
    path.write_bytes(path.read_bytes()[:20])
    with pytest.raises(InputError, match=message):
        load_folder(saved, "toy")


def test_other_kinds_and_later_formats_are_refused(saved):
    with pytest.raises(InputError, match="holds a saved toy"):
        load_folder(saved, "NPDV")
    manifest = json.loads((saved / "model.json").read_text())
    (saved / "model.json").write_text(json.dumps({**manifest, "format_version": 99}))
    with pytest.raises(InputError, match="format version 99"):
        load_folder(saved, "toy")
