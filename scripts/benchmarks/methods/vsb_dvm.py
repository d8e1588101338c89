"""VSB-DVM (Yang et al., ICDM 2019), the neural baseline: a VAE with a stick-breaking mixture prior.

Each point has its own sticks v_k, hence its own weights g over the components. Its loss is

    reconstruction + sum_k g_k KL(q(z), component k) + KL(g, responsibilities(z))
                   + 0.005 sum_k KL(Beta(1, b_k), Beta(1, alpha))

The components are not trained by gradient: they follow running g-weighted moments of z.
"""

from collections.abc import Sequence
from itertools import pairwise

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from torch import Tensor, nn
from torch.nn import functional

STICK_KL_WEIGHT = 0.005


class RunningMixture(nn.Module):
    """K diagonal Gaussians, kept as moving averages of g, g z and g z^2. All start as N(0, I)."""

    count: Tensor
    first: Tensor
    second: Tensor

    def __init__(self, n_components: int, latent_dim: int) -> None:
        super().__init__()
        self.register_buffer("count", torch.full((n_components, 1), 1 / n_components))
        self.register_buffer("first", torch.zeros(n_components, latent_dim))
        self.register_buffer("second", self.count.repeat(1, latent_dim))

    def moments(self) -> tuple[Tensor, Tensor]:
        """Means and standard deviations, (K, Q). A component that loses its points returns to N(0, I)."""
        mean = self.first / (self.count + 1e-6)
        variance = (self.second + 1e-6) / (self.count + 1e-6) - mean**2
        return mean, variance.clamp_min(1e-4).sqrt()

    def log_responsibilities(self, z: Tensor) -> Tensor:
        log_density = dist.Normal(*self.moments()).log_prob(z[..., None, :]).sum(-1)
        return torch.log_softmax(log_density + (self.count[:, 0] + 1e-6).log(), dim=-1)

    @torch.no_grad()
    def update(self, weights: Tensor, z: Tensor, rate: float) -> None:
        weights = weights.T / len(z)
        self.count.lerp_(weights.sum(1, keepdim=True), rate)
        self.first.lerp_(weights @ z, rate)
        self.second.lerp_(weights @ z**2, rate)


class VSBDVM(nn.Module):
    """The model and its guide. `noise` is the standard deviation of the Gaussian likelihood.

    A stick v ~ Beta(1, b) is sampled as u = -log(1 - v) ~ Exponential(b), which stays exact as v nears 1.
    """

    def __init__(
        self,
        n_features: int,
        *,
        noise: float,
        hidden: Sequence[int] = (500, 500, 2000),
        latent_dim: int = 10,
        truncation: int = 20,
        alpha: float = 2.5,
    ) -> None:
        super().__init__()
        self.noise, self.alpha = noise, alpha
        self.head_sizes = [latent_dim, latent_dim, truncation - 1]
        self.encoder = _perceptron([n_features, *hidden, sum(self.head_sizes)])
        self.decoder = _perceptron([latent_dim, *reversed(hidden), n_features])
        self.mixture = RunningMixture(truncation, latent_dim)

    def model(self, y: Tensor) -> None:
        mean, std = self.mixture.moments()
        with pyro.plate("points", len(y)):
            with poutine.scale(scale=STICK_KL_WEIGHT):
                rate = y.new_full((len(mean) - 1,), self.alpha)
                log_g = stick_log_weights(pyro.sample("sticks", dist.Exponential(rate).to_event(1)))
            k = pyro.sample("component", dist.Categorical(logits=log_g))
            z = pyro.sample("z", dist.Normal(mean[k], std[k]).to_event(1))
            pyro.sample("y", dist.Normal(self.decoder(z), self.noise).to_event(1), obs=y)
            pyro.factor("agreement", -(log_g.exp() * (log_g - self.mixture.log_responsibilities(z))).sum(-1))

    def guide(self, y: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the sampled weights g, (N, K), and latents z, (N, Q). Needs `TraceEnum_ELBO`."""
        loc, scale, b = self.encode(y)
        with pyro.plate("points", len(y)):
            with poutine.scale(scale=STICK_KL_WEIGHT):
                log_g = stick_log_weights(pyro.sample("sticks", dist.Exponential(b).to_event(1)))
            pyro.sample("component", dist.Categorical(logits=log_g), infer={"enumerate": "parallel"})
            return log_g.exp(), pyro.sample("z", dist.Normal(loc, scale).to_event(1))

    def encode(self, y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        loc, raw_scale, log_b = self.encoder(y).split(self.head_sizes, dim=-1)
        even = torch.arange(self.head_sizes[-1], 0, -1, device=y.device)  # b_k = K - k: equal mean weights.
        return loc, functional.softplus(raw_scale) + 1e-4, even * (8 * torch.tanh(log_b / 8)).exp()


def stick_log_weights(u: Tensor) -> Tensor:
    """log g_k = log v_k + sum_{j<k} log(1 - v_j), for u = -log(1 - v), (..., K - 1). The last v is 1."""
    log_v = torch.log(-torch.expm1(-u.clamp_min(1e-12)))
    return functional.pad(log_v, (0, 1)) - functional.pad(u.cumsum(-1), (1, 0))


def _perceptron(widths: Sequence[int]) -> nn.Sequential:
    layers = [layer for a, b in pairwise(widths) for layer in (nn.Linear(a, b), nn.ReLU())]
    return nn.Sequential(*layers[:-1])
