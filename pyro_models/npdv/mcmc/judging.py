"""How far a guide is from MCMC's draws, in terms that the model's symmetries leave alone."""

import math

import torch
from pyro.ops.stats import effective_sample_size, split_gelman_rubin
from torch import Tensor

from pyro_models.kernels.relevance import inverse_lengthscales
from pyro_models.npdv.program import Program

PAIRS, GUIDE_DRAWS = 1000, 500


@torch.no_grad()
def judge_latents(program: Program, x: Tensor) -> dict[str, float]:
    """`Reference`'s figures for the draws `x`, (C, S, N, Q)."""
    pairs = torch.triu_indices(x.shape[2], x.shape[2], 1, device=x.device)
    first, second = pairs[:, torch.randperm(pairs.shape[1], device=x.device)[:PAIRS]]
    q = program.guide.latents(program.data)
    guide = torch.cat([q.sample((GUIDE_DRAWS // 10,)) for _ in range(10)])
    scales = inverse_lengthscales(program.model.kernel, guide[0])

    def distances(draws: Tensor) -> Tensor:
        return torch.stack([((draw[first] - draw[second]) * scales).norm(dim=1) for draw in draws]).double()

    found, claimed = distances(x.flatten(0, 1)), distances(guide)
    by_chain, spread = found.unflatten(0, x.shape[:2]), found.std(0)
    # The estimate has no bound, and can be negative, where successive draws alternate. Stan caps it alike.
    sizes, most = effective_sample_size(by_chain), len(found) * math.log10(len(found))
    return {
        "r_hat": float(split_gelman_rubin(by_chain).quantile(0.95)),
        "effective_draws": float(sizes.masked_fill((sizes < 0) | (sizes > most), most).quantile(0.05)),
        "std_ratio": float((claimed.std(0) / spread).median()),
        "mean_error": float(((claimed.mean(0) - found.mean(0)).abs() / spread).median()),
    }


@torch.no_grad()
def judge_assignments(program: Program, z: Tensor | None) -> dict[str, float]:
    """`Reference`'s figures for the draws `z`, (C, S, N)."""
    if z is None:
        return {"co_clustering_error": math.nan, "co_clustering_noise": math.nan}
    clustering, count = program.model.clustering, z.shape[-1]
    components, logits = clustering.candidates(program.data.rows)
    q = logits.new_zeros(count, len(clustering.cluster_of)).scatter_add_(1, components, logits.softmax(1))
    draws, apart = z.flatten(0, 1), ~torch.eye(count, dtype=torch.bool, device=z.device)

    def together(draws: Tensor) -> Tensor:
        return sum((draw[:, None] == draw for draw in draws), q.new_zeros(())) / len(draws)

    first, second = map(together, draws.chunk(2))
    return {
        "co_clustering_error": float((q @ q.T - together(draws))[apart].abs().mean()),
        "co_clustering_noise": float((first - second)[apart].abs().mean()),
    }
