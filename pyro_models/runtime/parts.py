"""What the replaceable parts of NPDV have in common: how they start, what they see, how they are saved."""

import inspect
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import pyro
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from pyro_models.runtime.distributed import Ranks

ALONE = Ranks()


@dataclass(frozen=True)
class Start:
    """All that a part may use to size and initialise itself. Tensors are on the training device."""

    features: Tensor
    """(N, D): the distinct rows, centred and scaled to a mean variance of 1. A missing cell is 0."""
    y: Tensor
    """(N, D'): what the likelihood observes, with NaN for a missing cell. Usually `features` itself."""
    latents: Tensor
    """(N, Q): the leading principal components, each of variance 1."""
    spreads: Tensor
    """(Q,): their standard deviations in `features`."""
    n_components: int
    """The map's dimension."""
    truncation: int
    """The most components that a mixture may have."""

    def batch(self) -> "Batch":
        """All the rows."""
        return Batch(torch.arange(len(self.y), device=self.y.device), len(self.y), self.features, self.y)


@dataclass(frozen=True)
class Batch:
    """The argument of NPDV's model and guide: B of the N rows."""

    rows: Tensor
    """(B,): their numbers."""
    total: int
    features: Tensor
    """(B, D): as in `Start`."""
    y: Tensor | None
    """(B, D'): as in `Start`. With None, the model samples it."""
    _: KW_ONLY
    sparse: bool = False
    """Whether `select` gives sparse gradients."""
    ranks: Ranks = ALONE
    """The processes that hold the other shares of this minibatch."""

    def plate(self) -> pyro.plate:
        return pyro.plate("points", self.total, subsample=self.rows, dim=-1, device=str(self.rows.device))

    def take(self, places: Tensor | slice) -> "Batch":
        features = _take(self.features, places)
        y = features if self.y is self.features else None if self.y is None else _take(self.y, places)
        return replace(self, rows=self.rows[places], features=features, y=y)

    def select(self, table: Tensor) -> Tensor:
        """The batch's rows of a parameter that has one for each of the N."""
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
