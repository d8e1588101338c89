"""Every disentanglement score of one encoder, by disentanglement_lib's protocol or a quick one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pyro_models.metrics.codes import Classes, Labelled
from pyro_models.metrics.fixed_factor import GROUP_SIZE, beta_vae_score, factor_vae_score
from pyro_models.metrics.information import infomec, mig
from pyro_models.metrics.predictors import QUICK_STAGES, QUICK_TEST, QUICK_TRAIN, dci, sap

Encode = Callable[[Classes], ArrayLike]
"""From rows of factor classes (n, k) to the codes (n, d) of the observations that have them."""


@dataclass(frozen=True)
class ScoringProtocol:
    """How many points each score uses.

    Args:
        name: Recorded with the scores.
        n_train: Training points for the BetaVAE, FactorVAE, MIG and SAP scores.
        n_test: Their test points.
        dci_train: Training points for DCI.
        dci_test: Its test points.
        dci_stages: Its boosting stages.
        infomec_points: Points for InfoMEC.
        whole_grid: Whether the BetaVAE and FactorVAE scores draw from the whole grid, or from the sampled
            points.
        further: Whether to add SAP and InfoMEC, which the paper's tables lack.
    """

    name: str
    n_train: int = 10_000
    n_test: int = 5_000
    dci_train: int = 10_000
    dci_test: int = 5_000
    dci_stages: int = 100
    infomec_points: int = 10_000
    whole_grid: bool = True
    further: bool = True


FULL = ScoringProtocol("full")
QUICK = ScoringProtocol(
    "quick",
    dci_train=QUICK_TRAIN,
    dci_test=QUICK_TEST,
    dci_stages=QUICK_STAGES,
    infomec_points=3_000,
    whole_grid=False,
)


def sample_codes(encode: Encode, sizes: Sequence[int], count: int, seed: int = 0) -> Labelled:
    """Draw factors uniformly with replacement, and encode each distinct draw once."""
    return _encoded(encode, sizes, np.random.default_rng(seed).integers(math.prod(sizes), size=count))


def score_encoder(
    encode: Encode, sizes: Sequence[int], protocol: ScoringProtocol = FULL, seed: int = 0
) -> dict[str, Any]:
    """Every disentanglement score of one encoder.

    Args:
        encode: Maps (n, k) factor classes to the (n, d) codes of the observations that have them.
        sizes: The number of classes of each of the k factors.
        protocol: `FULL`, `QUICK` or a `ScoringProtocol` of your own.
        seed: Seeds the random draws.

    Returns:
        The scores by name, ready for JSON, and under "samples" the counts behind them.
    """
    n_train, n_test = protocol.n_train, protocol.n_test
    points = sample_codes(encode, sizes, n_train + n_test, seed)
    pool = _encoded(encode, sizes, np.arange(math.prod(sizes))) if protocol.whole_grid else points
    trees = dci(
        *points, n_train=protocol.dci_train, n_test=protocol.dci_test, stages=protocol.dci_stages, seed=seed
    )
    further: dict[str, float] = {}
    counts = {}
    if protocol.further:
        few = slice(protocol.infomec_points)
        information = infomec(points.codes[few], points.factors[few], seed=seed)
        further["sap"] = sap(*points, n_train=n_train, n_test=n_test, seed=seed)
        further |= {f"infomec_{part}": value for part, value in information._asdict().items()}
        counts = {"sap": {"train": n_train, "test": n_test}, "infomec": {"train": protocol.infomec_points}}
    groups = {"train": n_train, "test": n_test, "group_size": GROUP_SIZE, "drawn_from": len(pool.codes)}
    return {
        "factor_vae": factor_vae_score(*pool, n_train=n_train, n_test=n_test, seed=seed),
        "beta_vae": beta_vae_score(*pool, n_train=n_train, n_test=n_test, seed=seed),
        "dci": trees.disentanglement,
        "dci_completeness": trees.completeness,
        "dci_informativeness": trees.informativeness,
        "mig": mig(points.codes[:n_train], points.factors[:n_train]),
        **further,
        "protocol": protocol.name,
        "samples": {
            "factor_vae": groups,
            "beta_vae": groups,
            "dci": {"train": protocol.dci_train, "test": protocol.dci_test, "stages": protocol.dci_stages},
            "mig": {"train": n_train},
            **counts,
        },
    }


def _encoded(encode: Encode, sizes: Sequence[int], cells: Classes) -> Labelled:
    distinct, inverse = np.unique(cells, return_inverse=True)
    factors = np.stack(np.unravel_index(distinct, sizes), axis=1)
    pieces = np.array_split(factors, math.ceil(len(factors) / 4096))
    codes = np.concatenate([np.asarray(encode(piece), dtype=float) for piece in pieces])
    return Labelled(codes[inverse], factors[inverse])
