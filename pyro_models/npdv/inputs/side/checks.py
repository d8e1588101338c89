"""Refusing, before any training, groups, known labels and covariates that the parts would ignore."""

from dataclasses import replace

from pyro_models.clustering import MeanField, PartitionPosterior
from pyro_models.errors import InputError
from pyro_models.likelihoods import GaussianLikelihood, NonGaussianLikelihood
from pyro_models.npdv.inputs.side.inputs import SideInputs
from pyro_models.npdv.program import Parts
from pyro_models.priors import GroupedPrior, HierarchicalDirichletProcess, MixturePrior

MAX_CELLS = 2**27
"""Groups times components, or rows times classes."""


def parts_for(side: SideInputs, parts: Parts) -> Parts:
    """With groups, the default prior is the hierarchical Dirichlet process."""
    prior, clustering = parts.prior, parts.clustering or PartitionPosterior()
    prior_name, clustering_name = type(prior).__name__, type(clustering).__name__
    if side.groups and not isinstance(prior, GroupedPrior | None):
        raise InputError(
            f"the prior {prior_name} does not read groups; use HierarchicalDirichletProcess (--prior hdp), "
            "or derive yours from GroupedPrior"
        )
    if side.groups and not isinstance(clustering, PartitionPosterior | MeanField):
        raise InputError(f"{clustering_name} does not read groups; use PartitionPosterior or MeanField")
    if side.known_labels and not isinstance(prior, MixturePrior | None):
        raise InputError(f"known_labels need a prior that clusters, and {prior_name} has one cluster")
    if side.covariates and not isinstance(
        parts.likelihood, GaussianLikelihood | NonGaussianLikelihood | None
    ):
        raise InputError(
            f"{type(parts.likelihood).__name__} does not read covariates; "
            "derive it from GaussianLikelihood or NonGaussianLikelihood"
        )
    if not isinstance(clustering, PartitionPosterior):
        advice = f"{clustering_name} has none; use PartitionPosterior, the default without a preset"
        if side.known_labels:
            raise InputError(f"known_labels are observed through the posterior over partitions, and {advice}")
        if isinstance(prior, MixturePrior) and prior.needs_partition:
            raise InputError(f"{prior_name} needs the posterior over partitions, and {advice}")
    return replace(parts, prior=HierarchicalDirichletProcess()) if side.groups and prior is None else parts


def check_room(side: SideInputs, rows: int, truncation: int) -> None:
    if side.classes > truncation:
        raise InputError(f"known_labels has {side.classes} classes, but max_clusters is {truncation}")
    if side.classes > (most := MAX_CELLS // rows):
        raise InputError(f"with {rows:,} rows, known_labels may have {most} classes, not {side.classes}")
    if side.groups and len(side.groups.names) > (most := MAX_CELLS // truncation):
        raise InputError(
            f"with {truncation:,} components there may be {most:,} groups, not {len(side.groups.names):,}; "
            "lower max_clusters"
        )
