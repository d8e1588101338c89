"""An .h5ad file and a table of generated cells in two batches, from the shell."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from pyro_models.cli.npdv import main
from pyro_models.data.readers import read_input
from pyro_models.npdv.curation.markers import markers

QUICK = "--warm-up 10 --rounds 0 --likelihood gaussian(n_inducing=16)"
TYPES, KITS = np.repeat([0, 1, 2], [60, 40, 30]), np.tile(["old", "new"], 65)


def counts(types, kits, seed):
    """Gene k marks type k, and the later genes mark the kit."""
    rates = 30 + 400 * np.eye(12)[types] + 200 * np.outer(kits == "new", np.arange(12) > 7)
    return np.random.default_rng(seed).poisson(rates).astype(np.float32)


def write(path, types, kits, seed=0):
    anndata, values = pytest.importorskip("anndata"), counts(types, kits, seed)
    with pd.option_context("future.infer_string", False):
        obs = pd.DataFrame({"kit": kits}, [f"{path}-{n}" for n in range(len(types))])
        var = pd.DataFrame({"gene_symbols": [f"SYM{k}" for k in range(12)]}, [f"E{k}" for k in range(12)])
        parts = {"layers": {"log": np.log1p(values)}, "obsm": {"X_pca": values[:, :3] * [100, 1, 1]}}
        anndata.AnnData(sparse.csr_matrix(values), obs, var, **parts).write_h5ad(path)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda command: (main(command.split()), "".join(capsys.readouterr()))


def test_cells_are_fitted_named_placed_and_extended(run):
    write("a.h5ad", TYPES, KITS)
    write("b.h5ad", np.repeat([2, 3], [4, 20]), KITS[:24], 1)
    before, read = Path("a.h5ad").read_bytes(), pytest.importorskip("anndata").read_h5ad
    status, printed = run(f"fit --input a.h5ad --layer log --batch-column kit --out out {QUICK}")
    assert status == 0
    assert "high SYM0" in printed
    assert pd.read_csv("out/points.csv")[["cluster", "kit"]].values.tolist() == list(
        map(list, zip(TYPES, KITS, strict=True))
    )
    first = pd.read_csv("out/markers.csv").groupby("cluster").first()
    assert first[["gene", "symbol"]].values.tolist() == [[f"E{k}", f"SYM{k}"] for k in range(3)]
    assert (first["effect_size"] > 5).all()

    assert run("apply out --input b.h5ad --out placed.csv")[0] == 0
    assert pd.read_csv("placed.csv")["cluster"][:4].tolist() == [2] * 4
    assert run("edit out --rename 1=B")[0] == run("extend out --input b.h5ad")[0] == 0
    cells = read("out/cells.h5ad")
    assert cells.obs["npdv_name"].tolist() == ["0"] * 60 + ["B"] * 40 + ["2"] * 34 + ["3"] * 20
    assert (cells.X[:130] != read("a.h5ad").X).nnz == 0
    assert cells.var["gene_symbols"].iloc[3] == "SYM3"
    assert Path("a.h5ad").read_bytes() == before


def test_raw_counts_get_a_warning_and_a_limit_keeps_cells_and_results_together(run):
    write("a.h5ad", TYPES, KITS)
    assert "looks like raw counts" in run("fit --input a.h5ad --limit 40 --warm-up 1 --rounds 0 --out out")[1]
    cells = pytest.importorskip("anndata").read_h5ad("out/cells.h5ad")
    assert list(cells.obs_names) == pd.read_csv("out/points.csv")["id"].tolist()


def test_an_embedding_is_read_unscaled_and_wrong_names_are_refused(run):
    write("a.h5ad", TYPES, KITS)
    fitted = read_input("a.h5ad", use_rep="X_pca")
    np.testing.assert_array_equal(fitted.features, counts(TYPES, KITS, 0)[:, :3] * [100, 1, 1])
    np.testing.assert_array_equal(
        read_input("a.h5ad", featurizer=fitted.featurizer).features, fitted.features
    )
    assert "layers has no 'raw'; it has log" in run("fit --input a.h5ad --layer raw")[1]
    assert "no column 'lab'" in run("fit --input a.h5ad --batch-column lab")[1]
    Path("a.csv").write_text("a,b\n1,2\n")
    assert "--layer does not apply" in run("fit --input a.csv --layer raw")[1]


def test_a_tables_batch_columns_are_names_or_numbers_and_are_not_mapped(tmp_path):
    (tmp_path / "a.csv").write_text("u;kit;age;v\n1,5;x;30,5;2\n2,5;y;41;7\n0,5;x;52;1\n")
    data = read_input(tmp_path / "a.csv", batch_columns=["kit", 3])
    assert data.covariates == {"kit": ["x", "y", "x"], "age": [30.5, 41.0, 52.0]}
    assert data.feature_names == ["u", "v"]


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_the_effect_size_is_cohens_d(kind):
    values = counts(TYPES, KITS, 0).astype(float)
    best = markers(kind(values), TYPES, list("abcdefghijkl")).iloc[0]
    inside, rest = values[TYPES == 0, 0], values[TYPES != 0, 0]
    pooled = np.sqrt((59 * inside.var(ddof=1) + 69 * rest.var(ddof=1)) / 128)
    assert best["effect_size"] == pytest.approx((inside.mean() - rest.mean()) / pooled)
    assert (best["gene"], best["share_expressing"]) == ("a", 1)
