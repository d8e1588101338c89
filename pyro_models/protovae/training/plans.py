"""Training plans: the optimisers of a stage, and how one step's gradients are computed."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Protocol

import torch
from pyro import poutine
from pyro.poutine.util import prune_subsample_sites
from torch import Tensor, nn

from pyro_models.errors import InputError
from pyro_models.protovae.aids.anchors import Anchors
from pyro_models.protovae.aids.options import Aids
from pyro_models.protovae.aids.rotation import find_rotation, fold, latent_layers
from pyro_models.protovae.autoencoder import Autoencoder
from pyro_models.protovae.guide import VAEGuide
from pyro_models.protovae.model import Batch, VAEModel, VAEPass
from pyro_models.protovae.networks.discriminator import Discriminator
from pyro_models.protovae.objectives.disco import DisCoNetworks
from pyro_models.protovae.objectives.divergence import kl_per_image
from pyro_models.protovae.training.acceleration import Runner
from pyro_models.protovae.training.cuda_graphs import GraphedGradients
from pyro_models.protovae.training.minibatches import Minibatches
from pyro_models.runtime.averaging import averaged
from pyro_models.runtime.training.terms import site_terms


class Plan(Protocol):
    steps: int
    trained: nn.Module
    optimisers: list[torch.optim.Optimizer]
    constants: dict[str, Tensor]
    """What another machine might compute differently, so that checkpoints and ranks must share it."""

    def gradients(self, step: int) -> dict[str, Tensor]:
        """Add the gradients for a step, counted from 0, and return its named terms, "loss" among them."""


def loss_terms(model: VAEModel, guide: VAEGuide, batch: Batch) -> tuple[dict[str, Tensor], Tensor]:
    """The program's sites as losses in nats per image, and the latents drawn.

    Their sum is minus `TraceMeanField_ELBO`'s objective, over the number of images.
    """
    guide_trace = prune_subsample_sites(poutine.trace(guide).get_trace(batch))
    posterior, z = guide_trace.nodes["z"]["fn"], guide_trace.nodes["z"]["value"]
    replayed = poutine.trace(poutine.replay(model, trace=guide_trace))
    model_trace = prune_subsample_sites(replayed.get_trace(batch, posterior))
    sites = {name: -term / batch.total for name, term in site_terms(model_trace, guide_trace).items()}
    del sites["z"]
    kl = kl_per_image(posterior, model_trace.nodes["z"]["fn"], z).mean()  # type: ignore[arg-type]
    return {"reconstruction": sites.pop("x"), "kl": kl, **sites}, z  # type: ignore[return-value]


class VAEPlan:
    """Adam on the program's objective, and a separate Adam for each discriminator on its own loss."""

    def __init__(
        self,
        vae: Autoencoder,
        batches: Minibatches,
        steps: int,
        learning_rate: float,
        run: Runner | None = None,
        aids: Aids | None = None,
        guidance: Sequence[Callable[[VAEPass], None]] = (),
    ) -> None:
        self.vae, self.batches, self.steps, self.run = vae, batches, steps, run or Runner()
        self.learning_rate, self.aids = learning_rate, aids or Aids()
        anchors = next((term for term in guidance if isinstance(term, Anchors)), None)
        # An eigenvector's sign depends on the linear algebra library.
        self.constants = {"anchors": anchors.targets} if anchors else {}
        self._batch = partial(Batch, run=self.run, guidance=guidance, pixel_weight=self.aids.pixel_weight)
        self._latent_layers = latent_layers(vae) if self.aids.rotations else None
        ranks, options = self.run.ranks, self.run.options
        if batches.size < ranks.size:
            raise InputError(f"a batch of {batches.size} images cannot be shared by {ranks.size} processes")
        self.trained: nn.Module = vae
        self.discriminators = [part for part in vae.modules() if isinstance(part, Discriminator)]
        adversarial = {weight for part in self.discriminators for weight in part.parameters()}
        own = [weight for weight in vae.parameters() if weight not in adversarial]
        self.optimisers = [
            _adam(own, learning_rate, options.fused, weight_decay=self.aids.weight_decay),
            *(_adam(d.parameters(), d.learning_rate, options.fused, d.betas) for d in self.discriminators),
        ]
        self._objective = averaged(partial(_objective, vae), own, ranks)
        self._adversaries = [
            averaged(partial(_discrimination, part), part.parameters(), ranks) for part in self.discriminators
        ]
        self._graph = GraphedGradients(self._gradients, list(vae.parameters())) if options.graph else None

    def gradients(self, step: int) -> dict[str, Tensor]:
        progress = step / self.steps
        drawn, total = self.batches.draw(step), len(self.batches.images)
        batch = self._batch(*drawn, total, progress=progress)
        self.optimisers[0].param_groups[0]["lr"] = self.learning_rate * self.aids.rate(progress)
        if self._latent_layers and self.aids.rotates_at(step, self.steps):
            rotation = find_rotation(self.vae, batch.images)
            self.run.ranks.broadcast(rotation)
            fold(rotation, *self._latent_layers)
        return (self._graph or self._gradients)(batch)

    def _gradients(self, batch: Batch) -> dict[str, Tensor]:
        loss, terms, z = self._objective(batch)
        loss.backward()
        terms["loss"] = loss
        for adversary in self._adversaries:
            (loss,) = adversary(z, self.run)
            loss.backward()
            terms["discriminator"] = terms.get("discriminator", 0) + loss
        return {name: term.detach() for name, term in terms.items()}


def _objective(vae: Autoencoder, batch: Batch) -> tuple[Tensor, dict[str, Tensor], Tensor]:
    terms, z = loss_terms(vae.model, vae.guide, batch)
    return torch.stack(list(terms.values())).sum(), terms, z.detach()


def _discrimination(discriminator: Discriminator, z: Tensor, run: Runner) -> tuple[Tensor]:
    return (discriminator.loss(z, run),)


class DisCoPlan:
    """Adam on DisCo's directions and encoder. Pairs start at posterior draws for training images."""

    def __init__(self, vae: Autoencoder, disco: DisCoNetworks, batches: Minibatches) -> None:
        if vae.sizes.latent_dim < 2:
            raise InputError("DisCo contrasts directions, so it needs a latent_dim of at least 2")
        self.vae, self.disco, self.batches, self.steps = vae, disco, batches, disco.settings.steps
        self.trained: nn.Module = disco
        self.constants: dict[str, Tensor] = {}
        self.optimisers = [_adam(disco.parameters(), disco.settings.learning_rate)]

    def gradients(self, step: int) -> dict[str, Tensor]:
        images, _ = self.batches.draw(step)
        needed = 4 * self.disco.settings.queries
        z = self.vae.model.encode(images).sample((-(-needed // len(images)),)).flatten(0, 1)[:needed]
        terms: dict[str, Tensor] = self.disco(self.vae.model.decoder, z)
        loss = torch.stack(list(terms.values())).sum()
        loss.backward(inputs=list(self.disco.parameters()))  # the decoder stays frozen
        return {**terms, "loss": loss}


def _adam(
    parameters: Iterable[Tensor],
    learning_rate: float,
    fused: bool = False,
    betas: tuple[float, float] = (0.9, 0.999),
    weight_decay: float = 0.0,
) -> torch.optim.Optimizer:
    weights = list(parameters)
    in_one = fused or weights[0].is_cpu or None
    return torch.optim.AdamW(weights, learning_rate, betas, weight_decay=weight_decay, fused=in_one)
