"""Adding rows to a fit: a short second training that starts where the first one ended.

The clusters are drawn afresh, given that a random share of each old cluster, its anchors, stays in it. So old
clusters cannot merge or vanish, the other rows may still move, and rows far from all anchors found new ones.
"""

import copy
from dataclasses import astuple, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pyro_models.clustering import MeanField, PartitionPosterior
from pyro_models.clustering.trees import Floats, Indices
from pyro_models.data.dataset import Matrix
from pyro_models.errors import InputError
from pyro_models.npdv.curation.settling import settle
from pyro_models.npdv.inference.fit import Settings
from pyro_models.npdv.inference.plan import TrainingPlan
from pyro_models.npdv.inference.schedule import Schedule
from pyro_models.npdv.inference.stages import NEIGHBOURS
from pyro_models.npdv.inputs import duplicates
from pyro_models.npdv.inputs.side import checks as side_checks
from pyro_models.npdv.inputs.side.categories import Categories
from pyro_models.npdv.inputs.side.covariates import Covariates, for_new_rows
from pyro_models.npdv.inputs.side.inputs import MAX_CLASSES, SideInputs
from pyro_models.npdv.posterior import queries
from pyro_models.npdv.posterior.edits import Edits, sample_of
from pyro_models.npdv.posterior.fitted import Fitted
from pyro_models.npdv.posterior.pool import Pool
from pyro_models.npdv.program import Program
from pyro_models.runtime.parts import ALONE, Start
from pyro_models.runtime.seeding import seeded, step_seed
from pyro_models.runtime.shards import Shard
from pyro_models.runtime.training.loop import train

ANCHORED, FEWEST_ANCHORS = 0.25, 5
PLACING_STEPS = 10
SVI_STEPS, RATE = 10, 0.01
MAP_STEPS = 120
FARTHEST = 100.0
"""In units of the features' spread. A cell beyond it is taken to be there, or it would take over the GP."""
_Points = tuple[Tensor, Tensor, Tensor, Tensor]
"""The features, y and latents of the old and new points, and for each the nearest old one."""


def extended(
    settings: Settings, pool: Pool, names: Any, values: Matrix, groups: Any, covariates: Any
) -> Pool:
    """`pool` with the rows `values` after its own. `names` are those of its clusters."""
    lead = pool.chains[pool.lead]
    if not lead.has_mixture or isinstance(lead.program.model.clustering, MeanField):
        raise InputError("extend needs a mixture prior, and a clustering other than MeanField")
    if len(names) > MAX_CLASSES:
        raise InputError(f"extend keeps up to {MAX_CLASSES} clusters, and the model has {len(names):,}")
    lead.program.model.likelihood.as_real(values)
    coded = for_new_rows(every := lead.side.covariates, covariates, values.shape[0])
    hashes = duplicates.fingerprints(values)
    if every and coded:
        hashes, every = coded.mixed_into(hashes), replace(every, table=np.vstack([every.table, coded.table]))
    points = lead.find(hashes)
    first, among_new = duplicates.distinct(hashes[points < 0])
    rows = np.flatnonzero(points < 0)[first]
    points[points < 0] = len(lead.fingerprints) + among_new
    point_of = np.concatenate([lead.point_of, points])

    anchors = _anchors(pool.named_partitions().probabilities(), lead, np.random.default_rng(settings.seed))
    classes = np.append(anchors, np.full(len(rows), -1))[point_of]
    side = SideInputs(_groups(lead, groups, len(points)), Categories(classes, list(range(len(names)))), every)
    hashes, chains = np.append(lead.fingerprints, hashes[rows]), []
    for number, chain in enumerate(pool.chains):
        own = replace(settings, seed=step_seed(settings.seed, number))
        points_so_far = _with_new_points(chain, values[rows], coded and coded.take(rows))
        program = _trained(own, chain, points_so_far, side, point_of)
        chains.append(replace(chain, program=program, fingerprints=hashes, point_of=point_of, side=side))
    kept = [(sample_of(anchors, cluster), name) for cluster, name in enumerate(names)]
    first_points = pool.edits.first_points or len(lead.fingerprints)
    return replace(Pool.of(chains), edits=Edits(kept=kept, first_points=first_points))


def _anchors(probabilities: Floats, fitted: Fitted, rng: np.random.Generator) -> Indices:
    """Each point's cluster if it is an anchor, or -1. Known points come first; surer ones are likelier."""
    labels, known = probabilities.argmax(1), fitted.side.classes_by_point(fitted.point_of) >= 0
    labels[fitted.point_of[~fitted.counted]] = -1  # An empty row is a member of no cluster.
    anchors, waits = np.where(known, labels, -1), rng.exponential(size=len(labels)) / probabilities.max(1)
    for cluster in range(probabilities.shape[1]):
        members = np.flatnonzero(labels == cluster)
        count = max(FEWEST_ANCHORS, round(ANCHORED * len(members)))
        anchors[members[np.argsort(np.where(known, 0, waits)[members])[:count]]] = cluster
    return anchors


def _groups(fitted: Fitted, given: Any, count: int) -> Categories | None:
    if (old := fitted.side.groups) is None:
        if given is not None:
            raise InputError("the model was fitted without groups, so the new rows can have none")
        return None
    new = Categories.of("groups", [None] * count if given is None else given, count)
    values = [None if code < 0 else own.names[code] for own in (old, new) for code in own.codes]
    return Categories.of("groups", values, len(values))


def _trained(
    settings: Settings, old: Fitted, points: _Points, side: SideInputs, point_of: Indices
) -> Program:
    model, device = old.program.model, old.program.data.rows.device
    features, y, latents, nearest = points
    likelihood = copy.copy(settings.parts.likelihood or type(model.likelihood)())
    likelihood.n_inducing = len(model.likelihood.inducing)
    likelihood = likelihood.for_columns(len(old.encoding.offset)) if model.likelihood.sizes else likelihood
    clustering = settings.parts.clustering
    clustering = clustering if isinstance(clustering, PartitionPosterior) else PartitionPosterior()
    parts = replace(settings.parts, likelihood=likelihood, clustering=clustering)
    parts = side_checks.parts_for(side, parts)
    truncation = replace(settings, parts=parts).truncation(len(y), side.classes)
    spreads, dimensions = model.graph.scales, model.visualization.embedding.shape[1]
    with seeded(settings.seed, device):
        given, shard = side.by_point(point_of, device), Shard(len(y)) if old.sample_size else None
        start = Start(features, y, latents, spreads, dimensions, truncation, **given, shard=shard)
        program = Program(parts, start)
    for role in ("kernel", "likelihood", "guide", "visualization"):
        _inherit(program.parts()[role], old.program.parts()[role], latents, nearest)
    _check_inherited(program, old)
    plan = TrainingPlan(
        program, Schedule(warm_up=SVI_STEPS, rounds=0, learning_rate=RATE), settings.seed, ALONE
    )
    train(_Continuation(plan, len(old.fingerprints)), "NPDV", ALONE, None, verbose=settings.verbose)
    return program.eval()


def _with_new_points(old: Fitted, values: Matrix, covariates: Covariates | None) -> _Points:
    data, found = old.program.data, []
    assert data.y is not None
    for block in (
        pooled.lead for pooled in queries.coded_blocks(Pool([old]), values, covariates, PLACING_STEPS)
    ):
        near, weights = astuple(block.near)
        features, y = block.batch.features.clamp(-FARTHEST, FARTHEST), block.batch.y
        assert y is not None
        y = y.clamp(-FARTHEST, FARTHEST) if old.program.model.likelihood.observes_features else y
        found.append((features, y, block.moments[0], near.gather(1, weights.argmax(1, keepdim=True))[:, 0]))
    before = (data.features, data.y, old.moments[0], data.rows)
    features, y, latents, nearest = (
        torch.cat([own, *(part.to(own) for part in parts)])
        for own, *parts in zip(before, *found, strict=True)
    )
    return features, features if torch.equal(features, y) else y, latents, nearest


@torch.no_grad()
def _inherit(part: nn.Module, trained: nn.Module, latents: Tensor, nearest: Tensor) -> None:
    """Copy what was learnt. In a table of points, other than of the latents, a new one copies its nearest."""
    learnt = trained.state_dict()
    for name, tensor in part.state_dict().items():
        if name not in learnt or torch.equal(tensor, latents):
            continue
        if tensor.shape == learnt[name].shape:
            tensor.copy_(learnt[name])
        elif tensor.shape == (len(nearest), *learnt[name].shape[1:]):
            tensor.copy_(learnt[name][nearest])


def _check_inherited(program: Program, old: Fitted) -> None:
    """A guide that is neither a table of points nor a function of the row cannot be carried over."""
    for ours, theirs in zip(program.moments(), old.moments, strict=True):
        if not torch.allclose(ours[: len(theirs)], theirs, rtol=0.01, atol=1e-3):
            name = type(program.guide.latents).__name__
            raise InputError(f"extend cannot give {name} further points; fit all the rows anew")


class _Continuation:
    """`plan`, but the map is not laid out anew: it goes on from its last step."""

    def __init__(self, plan: TrainingPlan, old_points: int) -> None:
        self.plan, self.old_points, self.total = plan, old_points, plan.total

    @property
    def done(self) -> int:
        return self.plan.done

    def advance(self) -> str:
        plan, model = self.plan, self.plan.program.model
        status = plan.advance()
        if plan.stages[plan.done - 1] == NEIGHBOURS:
            with seeded(plan.seed, plan.program.data.rows.device), torch.enable_grad():
                if model.visualization.keeps_neighbours:
                    settle(model.visualization.embedding, model.graph, self.old_points)
                model.visualization.follow(plan.program.moments().mean, model.graph)
                for step in range(MAP_STEPS):
                    model.visualization.improve(model.visualization.steps + step)
            plan.start_at(plan.done + plan.stages.count("map"))
        return status
