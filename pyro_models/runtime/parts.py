"""What the replaceable parts of NPDV have in common: how they start, what they see, how they are saved."""

import inspect
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import pyro
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from pyro_models.runtime.distributed import Ranks
from pyro_models.runtime.shards import Shard

ALONE = Ranks()


@dataclass(frozen=True)
class Start:
    """All that a part may use to size and initialise itself. Tensors are on the training device.

    Args:
        features: The distinct rows, centred and scaled to a mean variance of 1, (N, D). A missing cell is 0.
        y: What the likelihood observes, with NaN for a missing cell, (N, D'). Usually `features` itself.
        latents: The leading principal components, each of variance 1, (N, Q).
        spreads: Their standard deviations in `features`, (Q,).
        n_components: The map's dimension.
        truncation: The most components that a mixture may have.
        groups: Each point's group, from 0, (N,). It is -1 for a point in no group, or with copies in several.
        memberships: Each pair of a point and a group that holds a copy of it, (2, M).
        known_labels: Each point's class, from 0, or -1 where it is unknown, (N,).
        covariates: The nuisance variables as centred columns, one for each category, (N, C).
        shard: In a large fit with the built-in parts, which of all the points these N are.

    `groups`, `memberships`, `known_labels` and `covariates` are None unless `fit` was given them.
    """

    features: Tensor
    y: Tensor
    latents: Tensor
    spreads: Tensor
    n_components: int
    truncation: int
    _: KW_ONLY
    groups: Tensor | None = None
    memberships: Tensor | None = None
    known_labels: Tensor | None = None
    covariates: Tensor | None = None
    shard: Shard | None = None

    @property
    def total(self) -> int:
        """The number of points in all processes."""
        return self.shard.total if self.shard else len(self.latents)

    def batch(self) -> "Batch":
        """All the rows."""
        rows, ranks = (
            torch.arange(len(self.y), device=self.y.device),
            self.shard.ranks if self.shard else ALONE,
        )
        side = {"groups": self.groups, "covariates": self.covariates}
        return Batch(rows, self.total, self.features, self.y, ranks=ranks, **side)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Batch:
    """The argument of NPDV's model and guide: B of the N rows.

    Args:
        rows: Their indices, (B,).
        total: N.
        features: As in `Start`, (B, D).
        y: As in `Start`, (B, D'). With None, the model samples it.
        sparse: Whether `select` gives sparse gradients.
        ranks: The processes that hold the other shares of this minibatch.
        groups: As in `Start`, (B,). With None, no row has a group.
        covariates: As in `Start`, (B, C). With None, every row has their means.
    """

    rows: Tensor
    total: int
    features: Tensor
    y: Tensor | None
    _: KW_ONLY
    sparse: bool = False
    ranks: Ranks = ALONE
    groups: Tensor | None = None
    covariates: Tensor | None = None

    def plate(self) -> pyro.plate:
        """The plate over these rows, which scales its sites by N / B."""
        return pyro.plate("points", self.total, subsample=self.rows, dim=-1, device=str(self.rows.device))

    def take(self, places: Tensor | slice) -> "Batch":
        """The rows at these places in the batch, given as indices, a mask or a slice."""
        features = _take(self.features, places)
        y = features if self.y is self.features else None if self.y is None else _take(self.y, places)
        groups = None if self.groups is None else self.groups[places]
        covariates = None if self.covariates is None else self.covariates[places]
        rows = self.rows[places]
        return replace(self, rows=rows, features=features, y=y, groups=groups, covariates=covariates)

    def select(self, table: Tensor) -> Tensor:
        """The batch's rows, (B, ...), of a parameter with one row for each point, (N, ...)."""
        if self.sparse and table.ndim == 2 and table.is_leaf:
            return embedding(self.rows, table, sparse=True)
        return table.index_select(0, self.rows)


class Part(nn.Module):
    """The constructor keeps its arguments as attributes of the same names; `setup` makes the tensors.

    NPDV sets up a copy, so one part can serve many fits.
    """

    def setup(self, start: Start) -> None:
        """Create parameters, which Adam trains, and buffers. Both are saved with the model."""

    def settings(self) -> dict[str, Any]:
        """The arguments that rebuild this part."""
        named = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
        parameters = inspect.signature(type(self)).parameters.values()
        return {p.name: getattr(self, p.name) for p in parameters if p.kind in named}

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.settings().items())


def _take(values: Tensor, places: Tensor | slice) -> Tensor:
    """`index_select` copies whole rows, several times as fast as indexing does."""
    numbered = isinstance(places, Tensor) and places.dtype == torch.long and places.ndim == 1
    return values.index_select(0, places) if numbered else values[places]  # type: ignore[arg-type]
