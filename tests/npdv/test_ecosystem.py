"""NPDV among scikit-learn, pandas, SciPy, torch and AnnData."""

import warnings
from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from pyro_models import NPDV
from pyro_models.errors import InputError
from pyro_models.kernels import ARD, NNGPReLUKernel
from pyro_models.likelihoods import GaussianLikelihood
from pyro_models.npdv import Schedule
from pyro_models.npdv.single_cell import fit_anndata
from pyro_models.visualization import TSNE
from tests.manual import run_page

BLOBS, TRUTH = make_blobs(120, 5, centers=3, random_state=1)
Y = BLOBS.round(0)
FRAME = pd.DataFrame(Y, [f"cell{n}" for n in range(len(Y))], list("abcde"))
EXPECTED_FAILURES = dict.fromkeys(
    ["check_estimator_sparse_array", "check_estimator_sparse_matrix"],
    "it takes whatever has predict_proba for a classifier, and wants a column for each class of y",
)

pytestmark = pytest.mark.filterwarnings("ignore:.*perplexity was lowered")


class TenStepTSNE(TSNE):
    steps = 10


def brief():
    parts = {"kernel": ARD(NNGPReLUKernel, depth=1), "likelihood": GaussianLikelihood(8)}
    return NPDV(**parts, visualization=TenStepTSNE(), schedule=Schedule(1, 0), max_clusters=12, device="cpu")


@pytest.fixture(scope="module")
def model():
    return brief().fit(Y)


@pytest.fixture
def adata():
    anndata = pytest.importorskip("anndata")
    noise = np.random.default_rng(0).normal(size=(len(Y), 3))
    genes = pd.DataFrame({"highly_variable": np.arange(8) < 5}, pd.Index(list("abcdefgh"), dtype=object))
    cells = pd.DataFrame(index=FRAME.index.astype(object))
    return anndata.AnnData(sparse.csr_matrix(np.hstack([Y, 100 * noise])), cells, genes)


@parametrize_with_checks([brief()], expected_failed_checks=lambda _: EXPECTED_FAILURES)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_pipeline_with_pandas_output():
    pipeline = make_pipeline(StandardScaler(), brief()).set_output(transform="pandas")
    fitted, placed = pipeline.fit_transform(FRAME), pipeline.transform(FRAME[5:9] + 0.1)
    assert fitted.columns.tolist() == placed.columns.tolist() == ["npdv0", "npdv1"]
    assert (fitted.index.tolist(), placed.index.tolist()) == (list(FRAME.index), list(FRAME.index[5:9]))
    assert adjusted_rand_score(TRUTH, pipeline.predict(FRAME)) == 1
    assert pipeline.inverse_transform(fitted).shape == FRAME.shape


@pytest.mark.parametrize(
    "values",
    [
        Y.tolist(),
        FRAME,
        FRAME.astype("Int64"),
        FRAME.astype(object),
        FRAME.astype(pd.SparseDtype(float, 0)),
        sparse.coo_array(Y),
        *(sparse.csr_matrix(Y).asformat(layout) for layout in ("csr", "csc", "lil", "dok", "bsr")),
        torch.tensor(Y, requires_grad=True),
        torch.tensor(Y, dtype=torch.bfloat16),
        torch.tensor(Y).to_sparse(),
    ],
    ids=lambda values: type(values).__name__,
)
def test_every_container_gives_the_same_fit(model, values):
    fitted = brief().fit(values)
    np.testing.assert_allclose(fitted.latent_mean_, model.latent_mean_, atol=1e-3)
    assert adjusted_rand_score(fitted.labels_, model.labels_) == 1
    np.testing.assert_array_equal(fitted.transform(values), fitted.embedding_)


def test_every_way_to_mark_a_missing_cell(model):
    gapped = Y[:3].copy()
    gapped[1, 2] = np.nan
    expected = model.impute(gapped)
    objects = np.where(np.isnan(gapped), np.array(pd.NA), gapped)
    for values in (np.ma.masked_invalid(gapped), sparse.csr_array(gapped), torch.tensor(gapped), objects):
        np.testing.assert_allclose(model.impute(values), expected)
    frame = pd.DataFrame(gapped, index=[7, 8, 9]).astype("Int64")
    pd.testing.assert_frame_equal(model.impute(frame), pd.DataFrame(expected, index=[7, 8, 9]))


@pytest.mark.parametrize("column", ["x", pd.Timestamp("2020-01-01"), pd.Categorical(["u", "v"] * 60)])
def test_a_column_that_is_not_numbers_is_named(column):
    with pytest.raises(InputError, match="'extra'"):
        brief().fit(FRAME.assign(extra=column))


@pytest.mark.filterwarnings("error:X .*feature names")
@pytest.mark.parametrize("names", [list("abcde"), range(5), [2020, 1.5, "c", 7, (1, 2)]], ids=str)
def test_columns_are_matched_by_name(model, names, tmp_path):
    frame = FRAME.set_axis(names, axis=1)
    brief().fit(frame).save(tmp_path)
    fitted, other = (
        NPDV.load(tmp_path, "cpu", visualization=TenStepTSNE),
        frame.iloc[:5, ::-1].assign(extra="x"),
    )
    np.testing.assert_allclose(fitted.transform(other), model.transform(Y[:5]))
    pd.testing.assert_frame_equal(fitted.impute(other), frame[:5], check_column_type=False)
    with pytest.raises(InputError, match=f"lacks columns that the fit had: {names[0]}"):
        fitted.predict(frame.iloc[:, 1:])
    with pytest.raises(InputError, match=f"several are called {names[0]}"):
        fitted.predict(frame.iloc[:, [0, 0, 1, 2, 3, 4]])
    if names == range(5):
        np.testing.assert_allclose(fitted.transform(Y[:5]), model.transform(Y[:5]))


@pytest.mark.filterwarnings("error:X .*feature names")
def test_the_genes_of_a_query_are_matched_by_name(adata, model):
    fit_anndata(adata, fitted := brief())
    query = adata[:9, ::-1].copy()
    for values in (adata[:9], query, query.to_df()):
        np.testing.assert_allclose(fitted.transform(values), fitted.embedding_[:9], atol=1e-5)
    with pytest.raises(InputError, match="lacks columns that the fit had: a"):
        fitted.predict(adata[:, 1:])
    with pytest.raises(InputError, match="pass the matrix itself"):
        model.predict(adata)


def test_a_query_is_read_from_the_fitted_layer_and_batches_from_obs(adata, tmp_path):
    adata.layers["doubled"], adata.obs["kit"] = 2 * adata.X, np.arange(len(adata)) % 2
    fit_anndata(adata, fitted := brief(), layer="doubled", batch_key="kit")
    fitted.save(tmp_path)
    placed = NPDV.load(tmp_path, visualization=TenStepTSNE).transform(
        adata[:9, ::-1], covariates=adata.obs[:9]
    )
    np.testing.assert_allclose(placed, fitted.embedding_[:9], atol=1e-5)


def test_anndata_gets_scanpys_entries(adata, tmp_path):
    import anndata

    model = brief()
    assert fit_anndata(adata, model) is None
    assert model.n_features_in_ == 5
    adata.write_h5ad(tmp_path / "cells.h5ad")
    saved = anndata.read_h5ad(tmp_path / "cells.h5ad")
    np.testing.assert_array_equal(saved.obsm["X_npdv"], model.embedding_)
    assert saved.obs["npdv"].cat.categories.tolist() == ["0", "1", "2"]
    assert saved.obs["npdv"].astype(int).tolist() == model.labels_.tolist()
    assert saved.obs["npdv_probability"].between(1 / 3, 1).all()
    assert saved.uns["npdv"]["params"]["max_clusters"] == 12

    backed = fit_anndata(
        anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r"), brief(), key_added="b", copy=True
    )
    np.testing.assert_array_equal(backed.obsm["X_b"], model.embedding_)


def test_anndata_by_representation_or_layer(adata, model):
    adata.obsm["X_pca"], adata.layers["raw"] = Y, np.hstack([Y, Y[:, :3]])
    for options in ({"use_rep": "X_pca"}, {"layer": "raw"}):
        result = fit_anndata(adata, brief(), key_added="map", copy=True, **options)
        np.testing.assert_array_equal(result.obsm["X_map"], model.embedding_)
    assert (list(adata.obsm), list(adata.obs), list(adata.uns)) == (["X_pca"], [], [])
    with pytest.raises(InputError, match="no 'X_scvi'; it has X_pca"):
        fit_anndata(adata, use_rep="X_scvi")
    with pytest.raises(InputError, match="would replace the data"):
        fit_anndata(adata, use_rep="X_pca", key_added="pca")


def test_anndata_warns_of_raw_counts(adata):
    adata.layers["counts"] = abs(adata.X).ceil()
    with pytest.warns(UserWarning, match="raw counts"):
        fit_anndata(adata, brief().set_params(likelihood=None), layer="counts")


@pytest.mark.parametrize(
    ("page", "name", "shape"),
    [
        ("README", "positions", (10, 2)),
        ("docs/npdv", "points", (500, 2)),
        ("docs/python", "points", (300, 2)),
        ("docs/after-the-fit", "std", (20, 10)),
    ],
)
def test_the_manuals_examples_run(page, name, shape, tmp_path, monkeypatch):
    pytest.importorskip("anndata")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Schedule.__init__, "__defaults__", astuple(Schedule(1, 0)))
    monkeypatch.setattr(TSNE, "steps", 10)
    with warnings.catch_warnings(action="ignore"):
        names = run_page(f"{page}.md")
    assert names[name].shape == shape
