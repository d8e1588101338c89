"""Warnings for a run that is failing while its loss stays finite."""

import warnings
from statistics import fmean

import torch
from torch import Tensor

from pyro_models.protovae.autoencoder import Autoencoder
from pyro_models.protovae.objectives.base import Objective
from pyro_models.protovae.objectives.baselines import AnnealedVAE
from pyro_models.protovae.objectives.prototypical import Prototypical
from pyro_models.runtime.training.history import History

CHECK_EVERY = 500
MAX_LATENT_KL = 10.0
"""In nats. A latent reaches it with means 4.5 prior deviations out, or a posterior 36,000 times narrower."""
MIN_DISCRIMINATOR_LOSS = 0.05
"""Chance is 2 log 2 = 1.39. At this loss the discriminator gives the right class about 97.5%."""
AVERAGED_ROWS = 20


class HealthCheck:
    """Warns once if a latent's KL on `images` (B, C, H, W) runs away, and once if the discriminator wins."""

    def __init__(self, vae: Autoencoder, objective: Objective, images: Tensor) -> None:
        self.vae, self.objective, self.images = vae, objective, images
        self._warned: set[str] = set()

    def __call__(self, step: int, history: History) -> None:
        for kind, problem in (("kl", self._runaway_kl()), ("discriminator", _discriminator_win(history))):
            if problem and kind not in self._warned:
                self._warned.add(kind)
                warnings.warn(f"at step {step:,} {problem}", stacklevel=2)

    @torch.no_grad()
    def _runaway_kl(self) -> str | None:
        if isinstance(self.objective, AnnealedVAE):  # whose KL is as large as its capacity asks
            return None
        kl = self.vae.latent_kl(self.images)
        if not kl.max() > MAX_LATENT_KL:
            return None
        detached = isinstance(self.objective, Prototypical) and self.objective.detach_kl
        remedy = "detach_kl=False (--set detach_kl=false)" if detached else "a lower learning rate"
        return (
            f"the KL is running away: latent {int(kl.argmax())} has {float(kl.max()):.0f} nats, where under "
            f"{MAX_LATENT_KL:.0f} is usual; start again with {remedy}"
        )


def _discriminator_win(history: History) -> str | None:
    losses = history.get("discriminator", [])[-AVERAGED_ROWS:]
    if not losses or fmean(losses) >= MIN_DISCRIMINATOR_LOSS:
        return None
    return (
        f"the discriminator has won outright: its loss is {fmean(losses):.2g}, where chance is 1.39, so the "
        "latents are far from independent; try a larger weight for its term (alpha or gamma), or a lower "
        "discriminator_learning_rate"
    )
