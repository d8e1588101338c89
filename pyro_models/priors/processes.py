"""Priors over a mixture's weights, each written as its sticks."""

from torch import Tensor

from pyro_models.priors.mixture import MixturePrior
from pyro_models.runtime.options import check_positive


class DirichletProcess(MixturePrior):
    """psi_k ~ Beta(1, concentration)."""

    def __init__(self, concentration: float = 1.0) -> None:
        super().__init__()
        check_positive("concentration", concentration)
        self.concentration = concentration

    def stick_prior(self, k: Tensor) -> tuple[Tensor | float, Tensor | float]:
        return 1.0, self.concentration
