"""Binary observations and counts. Each column's `offset` is fixed at its mean, on the link's scale."""

import inspect
from copy import copy
from typing import Any, Self

import numpy as np
import pyro.distributions as dist
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.distributions import kl_divergence
from torch.nn.functional import softplus

from pyro_models.errors import InputError
from pyro_models.likelihoods.non_gaussian import NonGaussianLikelihood
from pyro_models.likelihoods.size_factor import SizeFactor, at_equal_depth
from pyro_models.runtime.parts import Start

MAX_COUNT = 2**24
"""float32 holds every whole number up to here."""
MAX_LOG_RATE = 30.0
SIZED_COLUMNS = 100
"""With fewer columns than this, a row's total is taken to be signal unless the user says otherwise."""
LR_MULTIPLIER = 3.0
"""The dispersion's log is stored divided by this, so that Adam moves it that much faster."""


class BernoulliLikelihood(NonGaussianLikelihood):
    """Binary observations: y_nd ~ Bernoulli(sigmoid(f_d(x_n) + offset_d)).

    Args:
        n_inducing: The number of inducing points, M. Data with fewer rows gets one for each.
    """

    offset: Tensor

    def as_real(self, values: Any) -> Any:
        _check_whole_numbers(values, 1, "the Bernoulli likelihood needs 0 or 1")
        return values

    def setup(self, start: Start) -> None:
        super().setup(start)
        self.register_buffer("offset", start.y.nanmean(0).logit(1e-6))

    def observations(self, f: Tensor) -> dist.TorchDistribution:
        return dist.Bernoulli(logits=f + self.offset)  # type: ignore[no-any-return]

    def expected_log_prob(self, y: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        logits = mean + self.offset
        return y * logits - expected_softplus(logits, variance)


class _Counts(NonGaussianLikelihood):
    """E[y_nd] = s_n exp(f_d(x_n) + offset_d). With no size factor s_n, the latent models a row's total."""

    offset: Tensor

    def __init__(self, n_inducing: int = 128, size_factor: bool | None = None) -> None:
        super().__init__(n_inducing)
        if not isinstance(size_factor, bool | None):
            raise InputError(f"size_factor must be True, False or None, not {size_factor!r}")
        self.size_factor = size_factor

    def for_columns(self, count: int) -> Self:
        """Only a fit fills in the default, so a model that was saved without the setting has no sizes.

        Nor has a subclass whose constructor lacks the argument, since loading could not pass it on.
        """
        settable = "size_factor" in inspect.signature(type(self)).parameters
        if self.size_factor is not None or count < SIZED_COLUMNS or not settable:
            return self
        sized = copy(self)
        sized.size_factor = True
        return sized

    def settings(self) -> dict[str, Any]:
        """An unset `size_factor` is left out, as in the checkpoints of the first release."""
        settings = super().settings()
        return {name: v for name, v in settings.items() if name != "size_factor" or v is not None}

    def as_real(self, values: Any) -> Any:
        _check_whole_numbers(values, MAX_COUNT, f"counts must be whole numbers from 0 to {MAX_COUNT:,}")
        values = at_equal_depth(values) if self.size_factor else values
        return values.log1p() if sparse.issparse(values) else np.log1p(values)

    def setup(self, start: Start) -> None:
        super().setup(start)
        self.register_buffer("offset", start.y.nanmean(0).clamp(min=1e-6).log())
        self.sizes = SizeFactor(start.y) if self.size_factor else None

    def bound(self, phi: Tensor, residual: Tensor, y: Tensor) -> Tensor:
        fit = super().bound(phi, residual, y)
        return fit - kl_divergence(self.sizes.posterior(y), self.sizes.prior()) if self.sizes else fit

    def _cells(self, y: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        if self.sizes:
            log_size = self.sizes.posterior(y)
            mean, variance = mean + log_size.mean[..., None], variance + log_size.variance[..., None]
        return super()._cells(y, mean, variance)

    def _log_rate(self, f: Tensor) -> Tensor:
        return (f + self.offset).clamp(max=MAX_LOG_RATE)


class PoissonLikelihood(_Counts):
    """Counts: y_nd ~ Poisson(s_n exp(f_d(x_n) + offset_d)).

    Args:
        n_inducing: The number of inducing points, M. Data with fewer rows gets one for each.
        size_factor: Whether each row has a factor s_n on its rates, so that the latents need not explain its
            total. None is True from 100 columns.
    """

    def observations(self, f: Tensor) -> dist.TorchDistribution:
        return dist.Poisson(self._log_rate(f).exp())

    def expected_log_prob(self, y: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        return y * (mean + self.offset) - self._log_rate(mean + variance / 2).exp() - (y + 1).lgamma()


class NegativeBinomialLikelihood(_Counts):
    """Overdispersed counts: mean m = s_n exp(f_d(x_n) + offset_d) and variance m + m^2 / r_d; r is learnt.

    Args:
        n_inducing: The number of inducing points, M. Data with fewer rows gets one for each.
        size_factor: Whether each row has a factor s_n on its rates, so that the latents need not explain its
            total. None is True from 100 columns.
    """

    def setup(self, start: Start) -> None:
        super().setup(start)
        self.raw_dispersion = nn.Parameter(torch.full_like(self.offset, 1 / LR_MULTIPLIER))

    @property
    def dispersion(self) -> Tensor:
        """r, (D,). At its upper limit the counts are Poisson for most purposes."""
        return (LR_MULTIPLIER * self.raw_dispersion).clamp(-7, 7).exp()

    def observations(self, f: Tensor) -> dist.TorchDistribution:
        r = self.dispersion
        return dist.NegativeBinomial(r, logits=self._log_rate(f) - r.log())  # type: ignore[no-any-return]

    def expected_log_prob(self, y: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        r = self.dispersion
        logits = mean + (self.offset - r.log())
        ways = (y + r).lgamma() - r.lgamma() - (y + 1).lgamma()
        return ways + y * logits - (y + r) * expected_softplus(logits, variance)


def expected_softplus(mean: Tensor, variance: Tensor) -> Tensor:
    """An upper bound on E log(1 + e^f) for f ~ N(mean, variance), by Jensen's inequality under a tilt.

    For any a it is a^2 variance / 2 + softplus(mean + (1/2 - a) variance) (Knowles and Minka 2011). The best
    a is the sigmoid of that same argument, which two Newton steps approach.
    """
    with torch.no_grad():
        a = (mean / (1 + variance / 4)).sigmoid_()
        for _ in range(2):
            target = torch.addcmul(mean, 0.5 - a, variance).sigmoid_()
            a += (target - a) / (target * (1 - target)).mul_(variance).add_(1)
    return a.square() / 2 * variance + softplus(torch.addcmul(mean, 0.5 - a, variance))


def _check_whole_numbers(values: Any, largest: int, rule: str) -> None:
    cells = values.data if sparse.issparse(values) else values
    wrong = (cells < 0) | (cells > largest) | (np.floor(cells) < cells)
    if not wrong.any():
        return
    first = np.unravel_index(wrong.argmax(), wrong.shape)
    row, column = (axis[first] for axis in values.tocoo().coords) if sparse.issparse(values) else first
    raise InputError(
        f"{rule}, or NaN for a missing cell, but row {row}, column {column} (counted from 0) "
        f"is {cells[first]:.9g}"
    )
