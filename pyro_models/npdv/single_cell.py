"""NPDV on an AnnData object, in the manner of scanpy's tools."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pyro_models.data.dataset import Matrix
from pyro_models.errors import InputError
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
) -> Any:
    """Fit `model`, by default `NPDV()`, to an AnnData object, and write the results into it or into a copy.

    The data is `obsm[use_rep]`, `layers[layer]` or `X`. Of the last two only the columns marked in
    `var["highly_variable"]` are used, if there is such a column. With `key_added` as KEY, the results are

        obsm["X_KEY"]            the map
        obsm["X_KEY_latent"]     the latents' posterior means
        obs["KEY"]               the clusters, as the categories "0", "1", ...
        obs["KEY_probability"]   the probability of that cluster
        obs["KEY_uncertainty"]   how far the cell moves in the map over draws of its latent
        uns["KEY"]               "params", and each latent's "relevance"; with several chains, "chains_agree"

    Args:
        adata: An AnnData object of N cells.
        model: The NPDV to fit.
        use_rep: A key of `obsm` to use as the data.
        layer: A key of `layers` to use as the data.
        use_highly_variable: Whether to keep only the genes in `var["highly_variable"]`.
        key_added: The name in the results' keys.
        copy: Whether to write into a copy.

    Returns:
        The copy, or None.
    """
    if use_rep in (f"X_{key_added}", f"X_{key_added}_latent"):
        raise InputError(f"the results would replace the data, obsm[{use_rep!r}]; choose another key_added")
    values = _values(adata, use_rep, layer, use_highly_variable=use_highly_variable)
    model = NPDV() if model is None else model
    if use_rep in (None, "X") and model.likelihood is None and _looks_like_counts(values):
        warnings.warn(
            "the data looks like raw counts, whose totals will shape the map; "
            "normalise them and take log1p first",
            stacklevel=2,
        )
    uncertainty = model.fit(values).map_uncertainty()
    if use_rep in (None, "X") and layer is None:  # So that the genes of a query are matched by name.
        genes = adata.var_names
        genes = genes if len(genes) == values.shape[1] else genes[adata.var["highly_variable"].to_numpy(bool)]
        model.feature_names_in_ = np.array(list(map(str, genes)), dtype=object)
    options = {**model.get_params(deep=False), "use_rep": use_rep, "layer": layer}

    adata = adata.to_memory(copy=True) if copy else adata
    adata.obsm[f"X_{key_added}"] = model.embedding_.copy()
    adata.obsm[f"X_{key_added}_latent"] = model.latent_mean_.copy()
    adata.obs[key_added] = pd.Categorical.from_codes(
        model.labels_, pd.Index([str(cluster) for cluster in range(model.n_clusters_)], dtype=object)
    )
    adata.obs[f"{key_added}_probability"] = model.cluster_probabilities_.max(1)
    adata.obs[f"{key_added}_uncertainty"] = uncertainty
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
    # scanpy's plots keep a colour for each category, and those of an earlier fit no longer apply.
    adata.uns.pop(f"{key_added}_colors", None)
    return adata if copy else None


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


def _looks_like_counts(values: Matrix) -> bool:
    first = values[:100]
    cells = first.data if sparse.issparse(first) else np.asarray(first)
    return bool(cells.size and cells.min() >= 0 and cells.max() > 1 and np.all(cells % 1 == 0))


def _entry(entries: Any, name: str, key: str | None) -> Any:
    if key not in entries:
        raise InputError(f"adata.{name} has no {key!r}; it has {', '.join(map(str, entries)) or 'nothing'}")
    return entries[key]
