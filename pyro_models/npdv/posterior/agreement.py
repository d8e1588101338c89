"""Whether chains agree, judged by quantities that do not depend on how the clusters are numbered."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pyro.ops.stats import gelman_rubin
from scipy.special import entr

from pyro_models.clustering.trees import Floats
from pyro_models.npdv.posterior.fitted import Fitted

DRAWS = 1024
POINTS = 1000
"""The distances are over the pairs of a sample of this many points."""
MOST_R_HAT = 1.1
"""The limit of Gelman and Rubin's test. Stricter ones are for split chains of thousands of draws."""
MOST_EXCESS = 0.05


@dataclass(frozen=True)
class ChainAgreement:
    """How far the chains of a fit agree about the clusters. `str` gives it in words.

    The distance between two partitions is the share of the pairs of rows joined by one that the other parts.

    It compares posteriors: where those are wide, chains can agree and still report different counts.

    Args:
        within: The distance between two draws of one chain.
        between: That between draws of two chains. It equals `within` if their posteriors are the same.
        r_hat: Gelman and Rubin's (1992) statistic for each quantity of `NPDV.to_arviz`. It is 1 for one that
            is always the same, and infinite for one that differs only between chains.
        n_clusters: The number of clusters that each chain alone reports.
        central_chain: The chain that gives the map and the latents, counted from 0.
    """

    within: float
    between: float
    r_hat: dict[str, float]
    n_clusters: tuple[int, ...]
    central_chain: int

    @classmethod
    def of(cls, chains: Sequence[Fitted], lead: int) -> "ChainAgreement":
        joined, by_both = _joined_pairs(chains)
        distances = (1 - 2 * by_both / (joined[:, None] + joined)).clip(min=0)
        same = np.eye(len(chains), dtype=bool)
        drawn = label_free_draws(chains, DRAWS, np.random.default_rng(0))
        return cls(
            float(distances[same].mean()),
            float(distances[~same].mean()),
            {name: r_hat(values) for name, values in drawn.items()},
            tuple(chain.named_partitions().membership.shape[1] for chain in chains),
            lead,
        )

    @property
    def agree(self) -> bool:
        """Whether every R-hat is at most 1.1, and `between` exceeds `within` by at most 0.05."""
        return max(self.r_hat.values()) <= MOST_R_HAT and self.between - self.within <= MOST_EXCESS

    def __str__(self) -> str:
        worst = max(self.r_hat, key=self.r_hat.__getitem__)
        return (
            f"{len(self.n_clusters)} chains {'agree' if self.agree else 'disagree'}: the highest R-hat is "
            f"{self.r_hat[worst]:.2f} ({worst}), and draws of the partition differ by {self.between:.0%} "
            f"between chains and {self.within:.0%} within one. Alone they report "
            f"{', '.join(map(str, self.n_clusters))} clusters"
        )

    @property
    def warning(self) -> str:
        """What to tell the user if they do not."""
        return f"{self}. The pooled posterior holds this doubt, but more chains may change it."


def label_free_draws(
    chains: Sequence[Fitted], n_draws: int, rng: np.random.Generator
) -> dict[str, NDArray[Any]]:
    """Each quantity as (chains, n_draws). Those of one draw belong to the same partition."""
    found = []
    for chain in chains:
        partitions = chain.partitions()
        chosen = partitions.choose(n_draws, rng)
        weights = partitions.sample_weights(chain.program.model.prior, n_draws, rng, chosen)
        weights /= weights.sum(1, keepdims=True)
        quantities = {
            "n_clusters": partitions.sample_counts(n_draws, rng, chosen),
            "effective_clusters": np.exp(entr(weights).sum(1)),
            "largest_weight": weights.max(1),
            "pair_probability": np.square(weights).sum(1),
        }
        found.append(quantities)
    return {name: np.stack([quantities[name] for quantities in found]) for name in found[0]}


def r_hat(draws: NDArray[Any]) -> float:
    """Of (chains, draws). They are in no order, so halving the chains would add nothing."""
    if not draws.var(1).any():
        return math.inf if draws.mean(1).var() else 1.0
    return float(gelman_rubin(torch.as_tensor(draws, dtype=torch.float64, device="cpu")))


def central_chain(chains: Sequence[Fitted]) -> int:
    """The chain whose probabilities for pairs are nearest to the mean of all. Of equals, the finest."""
    joined, by_both = _joined_pairs(chains)
    from_mean = by_both.diagonal() - 2 * by_both.mean(1)
    return int(np.where(from_mean <= from_mean.min() + 1e-12, joined, np.inf).argmin())


def _joined_pairs(chains: Sequence[Fitted]) -> tuple[Floats, Floats]:
    """The share of pairs that a draw of each chain joins, and that independent draws of each two both do."""
    points = np.random.default_rng(0).permutation(len(chains[0].fingerprints))[:POINTS]
    pairs = np.triu_indices(len(points), 1)
    together = np.stack([chain.partitions().pairs_together(points)[pairs] for chain in chains])
    # A pair that all join keeps the distances defined when every point is alone.
    together = np.pad(together, ((0, 0), (0, 1)), constant_values=1)
    return together.mean(1), together @ together.T / together.shape[1]
