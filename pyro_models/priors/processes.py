"""Priors over a mixture's weights, each written as its sticks."""

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from pyro_models.errors import InputError
from pyro_models.priors.components import Statistics
from pyro_models.priors.family import Components
from pyro_models.priors.mixture import MixturePrior
from pyro_models.runtime.options import check_not_negative, check_positive
from pyro_models.runtime.parts import Start

BISECTIONS = 30


class DirichletProcess(MixturePrior):
    """The Dirichlet process mixture, with sticks psi_k ~ Beta(1, concentration).

    Args:
        concentration: Positive. Larger values spread the weight over more components.
        components: The components' family, such as `NormalWishart()`. None is diagonal Gaussians.
    """

    def __init__(self, concentration: float = 1.0, *, components: Components | None = None) -> None:
        super().__init__(components)
        check_positive("concentration", concentration)
        self.concentration = concentration

    def stick_prior(self, k: Tensor) -> tuple[Tensor | float, Tensor | float]:
        return 1.0, self.concentration


class InferredDirichletProcess(MixturePrior):
    """A Dirichlet process mixture that infers its concentration alpha.

    alpha ~ Gamma(shape, rate) and psi_k ~ Beta(1, alpha). `concentration` is alpha's posterior mean, under
    q(alpha) = Gamma(shape + K - 1, rate - sum_k E log(1 - psi_k)), as in Blei and Jordan (2006).

    It is inferred from the components' weights. Under `PartitionPosterior` the components can far outnumber
    the clusters, and that mean then serves the partition as a plug-in value: it is no posterior about the
    clusters. Under `MeanField` the two are the same.

    Args:
        shape: The shape of alpha's Gamma prior.
        rate: Its rate.
        components: The components' family, such as `NormalWishart()`. None is diagonal Gaussians.
    """

    concentration: Tensor

    def __init__(
        self, shape: float = 1.0, rate: float = 1.0, *, components: Components | None = None
    ) -> None:
        super().__init__(components)
        check_positive("shape", shape)
        check_positive("rate", rate)
        self.shape, self.rate = shape, rate

    def setup(self, start: Start) -> None:
        super().setup(start)
        self.register_buffer("concentration", self.counts.new_tensor(self.shape / self.rate))

    def stick_prior(self, k: Tensor) -> tuple[Tensor | float, Tensor | float]:
        return 1.0, self.concentration

    def drawn_stick_prior(self) -> tuple[Tensor, Tensor]:
        alpha = pyro.sample("concentration", self._gamma(self.shape, self.rate))
        ones = torch.ones_like(self.counts[1:])
        return ones, alpha * ones

    def guide(self) -> None:
        shape = self._posterior_shape
        pyro.sample("concentration", self._gamma(shape, shape / self.concentration))
        super().guide()

    def update(self, statistics: Statistics) -> None:
        """Also finds the joint optimum of q(alpha) and q(sticks), by bisection on log E[alpha].

        Updating the two in turn would take hundreds of rounds: an empty stick's posterior is its
        prior, which holds alpha near its previous value.
        """
        super().update(statistics)
        self.concentration = self.counts.new_tensor(self.shape / self.rate)
        for halving in range(BISECTIONS):
            a, b = self.sticks(self.counts)
            rate = self.rate + ((a + b).digamma() - b.digamma()).sum()
            direction = (self._posterior_shape / rate - self.concentration).sign()
            self.concentration = self.concentration * (8 / 2**halving * direction).exp()

    def _gamma(self, shape: float, rate: Tensor | float) -> dist.Gamma:
        """Its parameters are made on the device, since a CUDA graph cannot copy numbers from the host."""
        zero = torch.zeros_like(self.concentration)
        return dist.Gamma(zero + shape, zero + rate)

    @property
    def _posterior_shape(self) -> float:
        return self.shape + len(self.counts) - 1


class PitmanYor(MixturePrior):
    """The Pitman-Yor mixture, whose components' sizes follow a power law.

    psi_k ~ Beta(1 - discount, concentration + k discount).

    Args:
        concentration: Positive. Larger values spread the weight over more components.
        discount: In [0, 1). At 0 this is the Dirichlet process; larger values give a heavier tail.
        components: The components' family, such as `NormalWishart()`. None is diagonal Gaussians.
    """

    def __init__(
        self, concentration: float = 1.0, discount: float = 0.25, *, components: Components | None = None
    ) -> None:
        super().__init__(components)
        check_positive("concentration", concentration)
        check_not_negative("discount", discount)
        if discount >= 1:
            raise InputError(f"discount must be below 1, not {discount!r}")
        self.concentration, self.discount = concentration, discount

    def stick_prior(self, k: Tensor) -> tuple[Tensor | float, Tensor | float]:
        return 1 - self.discount, self.concentration + k * self.discount


class FiniteMixture(MixturePrior):
    """A mixture of K = `max_clusters` components with symmetric Dirichlet weights.

    pi ~ Dirichlet(c, ..., c), or psi_k ~ Beta(c, (K - k) c).

    Args:
        concentration: c. Below 1 it favours leaving components empty.
        components: The components' family, such as `NormalWishart()`. None is diagonal Gaussians.
    """

    def __init__(self, concentration: float = 1.0, *, components: Components | None = None) -> None:
        super().__init__(components)
        check_positive("concentration", concentration)
        self.concentration = concentration

    def stick_prior(self, k: Tensor) -> tuple[Tensor | float, Tensor | float]:
        return self.concentration, (len(self.counts) - k) * self.concentration

    def size_biased_sticks(self) -> tuple[Tensor, Tensor]:
        a, b = self.sticks()
        return a + 1, b
