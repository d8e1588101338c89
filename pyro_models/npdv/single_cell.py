"""NPDV on an AnnData object, in the manner of scanpy's tools."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pyro_models.data.dataset import Matrix
from pyro_models.data.readers.formats.h5ad import gene_symbols
from pyro_models.errors import InputError
from pyro_models.likelihoods.size_factor import at_equal_depth
from pyro_models.npdv.curation.markers import markers
from pyro_models.npdv.estimator import NPDV


def fit_anndata(
    adata: Any,
    model: NPDV | None = None,
    *,
    use_rep: str | None = None,
    layer: str | None = None,
    use_highly_variable: bool = True,
    key_added: str = "npdv",
    copy: bool = False,
    batch_key: str | Sequence[str] | None = None,
) -> Any:
    """Fit `model`, by default `NPDV()`, to an AnnData object, and write the results into it or into a copy.

    The data is `obsm[use_rep]`, `layers[layer]` or `X`. Of the last two only the columns marked in
    `var["highly_variable"]` are used, if there is such a column. With `key_added` as KEY, the results are

        obsm["X_KEY"]            the map
        obsm["X_KEY_latent"]     the latents' posterior means
        obs["KEY"]               the clusters, as the categories "0", "1", ...
        obs["KEY_probability"]   the probability of that cluster
        obs["KEY_uncertainty"]   how far the cell moves in the map over draws of its latent
        uns["KEY"]               "params", "markers", each latent's "relevance"; with chains, "chains_agree"

    Args:
        adata: An AnnData object of N cells.
        model: The NPDV to fit.
        use_rep: A key of `obsm` to use as the data.
        layer: A key of `layers` to use as the data.
        use_highly_variable: Whether to keep only the genes in `var["highly_variable"]`.
        key_added: The name in the results' keys.
        copy: Whether to write into a copy.
        batch_key: One or more columns of `obs`, which become the fit's `covariates`.

    Returns:
        The copy, or None.
    """
    if use_rep in (f"X_{key_added}", f"X_{key_added}_latent"):
        raise InputError(f"the results would replace the data, obsm[{use_rep!r}]; choose another key_added")
    values = _values(adata, use_rep, layer, use_highly_variable=use_highly_variable)
    model = NPDV() if model is None else model
    if use_rep in (None, "X") and model.likelihood is None and looks_like_counts(values):
        warnings.warn(
            "the data looks like raw counts, whose totals will shape the map; "
            "use NegativeBinomialLikelihood, or normalise them and take log1p first",
            stacklevel=2,
        )
    names = [batch_key] if isinstance(batch_key, str) else list(batch_key or ())
    model.fit(values, covariates={name: _entry(adata.obs, "obs", name) for name in names} or None)
    if use_rep in (None, "X"):  # So that the genes of a query are matched by name.
        genes = adata.var_names
        genes = genes if len(genes) == values.shape[1] else genes[adata.var["highly_variable"].to_numpy(bool)]
        model.feature_names_in_ = np.array(list(map(str, genes)), dtype=object)
        model._layer = layer
    adata = adata.to_memory(copy=True) if copy else adata
    annotate(adata, model, use_rep=use_rep, layer=layer, key_added=key_added)
    return adata if copy else None


def annotate(
    adata: Any, model: NPDV, *, use_rep: str | None = None, layer: str | None = None, key_added: str = "npdv"
) -> None:
    """Write the results of a model that was fitted to these cells, as `fit_anndata` does."""
    options = {**model.get_params(deep=False), "use_rep": use_rep, "layer": layer}
    adata.obsm[f"X_{key_added}"] = model.embedding_.copy()
    adata.obsm[f"X_{key_added}_latent"] = model.latent_mean_.copy()
    adata.obs[key_added] = pd.Categorical.from_codes(
        model.labels_, pd.Index([str(cluster) for cluster in range(model.n_clusters_)], dtype=object)
    )
    adata.obs[f"{key_added}_probability"] = model.cluster_probabilities_.max(1)
    adata.obs[f"{key_added}_uncertainty"] = model.map_uncertainty()
    if f"{key_added}_name" in adata.obs:
        del adata.obs[f"{key_added}_name"]
    if any(names := [None if name is None else str(name) for name in model.cluster_names_]):
        shown = np.array([name or str(cluster) for cluster, name in enumerate(names)], object)
        adata.obs[f"{key_added}_name"] = pd.Series(shown[model.labels_], adata.obs.index, dtype=object)
    adata.uns[key_added] = {
        "params": {
            name: value if np.isscalar(value) else repr(value)
            for name, value in options.items()
            if value is not None
        },
        "relevance": model.relevance_.copy(),
    }
    if model.chain_agreement_:
        adata.uns[key_added]["chains_agree"] = model.chain_agreement_.agree
    if layer is not None or adata.X is not None:
        values = _values(adata, None, layer, use_highly_variable=False)
        values = _logged(values) if looks_like_counts(values) else values
        labels, genes = np.where(model.empty_, -1, model.labels_), list(map(str, adata.var_names))
        adata.uns[key_added]["markers"] = markers(values, labels, genes, gene_symbols(adata.var))
    # scanpy's plots keep a colour for each category, and those of an earlier fit no longer apply.
    adata.uns.pop(f"{key_added}_colors", None)


def _logged(counts: Matrix) -> Matrix:
    """log1p of counts at the median depth."""
    counts = counts.astype(np.float32)
    scaled = at_equal_depth(counts) * (np.nanmedian(np.ravel(counts.sum(1))) / counts.shape[1])
    return scaled.log1p() if sparse.issparse(scaled) else np.log1p(scaled)


def _values(adata: Any, use_rep: str | None, layer: str | None, *, use_highly_variable: bool) -> Any:
    if use_rep not in (None, "X"):
        if layer is not None:
            raise InputError("give use_rep or layer, not both")
        return _entry(adata.obsm, "obsm", use_rep)
    values = adata.X if layer is None else _entry(adata.layers, "layers", layer)
    if values is None:
        raise InputError("adata has no X; name its data with use_rep or layer")
    if adata.isbacked and layer is None:
        values = values.to_memory() if hasattr(values, "to_memory") else np.asarray(values)
    if use_highly_variable and "highly_variable" in adata.var:
        return values[:, adata.var["highly_variable"].to_numpy(bool)]
    return values


def looks_like_counts(values: Matrix) -> bool:
    first = values[:100]
    cells = first.data if sparse.issparse(first) else np.asarray(first)
    return bool(cells.size and cells.min() >= 0 and cells.max() > 1 and np.all(cells % 1 == 0))


def _entry(entries: Any, name: str, key: str | None) -> Any:
    if key not in entries:
        raise InputError(f"adata.{name} has no {key!r}; it has {', '.join(map(str, entries)) or 'nothing'}")
    return entries[key]
