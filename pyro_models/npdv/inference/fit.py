"""From the estimator's options and the user's rows to a trained program."""

import hashlib
import os
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import torch
from gpytorch.kernels import Kernel

from pyro_models.clustering import NeighbourAgreement, PartitionPosterior
from pyro_models.data.dataset import Matrix
from pyro_models.errors import InputError
from pyro_models.guides import EncoderGuide
from pyro_models.kernels.relevance import has_own_lengthscales
from pyro_models.likelihoods import GaussianLikelihood
from pyro_models.neighbours.graph import NeighbourGraph
from pyro_models.npdv.inference.checkpoints import Checkpoint, has_first_defaults
from pyro_models.npdv.inference.plan import TrainingPlan
from pyro_models.npdv.inference.sample import can_sample, can_shard
from pyro_models.npdv.inference.schedule import Schedule
from pyro_models.npdv.inputs import duplicates, far_rows, initialisation, large
from pyro_models.npdv.inputs.emptiness import Emptiness
from pyro_models.npdv.inputs.encoding import Encoding, column_moments
from pyro_models.npdv.inputs.far_groups import FarGroups
from pyro_models.npdv.inputs.side import checks as side_checks
from pyro_models.npdv.inputs.side.inputs import Indices, SideInputs
from pyro_models.npdv.part_checks import check_declared_density
from pyro_models.npdv.posterior.fitted import Fitted
from pyro_models.npdv.program import CONTRACTS, Parts, Program
from pyro_models.npdv.saving.migrations import FIRST_LIFT
from pyro_models.runtime.devices import resolve_device
from pyro_models.runtime.distributed import SAME_CHECKPOINT, SAME_JOB, Ranks, joined
from pyro_models.runtime.options import check_whole
from pyro_models.runtime.parts import Start
from pyro_models.runtime.seeding import seeded
from pyro_models.runtime.shards import Shard
from pyro_models.runtime.training.history import History
from pyro_models.runtime.training.loop import train

MIN_ROWS = 3
MAX_CLUSTERS = 1000
MAX_LATENTS = 1024
MAX_TABLE_CELLS = 2**29
"""Rows times components, or times latents."""
MEMORY_OPTIONS = (
    "max_clusters (--max-clusters), latent_dim (--latent-dim), the schedule's batch_size, "
    "or the number of rows (--limit)"
)
Revisions = dict[str, tuple[Any, Any]]
"""The options that a preset sets otherwise than in the first release: their values then, and now."""


@dataclass(frozen=True)
class Settings:
    """NPDV's options, checked."""

    parts: Parts
    n_components: int
    max_clusters: int | None
    latent_dim: int | None
    schedule: Schedule
    standardize: bool | Literal["auto"]
    seed: int
    device: torch.device
    verbose: bool
    revisions: Revisions = field(default_factory=dict)

    @classmethod
    def of(cls, options: Any) -> "Settings":
        check_whole("n_components", options.n_components, 1, 3)
        if (max_clusters := options.max_clusters) is not None:
            check_whole("max_clusters", max_clusters, 1, MAX_CLUSTERS)
        if (latent_dim := options.latent_dim) is not None:
            check_whole("latent_dim", latent_dim, 1, MAX_LATENTS)
        if options.standardize not in (True, False, "auto"):
            raise InputError(f"standardize must be True, False or 'auto', not {options.standardize!r}")
        if not isinstance(options.schedule, Schedule | None):
            raise InputError(f"schedule must be an instance of Schedule, not {options.schedule!r}")
        parts = Parts(**{role: getattr(options, role) for role in CONTRACTS})
        if latent_dim and parts.latent_dim() not in (None, latent_dim):
            raise InputError(
                f"latent_dim is {latent_dim}, but the kernel's ard_num_dims is {parts.latent_dim()}"
            )
        return cls(
            parts,
            int(options.n_components),
            int(max_clusters) if max_clusters else None,
            int(latent_dim) if latent_dim else parts.latent_dim(),
            options.schedule or Schedule(),
            options.standardize,
            seed_from(options.random_state),
            resolve_device(options.device),
            bool(options.verbose),
            getattr(options, "_revisions", {}),
        )

    def truncation(self, points: int, classes: int = 0) -> int:
        """By default there is room for a further component for each of the known `classes`."""
        clustering = self.parts.clustering or PartitionPosterior()
        return self.max_clusters or clustering.default_truncation(points) + classes

    def with_first_defaults(self) -> "Settings":
        """The settings that the same arguments gave in the first release, whose checkpoints hold them."""
        clustering, graph = self.parts.clustering, copy(self.parts.graph or NeighbourGraph())
        if clustering is None or isinstance(clustering, PartitionPosterior):
            clustering = NeighbourAgreement(clustering.resolution if clustering else 1.0)
        graph.lift = graph.lift or FIRST_LIFT
        parts, schedule = replace(self.parts, clustering=clustering, graph=graph), self.schedule
        for name, (then, now) in self.revisions.items():
            if name == "schedule":
                own = {key: value for key, value in vars(schedule).items() if value != getattr(now, key)}
                schedule = replace(then, **own)
            elif getattr(parts, name) is now:
                parts = replace(parts, **{name: then})
        schedule = replace(schedule, antithetic=False, until_converged=schedule.max_warm_up is not None)
        return replace(self, parts=parts, schedule=schedule)


def fit_rows(
    settings: Settings,
    values: Matrix,
    checkpoint: str | os.PathLike[str] | None,
    *,
    resume: bool,
    keep_checkpoint: bool = False,
    side: SideInputs | None = None,
) -> tuple[Fitted, History]:
    """Encode the rows and train on them. Duplicate rows become one point, and so get one result."""
    if first_defaults := resume and checkpoint is not None and has_first_defaults(checkpoint):
        settings = settings.with_first_defaults()
    side, given = side or SideInputs(), values
    settings = replace(settings, parts=side_checks.parts_for(side, settings.parts))
    _check_room(values.shape[0], settings)
    side_checks.check_room(side, values.shape[0], settings.truncation(values.shape[0], side.classes))
    if settings.parts.likelihood and not first_defaults:
        chosen = settings.parts.likelihood.for_columns(values.shape[1])
        settings = replace(settings, parts=replace(settings.parts, likelihood=chosen))
    likelihood = settings.parts.likelihood or GaussianLikelihood()
    likelihood.as_real(values)  # Before copies are dropped, so that an error names the user's own row.
    emptiness = Emptiness.of(values) if likelihood.observes_features else Emptiness.MISSING
    side = side.without_labels_of(emptiness.rows(values)) if side.known_labels else side
    hashes = duplicates.fingerprints(values)
    hashes = side.covariates.mixed_into(hashes) if side.covariates else hashes
    first, point_of = side.distinct(hashes)
    _check_enough(len(np.unique(hashes[first])), len(point_of))
    values = values if len(first) == len(point_of) else values[first]
    if likelihood.observes_features:
        values, far = far_rows.shrink_outliers(values)
        if len(far):
            far_rows.warn_of(np.flatnonzero(np.isin(point_of, far)))
    if far_groups := FarGroups.find(values) if likelihood.observes_features else None:
        values = far_groups.move(values)
        far_groups.warn()

    encoding = Encoding.fit(likelihood.as_real(values), settings.standardize, shrink=not first_defaults)
    if not likelihood.observes_features:  # Constant columns come back as they were given.
        constant = np.setdiff1d(np.arange(values.shape[1]), encoding.columns)
        encoding.offset[constant] = column_moments(values)[0][constant]
    with joined(settings.device) as ranks:
        checksum = hashlib.sha256(hashes.tobytes()).digest()
        ranks.require_same((checksum, settings.schedule, settings.max_clusters, side.checksums()), SAME_JOB)
        shard = _shard(settings, ranks, len(first), side)
        if shard:
            order = large.cache_order(likelihood.as_real(values), encoding)
            checksum += hashlib.sha256(order.tobytes()).digest()
            first, point_of = first[order], np.argsort(order)[point_of]
            values = values if shard.is_whole and (np.diff(order) > 0).all() else values[order[shard.own]]
        observed = initialisation.observed(values, encoding, likelihood)
        del values
        large.release_pages(given)
        plan = _plan(settings, ranks, shard, *observed, side, point_of)
        del observed
        saved = None
        if checkpoint is not None:
            saved = Checkpoint(checkpoint, plan, checksum + encoding.scale.tobytes(), first_defaults)
            saved.settings = side.checksums() | saved.settings
            saved.start(resume)
        ranks.require_same(plan.done, SAME_CHECKPOINT)
        checkpointing = replace(saved.checkpointing(), at_end=keep_checkpoint) if saved else None
        train(plan, "NPDV", ranks, checkpointing, verbose=settings.verbose)
        if saved and not keep_checkpoint:
            saved.remove()
        plan.program.gather()
    rows = hashes[first], point_of, far_groups, side, emptiness
    fitted = Fitted(plan.program.eval(), encoding, *rows, plan.schedule.sample_size)
    return fitted, plan.svi.history


def fit_warnings(fitted: Fitted, n_clusters: int, empty_rows: int) -> list[str]:
    """What the user should be warned of after a fit."""
    model, messages = fitted.program.model, []
    graph, truncation = model.graph, len(model.clustering.cluster_of)
    if graph.usable_perplexity < graph.perplexity:
        messages.append(
            f"with {len(graph.neighbours)} distinct rows, the perplexity was lowered "
            f"from {graph.perplexity:g} to {graph.usable_perplexity:.3g}"
        )
    if fitted.is_truncated(n_clusters):
        messages.append(f"the {n_clusters} clusters reached the cap, max_clusters={truncation}; raise it")
    if empty_rows:
        messages.append(f"{fitted.emptiness.described(empty_rows)}; empty_ flags them")
    if blank := np.isnan(fitted.encoding.offset).sum():
        messages.append(f"{blank} columns have only missing cells, and stay NaN in every result")
    return messages


def seed_from(random_state: int | np.random.RandomState | None) -> int:
    if random_state is None:
        return int(np.random.default_rng().integers(2**32))
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    check_whole("random_state", random_state, 0, 2**32 - 1)
    return int(random_state)


def _shard(settings: Settings, ranks: Ranks, points: int, side: SideInputs) -> Shard | None:
    """This process's points, if the fit is large enough for a sample and its parts allow one."""
    if settings.schedule.sample_for(points) is None:
        return None
    if ranks.size > 1:
        allowed = can_shard(settings.parts) and not (side.groups or side.known_labels or side.covariates)
    else:
        allowed = can_sample(settings.parts)
    if not allowed and settings.schedule.sample_size is not None:
        further = ", and under torchrun all the default parts and no groups, labels or covariates"
        raise InputError(
            "the schedule's sample_size needs GaussianGuide, NeighbourGraph, PartitionPosterior and TSNE or "
            f"UMAP{further * (ranks.size > 1)}"
        )
    return Shard(points, ranks) if allowed else None


def _plan(
    settings: Settings,
    ranks: Ranks,
    shard: Shard | None,
    features: torch.Tensor,
    y: torch.Tensor,
    side: SideInputs,
    point_of: Indices,
) -> TrainingPlan:
    parts, seed, shared = settings.parts, settings.seed, y is features
    features = features.to(settings.device)
    y = features if shared else y.to(settings.device)
    if ranks.size > 1:
        if not isinstance(parts.likelihood, GaussianLikelihood | None):
            raise InputError("under torchrun the likelihood must be Gaussian; run in one process")
        parts = parts if shard else replace(parts, guide=parts.guide or EncoderGuide())
        if shard and ranks.any(not shared)[0]:  # Another rank's rows have gaps.
            y = y.clone() if shared else y
        seed = int(*ranks.sum(torch.tensor(seed * ranks.writes, device=settings.device)))
    with seeded(seed, settings.device):
        given = side.by_point(point_of, settings.device)
        latents = initialisation.first_latents(features, settings.latent_dim, given.get("covariates"), shard)
        sizes = settings.n_components, settings.truncation(shard.total if shard else len(y), side.classes)
        start = Start(features, y, *latents, *sizes, **given, shard=shard)
        program = Program(parts, start)
        check_declared_density(program.model.prior, start.latents)  # Not in Program: saved models must open.
        del start, latents  # The guide has its own copy.
        own = isinstance(parts.kernel, Kernel) and has_own_lengthscales(parts.kernel)
        return TrainingPlan(program, settings.schedule, seed, ranks, own_lengthscales=own)


def _check_room(count: int, settings: Settings) -> None:
    for name, size in (
        ("max_clusters", settings.max_clusters or 0),
        ("latent_dim", settings.latent_dim or 0),
    ):
        if size > (most := MAX_TABLE_CELLS // count):
            raise InputError(f"with {count:,} rows, {name} is limited to {most:,}, not {size:,}")


def _check_enough(distinct: int, total: int) -> None:
    if distinct == 1 < total:
        raise InputError(f"the data is constant: all {total} rows are the same, so there is nothing to map")
    if distinct < MIN_ROWS:
        raise InputError(
            f"NPDV needs at least {MIN_ROWS} distinct rows, and got {distinct} (n_samples={total})"
        )
