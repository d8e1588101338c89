"""UDR (Duan et al. 2020): disentangled codes agree up to order and sign, and entangled ones do not."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata

from pyro_models.errors import InputError
from pyro_models.metrics.codes import Floats

INFORMATIVE_KL = 0.01


def udr(codes: Sequence[ArrayLike], latent_kls: Sequence[ArrayLike]) -> Floats:
    """Unsupervised disentanglement ranking (Duan et al. 2020): each model's median agreement with the rest.

    Args:
        codes: For each of M >= 3 models, its (N, d) codes of the same N examples.
        latent_kls: For each model, the (d,) mean KL of its latents. Those up to 0.01 are ignored.

    Returns:
        (M,) scores in [0, 1].
    """
    if len(codes) < 3:
        raise InputError(f"UDR needs at least 3 models, since two always tie; there are {len(codes)}")
    ranks = [_informative_ranks(*model) for model in zip(codes, latent_kls, strict=True)]
    if len({len(model) for model in ranks}) > 1:
        raise InputError(f"every model must encode the same examples; found {[len(m) for m in ranks]} rows")
    scores = np.full((len(ranks), len(ranks)), np.nan)
    for i, j in combinations(range(len(ranks)), 2):
        scores[i, j] = scores[j, i] = _one_to_one(abs(ranks[i].T @ ranks[j]))
    return np.asarray(np.nanmedian(scores, axis=1))


def _informative_ranks(codes: ArrayLike, latent_kl: ArrayLike) -> Floats:
    """Centred ranks of unit length, whose inner products are Spearman's coefficients."""
    codes, kl = np.asarray(codes, dtype=float), np.asarray(latent_kl, dtype=float)
    if codes.ndim != 2 or kl.shape != codes.shape[1:] or not np.isfinite(codes).all():
        raise InputError(f"expected finite codes (N, d) and KLs (d,); got shapes {codes.shape}, {kl.shape}")
    ranks = rankdata(codes, axis=0)[:, kl > INFORMATIVE_KL] - (len(codes) + 1) / 2
    return np.asarray(ranks / np.linalg.norm(ranks, axis=0).clip(min=1e-12))


def _one_to_one(similarity: Floats) -> float:
    """max^2 / sum, averaged over the rows and over the columns."""
    if not similarity.size:
        return 0.0
    sides = (similarity, similarity.T)
    return float(np.mean([np.mean(side.max(1) ** 2 / side.sum(1).clip(min=1e-12)) for side in sides]))
