"""Draws from a guide's distribution: antithetic ones, and those that stand in for closed-form moments."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from pyro.poutine.messenger import Messenger
from torch import Tensor, distributions
from torch.distributions import Distribution, Independent, TransformedDistribution

from pyro_models.runtime.parts import Batch
from pyro_models.runtime.seeding import seeded

GAUSSIANS = (distributions.Normal, distributions.MultivariateNormal, distributions.LowRankMultivariateNormal)
RANDOM_DRAWS, STRATIFIED_DRAWS = 2048, 128
BLOCK_NUMBERS = 2**18
"""About how many numbers are drawn at once."""


class Mirrored(Messenger):
    """Reflects the Gaussian noise behind each draw, or behind that of the site `name` alone."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self.name = name

    def _pyro_sample(self, site: Any) -> None:
        if self.name in (None, site["name"]) and site["value"] is None:
            site["value"] = _mirrored(site["fn"])


def closed_form_moments(q: Distribution) -> tuple[Tensor, Tensor] | None:
    try:
        return q.mean.detach(), q.variance.detach()
    except NotImplementedError:
        return None


@torch.no_grad()
def sampled_moments(guide: Callable[[Batch], Distribution], batch: Batch, dims: int) -> tuple[Tensor, Tensor]:
    """The mean and variance of `guide(batch)`, each (B, Q), by a block of rows at a time."""
    size = max(1, BLOCK_NUMBERS // (STRATIFIED_DRAWS * dims))
    blocks = (batch.take(slice(first, first + size)) for first in range(0, len(batch.rows), size))
    with seeded(0, batch.rows.device):
        noise = _stratified_noise(dims).to(batch.rows.device)
        means, variances = zip(*(moments_of(_draws(guide(block), noise)) for block in blocks), strict=True)
    return torch.cat(means), torch.cat(variances)


def random_draws(q: Distribution, numbers: int) -> Iterator[Tensor]:
    """At least RANDOM_DRAWS draws, in blocks. Each draw takes about `numbers` numbers to make."""
    count = min(RANDOM_DRAWS, max(1, BLOCK_NUMBERS // numbers))
    return (q.rsample(torch.Size([count])) for _ in range(0, RANDOM_DRAWS, count))


def moments_of(blocks: Iterable[Tensor]) -> tuple[Tensor, Tensor]:
    """The mean and variance over the first dimension of all the blocks."""
    sums: Any = 0
    count = 0
    for draws in blocks:
        sums = sums + torch.stack([draws.double().sum(0), draws.double().square_().sum(0)])
        count += len(draws)
    mean, square = sums / count
    return mean.to(draws), (square - mean.square()).clamp(min=0).to(draws)


def _draws(q: Distribution, noise: Tensor) -> Iterable[Tensor]:
    """A transformed diagonal Gaussian gets the same stratified noise in every row, so few draws suffice."""
    base, transforms = _unwrapped(q)
    shape = q.batch_shape + q.event_shape
    if not isinstance(base, distributions.Normal) or base.batch_shape != shape:
        return random_draws(q, shape.numel())
    return [_pushed(base.loc + base.scale * noise[:, None].to(base.loc), transforms)]


def _stratified_noise(dims: int) -> Tensor:
    """(S, Q): a Latin hypercube of antithetic pairs. Its columns have variance 1, and little correlation."""
    half = STRATIFIED_DRAWS // 2
    levels = torch.special.ndtri(0.5 + (torch.arange(half, device="cpu") + 0.5) / STRATIFIED_DRAWS)
    noise = torch.randn(half, dims, device="cpu")
    for _ in range(5):
        left, _, right = torch.linalg.svd(noise, full_matrices=False)
        orthogonal = left @ right
        noise = orthogonal.sign() * levels[orthogonal.abs().argsort(0).argsort(0)]
    scaled: Tensor = torch.cat([noise, -noise]) / levels.square().mean().sqrt()
    return scaled


def _mirrored(q: Any) -> Tensor | None:
    """None where no Gaussian noise is known to lie behind `q`."""
    if hasattr(q, "mirrored"):
        return q.mirrored()  # type: ignore[no-any-return]
    base, transforms = _unwrapped(q)
    return _pushed(2 * base.mean - base.rsample(), transforms) if isinstance(base, GAUSSIANS) else None


def _unwrapped(q: Distribution) -> tuple[Distribution, list[Any]]:
    """The distribution of the noise, and the transforms that make a draw of it."""
    transforms: list[Any] = []
    while isinstance(q, Independent | TransformedDistribution):
        if isinstance(q, TransformedDistribution):
            if type(q).rsample is not TransformedDistribution.rsample:
                break
            transforms = [*q.transforms, *transforms]
        q = q.base_dist
    return q, transforms


def _pushed(values: Tensor, transforms: list[Any]) -> Tensor:
    for transform in transforms:
        values = transform(values)
    return values
