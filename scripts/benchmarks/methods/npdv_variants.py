"""The ablations: NPDV with one part changed. Each is a method of the benchmark, under its name here.

Changing the code in this file makes every variant, though not the default model, run again.
"""

from collections.abc import Callable
from functools import partial

from benchmarks.methods.npdv_method import Estimator

CHANGES = (
    "literal",
    "pca",
    "rbf",
    "depth-1",
    "depth-3",
    "normal-prior",
    "map-afterwards",
    "no-rows",
    "no-denoising",
    "euclidean",
    "no-outline",
    "fixed-perplexity",
    "plain-dp",
    "first-clustering",
    "no-agreement",
    "no-antithetic",
)


def variant(change: str, seed: int) -> Estimator:
    # Imported here, so that --help needs no torch.
    from gpytorch.kernels import RBFKernel

    from pyro_models.clustering import MeanField, NeighbourAgreement, PartitionPosterior
    from pyro_models.kernels import ARD, NNGPReLUKernel
    from pyro_models.npdv import NPDV, Schedule, presets
    from pyro_models.priors import StandardNormal
    from pyro_models.visualization import TSNE, NeighbourGraph

    if change == "literal":
        return presets.literal(random_state=seed)
    options = {
        # Untrained, the latents are the principal components, and a linear kernel reconstructs as PCA does.
        "pca": {"kernel": ARD(NNGPReLUKernel, depth=0), "schedule": Schedule(warm_up=0, round_steps=0)},
        "rbf": {"kernel": ARD(RBFKernel)},
        "depth-1": {"kernel": ARD(NNGPReLUKernel, depth=1)},
        "depth-3": {"kernel": ARD(NNGPReLUKernel, depth=3)},
        "normal-prior": {"prior": StandardNormal()},
        "map-afterwards": {"visualization": TSNE(weight=0)},
        "no-rows": {"graph": NeighbourGraph(data_weight=0)},
        "no-denoising": {"graph": NeighbourGraph(denoise=False)},
        "euclidean": {"graph": NeighbourGraph(angular=False)},
        "no-outline": {"visualization": TSNE(outline=0)},
        "fixed-perplexity": {"visualization": TSNE(adaptive=False)},
        "plain-dp": {"clustering": MeanField(), "max_clusters": 40},
        "first-clustering": {"clustering": NeighbourAgreement()},
        "no-agreement": {"clustering": PartitionPosterior(temperature=1, agreement=0)},
        "no-antithetic": {"schedule": Schedule(antithetic=False)},
    }[change]
    model: Estimator = NPDV(random_state=seed).set_params(**options)  # type: ignore[arg-type]
    return model


VARIANTS: dict[str, Callable[[int], Estimator]] = {f"npdv-{c}": partial(variant, c) for c in CHANGES}
