"""The covariance of an infinitely wide ReLU network (Cho and Saul 2009; Lee et al. 2018)."""

from typing import Any

import torch
from gpytorch.constraints import Positive
from gpytorch.kernels import Kernel
from torch import Tensor, nn

from pyro_models.kernels.relu_layers import through_layers
from pyro_models.runtime.options import check_positive, check_whole
from pyro_models.runtime.products import inner_products


class NNGPReLUKernel(Kernel):
    """The NNGP kernel of a ReLU network with `depth` hidden layers, and one ARD length scale per input.

        K^0(x, x') = sigma_b^2 + sigma_w^2 <x / l, x' / l> / Q
        K^(i+1)(x, x') = sigma_b^2 + sigma_w^2 / (2 pi) sqrt(K^i(x, x) K^i(x', x')) J(rho^i)

    where rho^i is K^i as a correlation. See Cho and Saul (2009) and Lee et al. (2018).

    Args:
        depth: The number of hidden layers. Depth 0 is the linear kernel.
        weight_variance: The initial sigma_w^2, which is learned.
        bias_variance: The initial sigma_b^2, which is learned.
        **kwargs: Those of `gpytorch.kernels.Kernel`, such as `ard_num_dims` and `batch_shape`.
    """

    has_lengthscale = True

    def __init__(
        self, depth: int = 6, weight_variance: float = 2.0, bias_variance: float = 0.1, **kwargs: Any
    ) -> None:
        check_whole("depth", depth, 0)
        check_positive("weight_variance", weight_variance)
        check_positive("bias_variance", bias_variance)
        super().__init__(**kwargs)
        self.depth = depth
        self.raw_weight_variance = nn.Parameter(torch.zeros(*self.batch_shape, 1, 1))
        self.raw_bias_variance = nn.Parameter(torch.zeros(*self.batch_shape, 1, 1))
        self.register_constraint("raw_weight_variance", Positive())
        self.register_constraint("raw_bias_variance", Positive())
        self.weight_variance = weight_variance
        self.bias_variance = bias_variance

    @property
    def is_stationary(self) -> bool:
        return False

    @property
    def weight_variance(self) -> Tensor:
        return self._constrained("raw_weight_variance")

    @weight_variance.setter
    def weight_variance(self, value: float | Tensor) -> None:
        self._set_constrained("raw_weight_variance", value)

    @property
    def bias_variance(self) -> Tensor:
        return self._constrained("raw_bias_variance")

    @bias_variance.setter
    def bias_variance(self, value: float | Tensor) -> None:
        self._set_constrained("raw_bias_variance", value)

    def forward(
        self, x1: Tensor, x2: Tensor, diag: bool = False, last_dim_is_batch: bool = False, **params: Any
    ) -> Tensor:
        if last_dim_is_batch:
            raise NotImplementedError("last_dim_is_batch is deprecated in GPyTorch and not supported here")
        weight, bias = self.weight_variance, self.bias_variance
        same, gain = x1 is x2, (weight / x1.shape[-1]).sqrt() / self.lengthscale
        x1 = x1 * gain
        x2 = x1 if same else x2 * gain
        if diag and same:
            return self._variances(x1, weight, bias)[-1, ..., 0]
        if diag:  # Each pair becomes a 1 x 1 matrix in a batch.
            x1, x2, weight, bias = (t.unsqueeze(-2) for t in (x1, x2, weight, bias))

        unit1, w1, b1 = self._side(x1, weight, bias)
        unit2, w2, b2 = (unit1, w1, b1) if same else self._side(x2, weight, bias)
        covariance = through_layers(inner_products(unit1, unit2), w1, w2.mT, b1, b2.mT)
        return covariance[..., 0, 0] if diag else covariance

    def _variances(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """K^i(x, x) for i = 0 to `depth`, (depth + 1, ..., N, 1). J(1) = pi, so they need no angles."""
        layers = torch.arange(self.depth + 1, device=x.device).view(-1, *[1] * x.ndim)
        kept = (weight.to(x) / 2) ** layers
        return kept * (x * x).sum(-1, keepdim=True) + bias * kept.cumsum(0)

    def _side(self, x: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The inputs as unit vectors, and the shares of each layer's deviation due to weights and to biases.

        The last layer is left at its own scale, so that it gives a covariance and not a correlation.
        """
        variances = self._variances(x, weight, bias)
        scales = torch.cat([variances[:-1].rsqrt(), torch.ones_like(variances[:1])])
        root = bias.to(x).sqrt()
        unit = torch.cat([x, root.expand_as(scales[0])], -1) * scales[0]
        return unit, (weight / 2 * variances[:-1]).sqrt() * scales[1:], root * scales[1:]

    def _constrained(self, name: str) -> Tensor:
        value: Tensor = getattr(self, f"{name}_constraint").transform(getattr(self, name))
        return value

    def _set_constrained(self, name: str, value: float | Tensor) -> None:
        raw = getattr(self, name)
        value = torch.as_tensor(value, dtype=raw.dtype, device=raw.device)
        self.initialize(**{name: getattr(self, f"{name}_constraint").inverse_transform(value)})
