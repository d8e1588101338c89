"""Matching the columns of a DataFrame, or the genes of an AnnData object, to a fit's by name."""

from collections import Counter
from typing import Any

import pandas as pd

from pyro_models.data.readers.request import listed
from pyro_models.errors import InputError


def is_anndata(Y: Any) -> bool:
    return hasattr(Y, "var_names") and hasattr(Y, "X")


def by_name(Y: Any, fitted: Any, layer: str | None = None) -> Any:
    """Y's columns in the order of the names `fitted`, which may be None. Names are compared as strings.

    Of an AnnData object the result is `layer`, or else X.
    """
    if fitted is None and is_anndata(Y):
        raise InputError(
            "an AnnData object goes to fit_anndata, and then to a model that it fitted to genes; "
            "otherwise pass the matrix itself"
        )
    if fitted is None or not (is_anndata(Y) or isinstance(Y, pd.DataFrame)):
        return Y
    names = list(map(str, Y.var_names if is_anndata(Y) else Y.columns))
    if names != list(fitted):
        counts, places = Counter(names), {name: place for place, name in enumerate(names)}
        if lacking := [name for name in fitted if name not in places]:
            raise InputError(f"the data lacks columns that the fit had: {listed(lacking)}")
        if repeated := [name for name, count in Counter(fitted).items() if max(count, counts[name]) > 1]:
            raise InputError(f"columns are matched by name, but several are called {listed(repeated)}")
        order = [places[name] for name in fitted]
        Y = Y.to_memory()[:, order] if is_anndata(Y) else Y.iloc[:, order]
    if not is_anndata(Y):
        return Y
    if (values := Y.to_memory().X if layer is None else Y.layers.get(layer)) is None:
        raise InputError(f"the AnnData object has no {'X' if layer is None else f'layer {layer!r}'}")
    return values
