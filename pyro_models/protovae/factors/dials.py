"""From latents to dials, one for each factor, and back: the rings' angles, then an autoregressive flow.

Each further dial is the quantile of one latent given the earlier dials, which takes out what those explain
of it. A latent that they mostly explain gets no dial, and is decoded as its conditional mean.
"""

import math
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.distributions import Normal

from pyro_models.errors import InputError
from pyro_models.protovae.factors.rings import angles, find_rings
from pyro_models.protovae.objectives.divergence import ACTIVE_KL

MIN_IMAGES, MAX_DIALS = 50, 32
MIN_RESIDUAL_VARIANCE = 0.5
"""A latent gets a dial if the earlier dials leave this share of its variance unexplained."""
MIN_GAIN = 0.02
"""In nats, on held-out rows. A latent that is predicted less stays as it is, free of the fit's noise."""
KNOTS, REACH = 41, 3.0
WIDTH, STEPS, BATCH, RATE, CHECK_EVERY = 64, 600, 256, 0.02, 25


class Conditional(nn.Module):
    """A normal for each standardised latent, given the earlier dials. It starts as N(0, 1)."""

    def __init__(self, inputs: int, latents: int) -> None:
        super().__init__()
        last = nn.Linear(WIDTH, 2 * latents)
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
        self.layers = nn.Sequential(
            nn.Linear(inputs, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU(), last
        )

    def forward(self, context: Tensor) -> Normal:
        loc, log_scale = self.layers(context).chunk(2, dim=1)
        return Normal(loc, log_scale.clamp(-2.5, 2).exp(), validate_args=False)


class Dials(nn.Module):
    """Latents (N, d) to dials (N, rings + lines) in [0, 1]. `active` of the d latents are in use."""

    mean: Tensor
    std: Tensor
    active: Tensor
    planes: Tensor
    chosen: Tensor
    """(lines,): the active latent from which each dial that is not a ring is read."""
    quantiles: Tensor

    def __init__(self, dim: int, active: int, rings: int, lines: int) -> None:
        super().__init__()
        self.sizes, self.count = (dim, active, rings, lines), rings + lines
        shapes = {"mean": (dim,), "std": (dim,), "planes": (rings, active, 2), "quantiles": (lines, KNOTS)}
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))
        self.register_buffer("active", torch.zeros(active, dtype=torch.long))
        self.register_buffer("chosen", torch.zeros(lines, dtype=torch.long))
        self.conditionals = nn.ModuleList(Conditional(1 + 2 * rings + k, active) for k in range(lines + 1))

    def forward(self, latents: Tensor) -> Tensor:
        z = ((latents - self.mean) / self.std)[:, self.active]
        around = angles(z, self.planes)
        context, dials = _context(around), [around / (2 * math.pi) + 0.5]
        for conditional, j, knots in zip(self.conditionals, self.chosen, self.quantiles, strict=False):
            residual = _residual(conditional(context), z)[:, j]
            dials.append(_interpolate(residual, knots, _levels(z))[:, None])
            context = _extended(context, residual)
        return torch.cat(dials, dim=1)

    def latents(self, dials: Tensor) -> Tensor:
        rings = len(self.planes)
        context, known = _context(2 * math.pi * (dials[:, :rings] - 0.5)), []
        for k, (j, knots) in enumerate(zip(self.chosen, self.quantiles, strict=True)):
            given, residual = (
                self.conditionals[k](context),
                _interpolate(dials[:, rings + k], _levels(dials), knots),
            )
            known.append((j, given.loc[:, j] + given.scale[:, j] * residual))
            context = _extended(context, residual)
        z: Tensor = self.conditionals[-1](context).loc.clone()
        for j, values in known:
            z[:, j] = values
        return self.mean + self.std * z.new_zeros(len(z), len(self.mean)).index_copy(1, self.active, z)


@torch.no_grad()
def find_dials(latents: Tensor, kl: Tensor) -> Dials:
    """Fit to posterior means (N, d) on the CPU. `kl` (d,) says how much each latent holds."""
    if len(latents) < MIN_IMAGES:
        raise InputError(f"finding factors needs at least {MIN_IMAGES} images, and there are {len(latents)}")
    std, mean = torch.std_mean(latents, 0)
    active = ((kl > ACTIVE_KL) & (std > 1e-4)).nonzero()[:, 0]
    if not len(active):
        raise InputError("no latent is in use, so there are no factors to find; train for longer")
    std = std.clamp(min=1e-4)
    z, kl = ((latents - mean) / std)[:, active], kl[active]
    planes = find_rings(z, kl)
    context, free = _context(angles(z, planes)), torch.ones(len(active), dtype=torch.bool)
    chosen: list[int] = []
    conditionals, quantiles = [], []
    while True:
        conditionals.append(conditional := _fit_conditional(context, z))
        given = conditional(context)
        variance = (z - given.loc).var(0)
        free &= variance > MIN_RESIDUAL_VARIANCE
        if not free.any() or len(planes) + len(chosen) >= MAX_DIALS:
            break
        # What a latent adds to the earlier dials, in nats.
        chosen.append(j := int(torch.where(free, kl + variance.log() / 2, -math.inf).argmax()))
        free[j], residual = False, _residual(given, z)[:, j]
        quantiles.append(residual.quantile(_levels(z)).tolist())
        context = _extended(context, residual)

    dials = Dials(len(mean), len(active), len(planes), len(chosen))
    dials.mean, dials.std, dials.active, dials.planes = mean, std, active, planes
    dials.chosen, dials.quantiles = torch.tensor(chosen).long(), torch.tensor(quantiles).view(-1, KNOTS)
    dials.conditionals = nn.ModuleList(conditionals)
    return dials


@torch.enable_grad()
def _fit_conditional(context: Tensor, z: Tensor) -> Conditional:
    """By maximum likelihood, keeping the weights that do best on a fifth of the rows, which are held out."""
    network, held = Conditional(context.shape[1], z.shape[1]), len(z) // 5
    optimiser, best, least = torch.optim.Adam(network.parameters(), fused=True), network, math.inf
    for step in range(STEPS + 1):
        if step % CHECK_EVERY == 0:
            loss = -network(context[:held]).log_prob(z[:held]).mean().item()
            best, least = (deepcopy(network), loss) if loss < least else (best, least)
        rows = torch.randint(held, len(z), (BATCH,))
        optimiser.param_groups[0]["lr"] = RATE * (1 - step / STEPS)
        optimiser.zero_grad()
        (-network(context[rows]).log_prob(z[rows]).mean()).backward()
        optimiser.step()
    gains = (best(context[:held]).log_prob(z[:held]) - Normal(0, 1).log_prob(z[:held])).mean(0)
    for weights in best.layers[-1].parameters():
        weights.detach()[(gains < MIN_GAIN).repeat(2)] = 0
    return best


def _context(around: Tensor) -> Tensor:
    """The column of zeros gives the first network an input where there are no rings."""
    return torch.cat([around.new_zeros(len(around), 1), around.cos(), around.sin()], dim=1)


def _residual(given: Normal, z: Tensor) -> Tensor:
    return (z - given.loc) / given.scale


def _extended(context: Tensor, residual: Tensor) -> Tensor:
    return torch.column_stack([context, residual.clamp(-REACH, REACH)])


def _levels(like: Tensor) -> Tensor:
    return torch.linspace(0, 1, KNOTS, device=like.device)


def _interpolate(x: Tensor, knots: Tensor, values: Tensor) -> Tensor:
    right = torch.searchsorted(knots, x.contiguous()).clamp(1, len(knots) - 1)
    share = (x - knots[right - 1]) / (knots[right] - knots[right - 1]).clamp(min=1e-9)
    return torch.lerp(values[right - 1], values[right], share.clamp(0, 1))
