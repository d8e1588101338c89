"""The Pyro model: a VAE, and then one `pyro.factor` for each further term of the objective."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from torch import Tensor, nn
from torch.distributions import Distribution

from pyro_models.protovae.objectives.divergence import kl_per_image, kl_per_latent
from pyro_models.protovae.training.acceleration import Runner


@dataclass(frozen=True)
class Batch:
    """The argument of ProtoVAE's model and guide: `images` (B, C, H, W) are those at `indices` of `total`."""

    images: Tensor
    indices: Tensor
    total: int
    _: KW_ONLY
    progress: float = 1.0
    """The share of training done, for objectives with a schedule."""
    run: Runner = field(default_factory=Runner)
    """Calls a network: in training perhaps compiled, in bfloat16, or shared among processes."""
    guidance: Sequence[Callable[["VAEPass"], None]] = ()
    """Further terms, which bring images of their own."""
    pixel_weight: float = 1.0
    """How many times each pixel counts."""

    def plate(self) -> pyro.plate:
        device = str(self.indices.device)
        return pyro.plate("images", self.total, subsample=self.indices, dim=-1, device=device)


class VAEModel(nn.Module):
    def __init__(
        self,
        prior: nn.Module,
        decoder: nn.Module,
        penalty: nn.Module,
        encode: Callable[[Tensor], Distribution],
    ) -> None:
        super().__init__()
        self.prior, self.decoder, self.penalty, self.encode = prior, decoder, penalty, encode

    def forward(self, batch: Batch, posterior: Distribution | None = None) -> None:
        """The penalties need q(z|x). A caller that has just run the guide may pass it, to save a pass."""
        prior = self.prior()
        with batch.plate():
            z = pyro.sample("z", prior)
            logits = batch.run(self.decoder, z)
            # Grey levels are scored by cross-entropy, as in the paper, though not in Bernoulli's support.
            pixels = dist.Bernoulli(logits=logits, validate_args=False).to_event(3)
            with poutine.scale(scale=batch.pixel_weight):
                pyro.sample("x", pixels, obs=batch.images)

        # Each penalty is a mean over the batch, so it is scaled to the data set as the plate's sites are.
        with poutine.scale(scale=batch.total):
            posterior = self.encode(batch.images) if posterior is None else posterior
            vae = VAEPass(self, prior, posterior, z, logits, batch.progress, run=batch.run)
            self.penalty(vae)
            for terms in batch.guidance:
                terms(vae)


@dataclass(frozen=True)
class VAEPass:
    """One batch's way through the VAE, which `Objective.factors` is given.

    `z` (B, d) is drawn from `posterior`, `logits` are its decoding, and `progress` is the share of training
    done.
    """

    model: VAEModel
    prior: Distribution
    posterior: Distribution
    z: Tensor
    logits: Tensor
    progress: float
    _: KW_ONLY
    run: Runner = field(default_factory=Runner)

    def kl(self) -> Tensor:
        """The batch's mean KL, a scalar."""
        return kl_per_image(self.posterior, self.prior, self.z).mean()

    def latent_kl(self) -> Tensor:
        """The batch's mean KL in each latent, (d,)."""
        return kl_per_latent(self.posterior, self.prior)

    def decode(self, z: Tensor) -> Tensor:
        return mean_images(partial(self.run, self.model.decoder), z)


def mean_images(decoder: Callable[[Tensor], Tensor], z: Tensor) -> Tensor:
    """E[x | z] for latents (..., d), of shape (..., C, H, W)."""
    return torch.unflatten(pixel_means(decoder(z.flatten(end_dim=-2))), 0, z.shape[:-1])


def pixel_means(logits: Tensor) -> Tensor:
    # Past this, pixels are black to any eye, and would soon be denormal numbers, which CPUs are slow at.
    return logits.clamp(min=-30).sigmoid()
