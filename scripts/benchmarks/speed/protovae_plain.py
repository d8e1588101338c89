"""The baseline: ProtoVAE's step as one would write it in PyTorch, with no Pyro and no tuning.

It is vectorised, with one batch for all interventions, and uses stock layers in PyTorch's default layout.
"""

from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional

from pyro_models.protovae.autoencoder import Autoencoder
from pyro_models.protovae.model import pixel_means
from pyro_models.protovae.objectives import losses
from pyro_models.protovae.objectives.interventions import intervene
from pyro_models.protovae.objectives.prototypical import PrototypicalPenalty


class PlainStep:
    """Trains a copy of `vae`, on eq. 11 with its four switches, for images that need no padding."""

    def __init__(self, vae: Autoencoder, learning_rate: float, channels_last: bool = False) -> None:
        self.layout = torch.channels_last if channels_last else torch.contiguous_format
        self.vae = deepcopy(vae).to(memory_format=self.layout)  # type: ignore[call-overload]
        penalty = self.vae.model.penalty
        assert isinstance(penalty, PrototypicalPenalty)
        assert penalty.discriminator is not None
        self.encoder, self.decoder = self.vae.guide.local.encoder, self.vae.model.decoder
        self.pairs, self.discriminator = penalty.pairs, penalty.discriminator
        self.weights, self.distance, self.adversarial = (
            penalty.objective,
            penalty.distance,
            penalty.adversarial,
        )
        self.trained = list(nn.ModuleList([self.encoder, self.decoder, self.pairs]).parameters())
        self.optimisers = [
            torch.optim.Adam(self.trained, learning_rate),
            torch.optim.Adam(self.discriminator.parameters(), self.discriminator.learning_rate),
        ]

    def __call__(self, images: Tensor) -> None:
        self.vae.zero_grad()
        self.gradients(images)
        for optimiser in self.optimisers:
            optimiser.step()

    def gradients(self, images: Tensor) -> dict[str, Tensor]:
        loc, scale = self.encoder(images)
        z = loc + scale * torch.empty_like(loc).normal_()
        logits = self._decode(z)
        kl = ((loc**2 + scale**2 - 1) / 2 - scale.log()).mean(0)
        errors = functional.binary_cross_entropy_with_logits(logits, images, reduction="sum") / len(z)

        support, query, labels = intervene(z)
        after = pixel_means(self._decode(torch.cat([*support, query])))
        before = pixel_means(logits).repeat(len(support) + 1, 1, 1, 1)
        pairs = torch.cat([before, after], dim=1).contiguous(memory_format=self.layout)
        features = self.pairs.trunk(pairs).unflatten(0, (-1, len(z)))
        embedded, change = self.pairs.embedding(features), self.pairs.change(features[:-1])
        kl_weights = kl.detach() if self.weights.detach_kl else kl
        matching = (embedded[:-1], embedded[-1], labels, kl_weights, self.distance)

        loss = errors + kl.sum() + self.weights.alpha * self.adversarial(self.discriminator(z))
        loss = loss + self.weights.lambda_ * (losses.uniqueness(*matching) + losses.consistency(*matching))
        loss = loss + self.weights.kappa * losses.isometry(change, z, support)
        loss.backward(inputs=self.trained)

        z = z.detach()
        classes = torch.stack([z, self.discriminator.other_class(z)])
        discrimination = losses.discrimination(*self.discriminator(classes))
        discrimination.backward()
        return {"loss": loss, "discriminator": discrimination}

    def _decode(self, z: Tensor) -> Tensor:
        logits: Tensor = self.decoder.upsample(self.decoder.dense(z).contiguous(memory_format=self.layout))
        return logits
