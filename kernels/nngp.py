"""The covariance of an infinitely wide ReLU network (Cho and Saul 2009; Lee et al. 2018)."""

import math
from typing import Any

import torch
from gpytorch.constraints import Interval, Positive
from gpytorch.kernels import Kernel
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from pyro_models.errors import InputError


class _ReLULayer(torch.autograd.Function):
    """The correlation after one layer: rho' = b1 b2^T + w1 w2^T * J(rho) / pi.

    J(rho) = sqrt(1 - rho^2) + (pi - arccos rho) rho has the derivative pi - arccos rho. Autograd would reach
    that as a difference of two infinities at rho = 1, which is the whole diagonal.
    Shapes: rho (..., N, M); w1, b1 (..., N, 1); w2, b2 (..., 1, M).
    """

    @staticmethod
    def forward(ctx: Any, rho: Tensor, w1: Tensor, w2: Tensor, b1: Tensor, b2: Tensor) -> Tensor:
        rho = rho.clamp(-1, 1)
        slope = rho.neg().acos_()
        j = rho.square().neg_().add_(1).sqrt_().addcmul_(slope, rho)
        ctx.save_for_backward(slope, j, w1, w2, b1, b2)
        return torch.mul(j, w1 / math.pi, out=rho).mul_(w2).addcmul_(b1, b2)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        slope, j, w1, w2, b1, b2 = ctx.saved_tensors
        buffer = grad * j
        grad_w1, grad_w2 = buffer @ w2.mT / math.pi, w1.mT @ buffer / math.pi
        grad_rho = torch.mul(grad, slope, out=buffer).mul_(w1 / math.pi).mul_(w2)
        return grad_rho, grad_w1, grad_w2, grad @ b2.mT, b1.mT @ grad


class NNGPReLUKernel(Kernel):
    """The NNGP kernel of a ReLU network with `depth` hidden layers, and one ARD length scale per input.

        K^0(x, x') = sigma_b^2 + sigma_w^2 <x / l, x' / l> / Q
        K^(i+1)(x, x') = sigma_b^2 + sigma_w^2 / (2 pi) sqrt(K^i(x, x) K^i(x', x')) J(rho^i)

    where rho^i is K^i as a correlation. Depth 0 is the linear kernel. `weight_variance` (sigma_w^2) and
    `bias_variance` (sigma_b^2) are learned; the arguments are their starting values. Other keywords, such as
    `ard_num_dims` and `batch_shape`, are those of `gpytorch.kernels.Kernel`.
    """

    has_lengthscale = True

    def __init__(
        self,
        depth: int = 6,
        weight_variance: float = 2.0,
        bias_variance: float = 0.1,
        weight_variance_constraint: Interval | None = None,
        bias_variance_constraint: Interval | None = None,
        **kwargs: Any,
    ) -> None:
        if depth < 0 or min(weight_variance, bias_variance) <= 0:
            raise InputError("depth must be at least 0, and weight_variance and bias_variance above 0")
        super().__init__(**kwargs)
        self.depth = depth
        self.raw_weight_variance = nn.Parameter(torch.zeros(*self.batch_shape, 1, 1))
        self.raw_bias_variance = nn.Parameter(torch.zeros(*self.batch_shape, 1, 1))
        self.register_constraint("raw_weight_variance", weight_variance_constraint or Positive())
        self.register_constraint("raw_bias_variance", bias_variance_constraint or Positive())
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
        same = x1 is x2
        x1, x2 = (x / self.lengthscale * (weight / x.shape[-1]).sqrt() for x in (x1, x2))

        # J(1) = pi, so the variances K^i(x, x) need no angles.
        var1, var2 = (bias + x.square().sum(-1, keepdim=True) for x in (x1, x2))
        if diag and same:
            for _ in range(self.depth):
                var1 = bias + weight / 2 * var1
            return var1.squeeze(-1)
        if diag:  # Each pair becomes a 1 x 1 matrix in a batch.
            x1, x2, var1, var2, weight, bias = (t.unsqueeze(-1) for t in (x1, x2, var1, var2, weight, bias))
            x1, x2 = x1.mT, x2.mT

        unit1, unit2 = (
            torch.cat([x, bias.sqrt().expand_as(var)], -1) * var.rsqrt()
            for x, var in ((x1, var1), (x2, var2))
        )
        rho = unit1 @ unit2.mT
        var1, var2 = var1.expand(*rho.shape[:-1], 1), var2.mT.expand(*rho.shape[:-2], 1, -1)
        for _ in range(self.depth):
            passed1, passed2 = weight / 2 * var1, weight / 2 * var2
            var1, var2 = bias + passed1, bias + passed2
            shares = (passed1 / var1, passed2 / var2, bias / var1, bias / var2)
            rho = _ReLULayer.apply(rho, *(share.sqrt() for share in shares))  # type: ignore[no-untyped-call]
        covariance: Tensor = rho * var1.sqrt() * var2.sqrt()
        return covariance[..., 0, 0] if diag else covariance

    def _constrained(self, name: str) -> Tensor:
        value: Tensor = getattr(self, f"{name}_constraint").transform(getattr(self, name))
        return value

    def _set_constrained(self, name: str, value: float | Tensor) -> None:
        raw = getattr(self, name)
        value = torch.as_tensor(value, dtype=raw.dtype, device=raw.device)
        self.initialize(**{name: getattr(self, f"{name}_constraint").inverse_transform(value)})
