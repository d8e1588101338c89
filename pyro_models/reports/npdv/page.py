"""NPDV's report.html."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from pyro_models.data.dataset import Dataset
from pyro_models.errors import InputError
from pyro_models.npdv import NPDV
from pyro_models.reports import spreadsheets
from pyro_models.reports.npdv.answers import counted_clusters
from pyro_models.reports.npdv.columns import columns
from pyro_models.reports.npdv.diagnostics import dimensions_in_use, fit_notes, fit_settings
from pyro_models.reports.npdv.findings import findings
from pyro_models.reports.npdv.maps import RAMP, palette
from pyro_models.reports.npdv.scores import fit_scores
from pyro_models.reports.pages import shown, write_page

COLOURS = 128
SCORES = {
    "trustworthiness": "Trustworthiness of the map",
    "triplet_accuracy": "Triplet accuracy of the map",
    "knn_accuracy": "10-NN accuracy in the map",
    "ari": "Adjusted Rand index",
    "ami": "Adjusted mutual information",
    "elbo": "ELBO",
    "training_seconds": "Seconds of training",
}


def write_report(
    path: str | Path, data: Dataset, model: NPDV, scores: Mapping[str, Any] | None = None
) -> None:
    """Write the interactive page of a fit, as one HTML file that works offline.

    So that it opens fast, the page leaves out a resolution with over 2^26 rows times clusters, and has fewer
    than 30 draws beyond 66,000 rows. It pools a column's rarest values beyond 1,000, and draws no shares for
    one with over 60. The similarity shows 80 clusters, the shares 60, and the cross table 40 labels.

    Args:
        path: The file to write.
        data: The N rows that `model` was fitted to, in the same order.
        model: A fitted NPDV.
        scores: Scores by name, as in metrics.json. By default they are computed.
    """
    check_is_fitted(model)
    if not isinstance(data, Dataset):
        raise InputError('data must be a Dataset; for an array or a DataFrame, pass Dataset("a name", rows)')
    if len(data) != len(model.labels_):
        raise InputError(
            f"the data has {len(data):,} rows, but the model was fitted to {len(model.labels_):,}"
        )
    scores = fit_scores(data, model) if scores is None else scores
    write_fit_page(Path(path), data, model, scores, findings(data, model))


def write_fit_page(
    path: Path, data: Dataset, model: NPDV, scores: Mapping[str, Any], found: Mapping[str, Any]
) -> None:
    """`write_report` for a caller that already has the scores and the `findings`."""
    counts = model.n_clusters_posterior()
    for_charts = {
        "columns": columns(data, model),
        "palette": palette(COLOURS),
        "ramp": RAMP,
        "csv": {"formula": spreadsheets.FORMULA, "number": spreadsheets.NUMBER},
        "relevance": model.relevance_,
        "active": model.fitted_.relevance()[1].astype(np.uint8),
        "counts": {"values": counts.index.tolist(), "probabilities": counts.tolist()},
        "history": model.history_,
    }
    write_page(
        path,
        "NPDV",
        {**found, **for_charts},
        title=data.name,
        facts=[
            f"{len(data):,} points",
            counted_clusters(model.n_clusters_),
            dimensions_in_use(model),
        ],
        warnings=found["warnings"],
        notes=fit_notes(data, model) + _chain_notes(model),
        convergence=model.convergence_,
        scores={title: shown(scores[key]) for key, title in SCORES.items() if scores.get(key) is not None},
        settings=fit_settings(model),
    )


def _chain_notes(model: NPDV) -> list[str]:
    """Chains that disagree are among the warnings."""
    if (chains := model.chain_agreement_) is None:
        return []
    pooled = (
        f"The clusters are pooled from {len(chains.n_clusters)} chains. "
        "The map, the latents and the objective are the most central one's."
    )
    return [pooled, f"{chains}."] if chains.agree else [pooled]
