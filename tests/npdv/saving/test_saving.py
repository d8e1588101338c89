"""Saving, loading, pickling and copying."""

import copy
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_blobs

from pyro_models import NPDV
from pyro_models.errors import InputError
from pyro_models.likelihoods import GaussianLikelihood
from pyro_models.npdv import Schedule
from pyro_models.npdv.inputs import encoding
from pyro_models.priors import DirichletProcess, mixture
from pyro_models.runtime import storage

BLOBS = make_blobs(124, 6, centers=3, random_state=0)[0]
BLOBS[[3, 50, 121], [0, 4, 2]] = np.nan
Y, NEW = (pd.DataFrame(part, columns=list("abcdef")) for part in np.split(BLOBS, [120]))


def brief():
    return NPDV(
        likelihood=GaussianLikelihood(16), schedule=Schedule(5, 1, 2, 5), max_clusters=12, device="cpu"
    )


def outputs(model):
    fitted = (
        model.embedding_,
        model.cluster_probabilities_,
        model.latent_std_,
        model.relevance_,
        model.history_,
    )
    return [*fitted, *model.place(NEW), *model.sample(3), model.probabilities_at(2.0)]


@pytest.fixture(scope="module")
def model():
    return brief().fit(Y)


@pytest.fixture(scope="module")
def expected(model):
    return outputs(model)


@pytest.fixture
def folder(model, tmp_path):
    model.save(tmp_path / "model")
    return tmp_path / "model"


def edit_manifest(folder, change):
    manifest = json.loads((folder / "model.json").read_text())
    change(manifest)
    (folder / "model.json").write_text(json.dumps(manifest))


def test_a_loaded_model_is_the_same_model(model, expected, folder):
    loaded = NPDV.load(folder, "cpu")
    np.testing.assert_equal(outputs(loaded), expected)
    pd.testing.assert_frame_equal(loaded.impute(NEW), model.impute(NEW))
    assert loaded.feature_names_in_.tolist() == list("abcdef")
    assert sorted(path.suffix for path in folder.iterdir()) == [".json", ".safetensors"]
    np.testing.assert_array_equal(clone(loaded).fit(Y).embedding_, model.embedding_)


def test_a_saved_model_does_not_depend_on_the_next_releases_defaults(expected, folder, monkeypatch):
    monkeypatch.setattr(DirichletProcess.__init__, "__defaults__", (50.0,))
    monkeypatch.setattr(mixture, "PRECISION_RATE", 5.0)
    np.testing.assert_equal(outputs(NPDV.load(folder, "cpu")), expected)
    assert "pyro_models" not in (folder / "model.json").read_text()


@pytest.mark.parametrize(
    "copied", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))], ids=["deep", "pickle"]
)
def test_copies_answer_alike(model, expected, copied):
    twin = copied(model)
    np.testing.assert_equal(outputs(twin), expected)
    twin.model_.visualization.embedding.data.zero_()
    assert model.transform(NEW).all()


def test_a_wide_sparse_model_is_saved_with_its_basis(tmp_path, monkeypatch):
    monkeypatch.setattr(encoding, "WIDE", 100)
    values = sparse.random_array((64, 400), density=0.05, format="csr", random_state=0)
    fitted = brief().fit(values[:60])
    fitted.save(tmp_path)
    loaded = NPDV.load(tmp_path, "cpu")
    assert loaded.fitted_.encoding.basis.size
    np.testing.assert_allclose(*(np.column_stack(m.place(values[58:])) for m in (loaded, fitted)), atol=1e-12)


@pytest.mark.parametrize("pattern", ["*.json", "*.safetensors"])
@pytest.mark.parametrize("share", [0, 0.5, None], ids=["empty", "half", "absent"])
def test_a_truncated_folder_is_refused(folder, pattern, share):
    (path,) = folder.glob(pattern)
    content = path.read_bytes()
    path.unlink()
    if share is not None:
        path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match=path.name):
        NPDV.load(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.update(format_version=storage.FORMAT_VERSION + 1), "upgrade"),
        (lambda m: m["config"]["parts"]["prior"].update({"class": "LaterPrior"}), "upgrade"),
        (lambda m: m["config"]["parts"]["prior"]["settings"].update(later=1), "setting later; upgrade"),
        (lambda m: m["config"]["parts"]["kernel"]["settings"].update(later=1), "setting later; upgrade"),
        (lambda m: m["config"]["parts"]["prior"].update({"class": "NormalGamma"}), "no prior NormalGamma"),
        (lambda m: m.update(kind="ProtoVAE"), "not a saved NPDV"),
        (lambda m: m["config"].pop("schedule"), "schedule"),
        (lambda m: m.update(config=[]), "does not describe a model"),
        (lambda m: m["config"]["parts"]["likelihood"]["settings"].update(n_inducing=9), "does not describe"),
    ],
)
def test_a_later_or_damaged_description_is_refused(folder, change, message):
    edit_manifest(folder, change)
    with pytest.raises(InputError, match=message):
        NPDV.load(folder)


def test_a_failed_save_leaves_the_earlier_model(model, folder, monkeypatch):
    other, calls = copy.deepcopy(model), []
    other.model_.visualization.embedding.data += 1

    def full_disk(_):
        calls.append(None)
        if len(calls) == 2:
            raise OSError("No space left on device")

    monkeypatch.setattr(storage.os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        other.save(folder)
    np.testing.assert_array_equal(NPDV.load(folder).embedding_, model.embedding_)
