"""KL(q(z|x) || p(z)): exact between diagonal normals, and estimated otherwise."""

from torch import Tensor
from torch.distributions import Distribution, Independent, Normal, kl_divergence

ACTIVE_KL = 0.1
"""A latent counts as active above a KL of this many nats."""


def diagonal_normal(distribution: Distribution) -> Normal | None:
    """The normals of the single latents, if `distribution` is their product."""
    if isinstance(distribution, Independent) and isinstance(distribution.base_dist, Normal):
        return distribution.base_dist
    return None


def kl_per_image(posterior: Distribution, prior: Distribution, z: Tensor) -> Tensor:
    """Shape (B,). Where there is no closed form, the one-draw estimate at `z`."""
    q, p = diagonal_normal(posterior), diagonal_normal(prior)
    if q is None or p is None:
        return posterior.log_prob(z) - prior.log_prob(z)
    return kl_divergence(q, p).sum(-1)


def kl_per_latent(posterior: Distribution, prior: Distribution) -> Tensor:
    """Each latent's KL, averaged over the batch: shape (d,), near 0 for an inactive latent.

    Only a diagonal normal prior splits by latent. A normal with the moments of the batch's posteriors
    stands in for any other.
    """
    mean, variance = posterior.mean, posterior.variance
    if (reference := diagonal_normal(prior)) is None:
        reference = Normal(mean.mean(0), (mean.var(0, correction=0) + variance.mean(0)).sqrt())
    return kl_divergence(Normal(mean, variance.sqrt()), reference).mean(0)
