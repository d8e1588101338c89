import numpy as np
import pytest

from benchmarks.methods import peers
from benchmarks.methods.base import versions
from benchmarks.methods.peers import LinearMap
from pyro_models.errors import InputError


def test_pca_that_drops_nothing_shares_the_plain_result_unless_distances_are_cosines():
    narrow, wide = np.zeros((99, 50)), np.zeros((99, 51))
    assert LinearMap(pcs=50).recipe(narrow) == LinearMap().recipe(narrow)
    assert LinearMap(pcs=50).recipe(wide) != LinearMap().recipe(wide)
    assert LinearMap(pcs=50, metric="cosine").recipe(narrow) != LinearMap(metric="cosine").recipe(narrow)


def test_a_peers_recipe_names_its_version(monkeypatch, blobs):
    monkeypatch.setattr("importlib.metadata.version", lambda package: "7.7")
    assert "openTSNE 7.7" in peers.OpenTSNE().recipe(blobs.X)


def test_a_missing_peer_says_how_to_install_it():
    with pytest.raises(InputError, match=r"no-such-peer is not installed.*\[bench\]"):
        versions("no-such-peer")
