"""The textbook posterior of a mixture (Blei and Jordan 2006), with merge moves."""

import torch
from torch import Tensor

from pyro_models.clustering.assignments import Evidence, normalised
from pyro_models.clustering.dense import DenseAssignments
from pyro_models.priors.components import Statistics

SWEEPS = 10
PARTNERS = 3


class MeanField(DenseAssignments):
    """A cluster for each component: q(z_n = k) is proportional to exp(E log pi_k + E log N(x_n | k))."""

    counts_new_clusters = True

    def update(self, evidence: Evidence) -> None:
        for _ in range(SWEEPS):
            self.sweep(evidence)
        self._merge(evidence)
        self.sweep(evidence)

    def sweep(self, evidence: Evidence) -> None:
        # Sticks favour the first components, so the bound is highest with the largest first.
        responsibilities = self.responsibilities()
        responsibilities = responsibilities[:, responsibilities.sum(0).argsort(descending=True, stable=True)]
        evidence.update_prior(responsibilities)
        self.logits = evidence.logits()

    def _merge(self, evidence: Evidence) -> None:
        """Try each component with those it overlaps most, and keep every merge that raises the bound."""
        weights = self.responsibilities().double()
        seen = evidence.statistics(weights)
        overlap = (weights.T @ weights / seen.counts.clamp(min=1e-9)).fill_diagonal_(0).T
        partners = overlap.topk(min(PARTNERS, len(overlap) - 1)).indices.tolist()
        score = evidence.prior.log_evidence(seen)
        for gone in seen.counts.argsort().tolist():
            for kept in partners[gone]:
                if kept == gone or min(seen.counts[gone], seen.counts[kept]) < 1e-3:
                    continue
                merged = Statistics(*(_moved(sums, gone, kept) for sums in vars(seen).values()))
                pair = weights[:, [gone, kept]]
                entropy_lost = torch.special.entr(pair).sum() - torch.special.entr(pair.sum(1)).sum()
                if (new_score := evidence.prior.log_evidence(merged)) - entropy_lost > score:
                    weights[:, kept], weights[:, gone] = pair.sum(1), 0
                    seen, score = merged, new_score
                    break
        self.logits = normalised(weights.log()).to(self.logits)


def _moved(sums: Tensor, source: int, target: int) -> Tensor:
    sums = sums.clone()
    sums[target], sums[source] = sums[target] + sums[source], 0
    return sums
