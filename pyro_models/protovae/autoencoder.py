"""Model and guide, assembled from their parts and checked against each other."""

from collections.abc import Callable
from copy import deepcopy
from typing import NamedTuple

import torch
from pyro import poutine
from torch import Tensor, nn

from pyro_models.data.images.image_set import conform
from pyro_models.errors import InputError
from pyro_models.priors import Prior, StandardNormal
from pyro_models.protovae.factors.dials import Dials
from pyro_models.protovae.guide import AmortisedGuide, DiagonalGuide, PriorSitesGuide, VAEGuide
from pyro_models.protovae.model import Batch, VAEModel, mean_images
from pyro_models.protovae.networks.encoder_decoder import Decoder, Encoder, MeanImage
from pyro_models.protovae.networks.layers import Trunk
from pyro_models.protovae.objectives.base import Objective, Sizes
from pyro_models.protovae.objectives.disco import DisCoNetworks
from pyro_models.protovae.objectives.divergence import kl_per_latent
from pyro_models.runtime.parts import Start

MIXTURE_COMPONENTS = 20


class Parts(NamedTuple):
    """The user's replacements; None stands for the default."""

    encoder: nn.Module | None = None
    decoder: nn.Module | None = None
    prior: nn.Module | None = None
    guide: AmortisedGuide | None = None


class Autoencoder(nn.Module):
    """Every network of a fit. The parts are copied, so the user's own objects are never trained."""

    def __init__(
        self,
        sizes: Sizes,
        objective: Objective,
        parts: Parts,
        device: torch.device,
        components: int = MIXTURE_COMPONENTS,
    ) -> None:
        super().__init__()
        if parts.encoder is not None and parts.guide is not None:
            raise InputError("give an encoder or a guide, not both: a guide brings its own encoder")
        own = deepcopy(parts)
        for part in own:
            if part is not None and {weight.dtype for weight in part.parameters()} == {torch.float64}:
                part.float()  # It was made under `torch.set_default_dtype`.

        def build_decoder(inputs: int) -> nn.Module:
            return own.decoder or Decoder(sizes.image, inputs, sizes.architecture)

        local = own.guide or DiagonalGuide(own.encoder or Encoder(*sizes))
        prior = own.prior or StandardNormal()
        if getattr(prior, "needs_partition", False):
            raise InputError(f"{type(prior).__name__} is a prior over NPDV's partitions; ProtoVAE has none")
        if isinstance(prior, Prior):
            prior.setup(_placeholder_start(sizes.latent_dim, components, device))
        decoder = objective.decoder(build_decoder, sizes.latent_dim)
        self.sizes, self.components = sizes, components
        self.model = VAEModel(prior, decoder, objective.penalty(sizes), local.posterior)
        self.disco: DisCoNetworks | None = None
        self.dials: Dials | None = None
        for module in (self.model, local):
            to_device(module, device).eval()
        with poutine.block(), torch.no_grad():
            images = torch.zeros(2, *sizes.image, device=device)
            self._check_shapes(images)
            covered = poutine.trace(local).get_trace(_full_batch(images)).stochastic_nodes
            self.guide = VAEGuide(PriorSitesGuide(prior, covered), local)
        self.eval()

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def centre_on(self, images: Tensor) -> None:
        for part in self.modules():
            if isinstance(part, MeanImage):
                part.image.copy_(images.mean(0))

    def latents(self, images: Tensor) -> Tensor:
        """The posterior means (B, d) of images of any size."""
        return self.model.encode(conform(images, self.sizes.image)).mean

    def codes(self, images: Tensor) -> Tensor:
        """The latents, or the output of DisCo's encoder."""
        if self.disco is None:
            return self.latents(images)
        codes: Tensor = self.disco.encoder(conform(images, self.sizes.image))
        return codes

    def scored(self, images: Tensor) -> Tensor:
        """The codes, or the factors once those have been found. The scores need two columns."""
        if self.dials is None:
            return self.codes(images)
        return nn.functional.pad(self.dials(self.latents(images)), (0, max(0, 2 - self.dials.count)))

    def decode(self, z: Tensor) -> Tensor:
        return mean_images(self.model.decoder, z)

    def latent_kl(self, images: Tensor) -> Tensor:
        """The mean KL of each latent, (d,), under one draw of the prior's own sites if it has any."""
        with poutine.block():
            drawn = poutine.trace(self.guide).get_trace(_full_batch(conform(images, self.sizes.image)))
            return kl_per_latent(drawn.nodes["z"]["fn"], poutine.replay(self.model.prior, trace=drawn)())  # type: ignore[arg-type]

    def _check_shapes(self, images: Tensor) -> None:
        image, dim, _ = self.sizes
        z = images.new_zeros(2, dim)
        checks: dict[str, tuple[Callable[[], torch.Size], tuple[int, ...]]] = {
            "the prior's event": (lambda: self.model.prior().event_shape, (dim,)),
            "the posterior's mean": (lambda: self.model.encode(images).mean.shape, (2, dim)),
            "the decoder's output": (lambda: self.model.decoder(z).shape, (2, *image)),
        }
        for name, (find, expected) in checks.items():
            try:
                found = tuple(find())
            except (RuntimeError, TypeError, ValueError) as error:
                raise InputError(f"{name} fails for {dim} latents and images {image}: {error!r}") from error
            if found != expected:
                raise InputError(f"{name} has shape {found}, and for two images it must be {expected}")


def to_device(module: nn.Module, device: torch.device) -> nn.Module:
    """Move to `device`, with our own convolutions' weights channels-last, which is faster."""
    for part in module.to(device).modules():
        if isinstance(part, Decoder | Trunk):
            part.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return module


def _placeholder_start(latent_dim: int, components: int, device: torch.device) -> Start:
    """A `Start` that gives a prior its sizes only: a VAE has no latents before it is trained."""
    rows = torch.zeros(1, latent_dim, device=device)
    return Start(rows, rows, rows, torch.ones_like(rows[0]), latent_dim, components)


def _full_batch(images: Tensor) -> Batch:
    return Batch(images, torch.arange(len(images), device=images.device), len(images))
