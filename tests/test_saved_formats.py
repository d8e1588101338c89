"""What each release saved still opens, and gives the outputs that were recorded beside it."""

import json
import shutil
import signal
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from pyro_models import NPDV, ProtoVAE
from pyro_models.cli import npdv
from pyro_models.clustering import NeighbourAgreement
from pyro_models.npdv import presets
from pyro_models.npdv.inference.plan import TrainingPlan
from pyro_models.runtime.storage import FORMAT_VERSION
from tests.fixtures.outputs import applied, npdv_outputs, protovae_outputs, resumed_npdv, resumed_protovae


@pytest.fixture(params=range(1, FORMAT_VERSION + 1), ids="format-{}".format)
def folder(request, tmp_path):
    return shutil.copytree(Path(__file__).parent / f"fixtures/format-{request.param}", tmp_path / "saved")


def saved_models(kind):
    folders = sorted((Path(__file__).parent / "fixtures").glob(f"format-*/{kind}-*/"))
    return pytest.mark.parametrize("saved", folders, ids=lambda path: f"{path.parent.name}-{path.name}")


def assert_as_recorded(outputs, recorded):
    for name in recorded.keys() - {"rows"}:
        np.testing.assert_allclose(outputs[name], recorded[name], rtol=1e-3, atol=1e-4, err_msg=name)


@saved_models("npdv")
def test_a_saved_npdv_gives_its_outputs(saved):
    recorded = np.load(saved.with_suffix(".npz"))
    assert_as_recorded(npdv_outputs(NPDV.load(saved, "cpu"), recorded["rows"]), recorded)


@saved_models("protovae")
def test_a_saved_protovae_gives_its_outputs(saved):
    outputs = protovae_outputs(ProtoVAE.load(saved, "cpu"), np.load(saved.with_name("inputs.npz"))["images"])
    assert_as_recorded(outputs, np.load(saved.with_suffix(".npz")))


@pytest.mark.parametrize("name", ["table", "texts"])
def test_a_run_of_the_command_is_applied_and_inspected(folder, name, capsys):
    recorded = pd.read_csv(folder / f"run-{name}/applied.csv")
    found = applied(folder, name, folder / "applied.csv")[recorded.columns]
    pd.testing.assert_frame_equal(found, recorded, rtol=1e-3, atol=1e-3)
    capsys.readouterr()
    assert npdv.main(["inspect", str(folder / f"run-{name}"), "--json"]) == 0
    sizes = [cluster["size"] for cluster in json.loads(capsys.readouterr().out)["clusters"]]
    assert sizes == np.bincount(pd.read_csv(folder / f"run-{name}/points.csv")["cluster"]).tolist()


def test_an_npdv_checkpoint_resumes(folder):
    before = json.loads((folder / "checkpoint-npdv/model.json").read_text())["config"]["history"]["elbo"]
    model = resumed_npdv(np.load(folder / "inputs.npz")["rows"], folder / "checkpoint-npdv")
    assert model.history_["elbo"][:-5] == before
    assert (model.labels_ == np.tile(model.labels_[:3], 18)[:52]).all()
    assert model.n_clusters_ == 3


def test_a_first_release_checkpoint_keeps_its_defaults_through_a_second_interruption(tmp_path):
    source = Path(__file__).parent / "fixtures/format-1"
    rows, folder = np.load(source / "inputs.npz")["rows"], tmp_path / "checkpoint"
    unbroken = resumed_npdv(rows, shutil.copytree(source / "checkpoint-npdv", tmp_path / "other"))
    advance = TrainingPlan.advance

    def interrupted(plan):
        signal.raise_signal(signal.SIGINT)
        return advance(plan)

    with patch.object(TrainingPlan, "advance", interrupted), pytest.raises(KeyboardInterrupt):
        resumed_npdv(rows, shutil.copytree(source / "checkpoint-npdv", folder))
    assert json.loads((folder / "model.json").read_text())["format_version"] == FORMAT_VERSION
    model = resumed_npdv(rows, folder)
    assert isinstance(model.model_.clustering, NeighbourAgreement)
    np.testing.assert_array_equal(model.cluster_probabilities_, unbroken.cluster_probabilities_)


def test_a_first_release_checkpoint_resumes_with_the_preset_of_its_time(tmp_path):
    source = Path(__file__).parent / "fixtures/format-1"
    folder = shutil.copytree(source / "checkpoint-iwmm", tmp_path / "checkpoint")
    before = json.loads((folder / "model.json").read_text())["config"]["history"]["elbo"]
    model = presets.iwmm(max_clusters=6, device="cpu")
    model.schedule = replace(model.schedule, rounds=3)
    model.fit(np.load(source / "inputs.npz")["rows"], checkpoint=folder, resume=True)
    assert model.history_["elbo"][: len(before)] == before
    assert 0 < len(before) < len(model.history_["elbo"]) == 3 * 10
    assert model.model_.prior.given_components is None


def test_apply_says_when_a_row_is_in_no_fitted_cluster(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "fixtures/format-2", tmp_path / "saved")
    table = pd.read_csv(folder / "table-new.csv")
    table.loc[0, "b"] = 1e5
    table.to_csv(folder / "table-new.csv", index=False)
    found = applied(folder, "table", folder / "applied.csv")
    assert found["new_cluster_probability"][0] > 0.99 > 0.01 > found["probability"][0]
    assert found["new_cluster_probability"][1:].median() < 0.1


def test_a_protovae_checkpoint_resumes(folder):
    manifest = json.loads((folder / "checkpoint-protovae/model.json").read_text())
    before = manifest["config"]["run"]["history"]["kl"]
    history = resumed_protovae(
        np.load(folder / "inputs.npz")["images"], folder / "checkpoint-protovae", 5
    ).history_
    assert history["kl"][: len(before)] == before
    assert len(history["kl"]) > len(before) > 0
