"""Where a fit starts: the distinct rows as features, and their principal components as latents."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyro_models.data.dataset import Matrix
from pyro_models.errors import InputError
from pyro_models.likelihoods import SparseGP
from pyro_models.npdv.inputs.encoding import WIDE, Encoding
from pyro_models.npdv.inputs.side.covariate_start import without_covariates
from pyro_models.npdv.inputs.validation import MAX_DENSE_CELLS
from pyro_models.runtime.products import inner_products
from pyro_models.runtime.shards import Shard

LATENT_DIM = 48
SAMPLE = 20_000


def observed(
    values: Matrix, encoding: Encoding, likelihood: SparseGP, dtype: type[np.floating[Any]] = np.float32
) -> tuple[Tensor, Tensor]:
    """`features` and `y`, as `Start` describes them."""
    width = len(encoding.columns)
    if likelihood.observes_features:
        width = encoding.basis.shape[1] or width
    if values.shape[0] * width > MAX_DENSE_CELLS:
        raise InputError(f"{values.shape[0]:,} rows of {width:,} features exceed {MAX_DENSE_CELLS:,} cells")
    y = torch.from_numpy(encoding.encode(likelihood.as_real(values), dtype))
    features = y.nan_to_num() if y.sum().isnan() else y
    if not likelihood.observes_features:
        y = torch.from_numpy(encoding.narrow(values).astype(dtype))
    return features, y


def first_latents(
    features: Tensor, count: int | None, covariates: Tensor | None, shard: Shard | None = None
) -> tuple[Tensor, Tensor]:
    """As `principal_components`, of what a first estimate of the covariates' effect leaves."""
    if covariates is None:
        return principal_components(features, count, shard)
    wanted = max(count or 0, LATENT_DIM) + min(covariates.shape[1], LATENT_DIM)
    scores, spreads = principal_components(features, min(wanted, *features.shape))
    return principal_components(without_covariates(scores * spreads, covariates), count)


def principal_components(
    features: Tensor, count: int | None, shard: Shard | None = None
) -> tuple[Tensor, Tensor]:
    """Scores of variance 1, (N, Q), and their spreads in the data, (Q,).

    Without a `count`, Q is the data's rank, up to LATENT_DIM. Dimensions beyond the rank start as noise.
    The axes for a `shard` of a large fit come from a sample of all the points.
    """
    sample = shard.take(features, shard.spaced(SAMPLE, features.device)) if shard else features
    rows, columns = sample.shape
    wanted = count or LATENT_DIM
    if columns <= WIDE // 2:
        variances, axes = torch.linalg.eigh((sample.T @ sample).double() / rows)
        spreads, axes = variances.flip(0).clamp(min=0).sqrt().to(features), axes.flip(1).to(features)
    else:
        _, singular, axes = torch.svd_lowrank(sample, min(2 * wanted, rows, columns), niter=6)
        spreads = singular / rows**0.5
    if shard:
        shard.ranks.broadcast(spreads, axes)
    rank = min(wanted, int((spreads > 2e-3 * spreads[0]).sum()))
    axes = axes[:, :rank]
    axes = axes * axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()
    scores, spreads = inner_products(features, axes.T).div_(spreads[:rank]), spreads[:rank]
    if not (spare := (count or rank) - rank):
        return scores, spreads
    noise = 0.1 * torch.randn(len(scores), spare, dtype=scores.dtype, device=scores.device)
    return torch.cat([scores, noise], 1), torch.cat([spreads, 0.01 * spreads[:1].expand(spare)])
