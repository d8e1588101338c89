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
    """A minibatch: the argument of ProtoVAE's Pyro model and guide.

    Args:
        images: Pixels in [0, 1] at the model's size, (B, C, H, W).
        indices: The images' indices in the data set, (B,), which subsample the plate.
        total: The number of images in the data set, which is the plate's size.
        progress: The share of training done, for objectives with a schedule.
        run: Calls a network: in training perhaps compiled, in bfloat16, or shared among processes.
        guidance: Further terms that draw images of their own, such as the anchors and known pairs.
        pixel_weight: Multiplies the log likelihood.
    """

    images: Tensor
    indices: Tensor
    total: int
    _: KW_ONLY
    progress: float = 1.0
    run: Runner = field(default_factory=Runner)
    guidance: Sequence[Callable[["VAEPass"], None]] = ()
    pixel_weight: float = 1.0

    def plate(self) -> pyro.plate:
        """The subsampled plate over the images, which the model and the guide share."""
        device = str(self.indices.device)
        return pyro.plate("images", self.total, subsample=self.indices, dim=-1, device=device)


class VAEModel(nn.Module):
    """The Pyro model: z ~ prior, x ~ Bernoulli(decoder(z)), and the objective's `pyro.factor` sites."""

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
    """One batch's forward pass through the VAE, which `Objective.factors` is given.

    Args:
        model: The Pyro model, which has the `decoder`, and `encode` from images to their posterior.
        prior: p(z), with event shape (d,).
        posterior: q(z|x), with batch shape (B,) and event shape (d,).
        z: A reparameterised draw from `posterior`, (B, d).
        logits: The decoder's Bernoulli logits for `z`, (B, C, H, W).
        progress: The share of training done, from 0 to 1.
        run: Calls a network, as `Batch.run` does.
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
        """The mean images (..., C, H, W) of latents `z` (..., d)."""
        return mean_images(partial(self.run, self.model.decoder), z)


def mean_images(decoder: Callable[[Tensor], Tensor], z: Tensor) -> Tensor:
    """E[x | z] for latents (..., d), of shape (..., C, H, W)."""
    return torch.unflatten(pixel_means(decoder(z.flatten(end_dim=-2))), 0, z.shape[:-1])


def pixel_means(logits: Tensor) -> Tensor:
    # The clamp keeps black pixels from becoming denormal numbers, which are slow on a CPU.
    return logits.clamp(min=-30).sigmoid()
