"""The sample on which a large fit learns its kernel and likelihood, and what the other rows take from it."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from pyro_models.clustering import PartitionPosterior
from pyro_models.guides import GaussianGuide
from pyro_models.likelihoods import GaussianLikelihood
from pyro_models.neighbours.graph import NeighbourGraph
from pyro_models.npdv.program import Parts, Program
from pyro_models.priors import MixturePrior
from pyro_models.runtime.parts import Batch, Start
from pyro_models.runtime.shards import row_blocks
from pyro_models.visualization import TSNE, UMAP

RIDGE = 1e-3
BLOCK = 2**14


def can_sample(parts: Parts) -> bool:
    """Whether the parts with a table of rows are the built-in ones, which need no joint step on all rows."""
    kinds = {
        "guide": (GaussianGuide,),
        "graph": (NeighbourGraph,),
        "visualization": (TSNE, UMAP),
        "clustering": (PartitionPosterior,),
    }
    return all(type(getattr(parts, role)) in (type(None), *own) for role, own in kinds.items())


def can_shard(parts: Parts) -> bool:
    """Whether, beyond that, every part sums its statistics over the ranks."""
    family = parts.prior.given_components if isinstance(parts.prior, MixturePrior) else None
    gaussian = parts.likelihood is None or type(parts.likelihood) is GaussianLikelihood
    return can_sample(parts) and gaussian and family is None and not isinstance(parts.visualization, UMAP)


class Sample:
    """`program` is the `whole` one on `size` random rows, which stand for all. All ranks have the same."""

    def __init__(self, whole: Program, size: int) -> None:
        data, shard, table = whole.data, whole.model.graph.shard, whole.guide.latents
        assert isinstance(table, GaussianGuide)
        numbers = torch.randperm(data.total, device=data.rows.device)[:size]
        shard.ranks.broadcast(numbers)

        def taken(rows: Tensor | None) -> Tensor | None:
            return None if rows is None else shard.take(rows.detach(), numbers)

        features = shard.take(data.features, numbers)
        y = features if data.y is data.features else taken(data.y)
        side = {"groups": taken(data.groups), "covariates": taken(data.covariates)}
        places = torch.arange(size, device=numbers.device)
        self.start = shard.take(table.loc.detach(), numbers)
        self.whole, self.table = whole, table
        self.latents = GaussianGuide()
        self.latents.setup(Start(features, features, self.start, self.start[0], 1, 1))
        self.program = whole.on(Batch(places, data.total, features, y, **side), self.latents)  # type: ignore[arg-type]

    @torch.no_grad()
    def start_all_rows(self) -> None:
        """Fit q(U) to the sample, and move every row's q(x) as a regression says the sample's have moved."""
        model, table = self.whole.model, self.table
        model.likelihood.fit_inducing(model.kernel, self.latents.loc, self.program.data)
        design = pad(self.start, (0, 1), value=1).double()
        gram = design.T @ design / len(design)
        gram.diagonal().add_(RIDGE)
        slopes = torch.linalg.solve(gram, design.T @ self.latents.loc.double() / len(design)).to(table.loc)
        for rows in row_blocks(len(table.loc), BLOCK):
            table.loc[rows] = pad(table.loc[rows], (0, 1), value=1) @ slopes
        table.raw_scale[:] = self.latents.raw_scale.mean(0)
