"""A fit's convergence warnings, notes and settings."""

from pyro_models.data.dataset import Dataset
from pyro_models.npdv import NPDV
from pyro_models.npdv.inference.schedule import Schedule, resolve
from pyro_models.npdv.inputs.initialisation import LATENT_DIM
from pyro_models.npdv.program import Parts
from pyro_models.npdv.saving.folder import describe_parts
from pyro_models.reports.npdv.tables import empty_rows
from pyro_models.reports.pages import shown


def dimensions_in_use(model: NPDV) -> str:
    """How many latents ARD kept. If it kept all, and the data has more directions, that is only the cap."""
    latents, program = len(model.relevance_), model.fitted_.program
    kept = f"{model.n_active_dims_} of {latents} latent dimensions in use"
    rows, columns = program.data.features.shape
    # With no `latent_dim`, fewer latents than the default means that the data has no higher rank.
    given = model.latent_dim or Parts(kernel=model.kernel).latent_dim()
    is_cap = latents < min(rows - 1, columns) and (given or latents >= LATENT_DIM)
    if is_cap and model.n_active_dims_ == latents:
        return f"{kept}, which is the cap (--latent-dim) and not an estimate"
    return kept


def fit_warnings(model: NPDV) -> list[str]:
    messages, graph = [], model.model_.graph
    if unconverged := model.convergence_.warning():
        messages.append(unconverged)
    if model.pool_.edits.kept:
        messages.append(
            "Rows were added after the fit. The probabilities, the intervals and the number of clusters are "
            "conditional on the earlier clusters, and so too sure of those. Refit for their uncertainty."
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
        notes.append(f"Rows with no usable word or cell: {empty:,}. They count in no cluster.")
    if copies := len(data) - len(model.model_.graph.neighbours):
        notes.append(f"Rows with the same features as an earlier one: {copies:,}. Weights leave them out.")
    if not model.fitted_.has_mixture:
        notes.append("The prior is not a mixture, so every point is in one cluster.")
    return notes


def fit_settings(model: NPDV) -> dict[str, str]:
    points, near = len(model.model_.graph.neighbours), model.model_.visualization.keeps_neighbours
    schedule = resolve(
        model.schedule or Schedule(), points, keeps_neighbours=near, sample_size=model.fitted_.sample_size
    ).settings()
    if model.convergence_.capped:
        schedule["warm_up"] = f"{model.convergence_.steps} steps taken"
    settings = {
        "seed": model.random_state,
        "device": model.model_.graph.neighbours.device,
        "max_clusters": _truncation(model),
        "latent_dim": len(model.relevance_),
        **describe_parts(model.fitted_.program),
        "schedule": schedule,
    }
    return {name: shown(value) for name, value in settings.items()}


def _truncation(model: NPDV) -> int:
    return len(model.model_.clustering.cluster_of)
