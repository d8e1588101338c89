"""A fit's convergence warnings, notes and settings."""

from dataclasses import asdict

import numpy as np

from pyro_models.data.dataset import Dataset
from pyro_models.npdv import NPDV
from pyro_models.npdv.inference.schedule import Schedule, resolve
from pyro_models.npdv.saving.folder import describe_parts
from pyro_models.reports.npdv.tables import empty_rows
from pyro_models.reports.pages import shown

CONVERGENCE_TOLERANCE = 0.025
"""The `late_change` above which a fit has not converged. An ELBO that climbs at a steady pace has 0.1."""
FEWEST_STEPS = 20
LONGER = "Raise --warm-up or --rounds; in Python, give it a longer Schedule."


def late_change(elbo: list[float]) -> float | None:
    """The trend over the last tenth of the steps, as a share of the ELBO's range. None if they are few."""
    if len(elbo) < FEWEST_STEPS:
        return None
    last = elbo[-max(5, len(elbo) // 10) :]
    slope = np.polyfit(np.arange(len(last)), last, 1)[0]
    return float(abs(slope) * len(elbo) / 10 / np.ptp(elbo)) if np.ptp(elbo) else 0.0


def fit_warnings(model: NPDV) -> list[str]:
    messages, graph, elbo = [], model.model_.graph, model.history_.get("elbo", [])
    if (change := late_change(elbo)) is None:
        messages.append(f"The fit has not converged: it took only {len(elbo)} steps. {LONGER}")
    elif change > CONVERGENCE_TOLERANCE:
        messages.append(
            f"The fit has not converged: the last tenth of its steps still moved the ELBO by {change:.1%} "
            f"of its range. {LONGER}"
        )
    if model.fitted_.is_truncated(model.n_clusters_):
        messages.append(
            f"The truncation is full: {model.n_clusters_} clusters of at most {_truncation(model)}. "
            "The data may hold more, so raise --max-clusters."
        )
    if graph.usable_perplexity < graph.perplexity:
        messages.append(
            f"With only {len(graph.neighbours)} distinct rows, the perplexity was lowered to "
            f"{graph.usable_perplexity:.3g}."
        )
    return messages


def fit_notes(data: Dataset, model: NPDV) -> list[str]:
    """What was read, and what a reader of the clusters' sizes should know."""
    notes = list(data.notes)
    if empty := int(empty_rows(data).sum()):
        notes.append(f"Rows with no usable word or cell: {empty:,}. Their cluster means nothing.")
    if copies := len(data) - len(model.model_.graph.neighbours):
        notes.append(f"Rows with the same features as an earlier one: {copies:,}. Weights leave them out.")
    if not model.fitted_.has_mixture:
        notes.append("The prior is not a mixture, so every point is in one cluster.")
    return notes


def fit_settings(model: NPDV) -> dict[str, str]:
    schedule, points = model.schedule or Schedule(), len(model.model_.graph.neighbours)
    near = model.model_.visualization.keeps_neighbours
    settings = {
        "seed": model.random_state,
        "device": model.model_.graph.neighbours.device,
        "max_clusters": _truncation(model),
        "latent_dim": len(model.relevance_),
        **describe_parts(model.fitted_.program),
        "schedule": asdict(resolve(schedule, points, keeps_neighbours=near)),
    }
    return {name: shown(value) for name, value in settings.items()}


def _truncation(model: NPDV) -> int:
    return len(model.model_.clustering.cluster_of)
