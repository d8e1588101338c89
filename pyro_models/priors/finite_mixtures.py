"""The mixture of finite mixtures, whose number of clusters is finite and random."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln, logsumexp
from torch import Tensor

from pyro_models.errors import InputError
from pyro_models.priors.family import Components
from pyro_models.priors.mixture import MixturePrior
from pyro_models.priors.partition import GibbsPartition
from pyro_models.runtime.options import check_positive

MOST_EXPECTED = 1000


class MixtureOfFiniteMixtures(MixturePrior):
    """A mixture with a prior on its number of clusters (Miller and Harrison 2018).

    T ~ Geometric on 1, 2, ..., and the T clusters' weights are Dirichlet(gamma, ..., gamma). Unlike the
    Dirichlet process, it expects no more clusters among more rows, and few tiny ones.

    It is the prior of the site "partition", with T and the weights integrated out, so it needs
    `PartitionPosterior`. The components that make up the clusters have the sticks of a finite mixture with
    T at its conditional mean, Beta(gamma, gamma E[T - k | T >= k]).

    Args:
        expected_clusters: The prior mean of T, above 1 and at most 1,000.
        concentration: gamma. Larger values make the clusters more equal in size.
        components: The components' family, such as `NormalWishart()`. None is diagonal Gaussians.
    """

    needs_partition = True

    def __init__(
        self,
        expected_clusters: float = 10.0,
        concentration: float = 1.0,
        *,
        components: Components | None = None,
    ) -> None:
        super().__init__(components)
        check_positive("expected_clusters", expected_clusters)
        check_positive("concentration", concentration)
        if not 1 < expected_clusters <= MOST_EXPECTED:
            raise InputError(
                f"expected_clusters must be above 1 and at most {MOST_EXPECTED:,}, not {expected_clusters!r}"
            )
        self.expected_clusters, self.concentration = expected_clusters, concentration

    def stick_prior(self, k: Tensor) -> tuple[Tensor | float, Tensor | float]:
        return self.concentration, self.concentration * (self.expected_clusters - 1)

    def partition(self, size: int) -> GibbsPartition:
        log_v = _log_v(size, float(self.expected_clusters), float(self.concentration))
        return GibbsPartition(self.counts.new_tensor(log_v), float(self.concentration))


@lru_cache(maxsize=4)
def _log_v(n: int, mean: float, gamma: float) -> NDArray[np.float64]:
    """V_n(t) = sum_T p(T) T! / (T - t)! Gamma(gamma T) / Gamma(gamma T + n), for t = 1, ..., n.

    The terms peak latest for t = n, and then fall as p(T) does.
    """
    peak = n * min(mean, 1 + math.sqrt(mean * (1 + 1 / gamma) / 2))
    totals = np.arange(1.0, 2 * peak + 50 * mean)
    terms = (totals - 1) * math.log1p(-1 / mean) - math.log(mean)
    terms += gammaln(gamma * totals) - gammaln(gamma * totals + n)
    found, logs = np.empty(n), np.log(totals)
    for t in range(n):
        terms[t:] += logs[: len(logs) - t]
        found[t] = logsumexp(terms[t:])
    return found
