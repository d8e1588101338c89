"""q(z) as a table of every point's probability of every component."""

import torch
from torch import Tensor

from pyro_models.clustering.assignments import NEGLIGIBLE_LOGIT, Assignments, Evidence
from pyro_models.runtime.parts import Start

POINTS_PER_COMPONENT = 12


class DenseAssignments(Assignments):
    """q(z_n = k) = softmax(logits[n])_k over all K components, whose grouping is fixed at `cluster_of`."""

    logits: Tensor

    def setup(self, start: Start) -> None:
        super().setup(start)
        self.register_buffer("logits", start.latents.new_empty(len(start.latents), start.truncation))
        self.assign(self.cluster_of.new_zeros(len(start.latents)))
        if start.groups is not None:
            self.register_buffer("tilts", torch.zeros_like(self.logits))

    def candidates(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.logits.index_select(0, rows)
        return torch.arange(logits.shape[1], device=logits.device).expand_as(logits), logits

    def assign(self, components: Tensor) -> None:
        self.logits = torch.full_like(self.logits, NEGLIGIBLE_LOGIT).scatter_(1, components[:, None], 0.0)

    def responsibilities(self) -> Tensor:
        return self.logits.softmax(1)

    def seed(self, evidence: Evidence) -> None:
        self.scatter(evidence)

    def conclude(self, evidence: Evidence) -> None:
        self.weigh_groups(evidence.prior, self.logits)

    def scatter(self, evidence: Evidence, clusters: Tensor | None = None) -> None:
        """Cut the points into many small components, none of which spans two of the given clusters."""
        points = len(self.logits)
        count = min(len(self.cluster_of), max(points // POINTS_PER_COMPONENT, min(8, points // 2)))
        self.assign(evidence.cells(count, clusters))
