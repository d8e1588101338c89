"""The contract of a visualization loss."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from pyro_models.neighbours.graph import NeighbourGraph
from pyro_models.runtime.options import check_not_negative
from pyro_models.runtime.parts import Part, Start


class Visualization(Part):
    """A loss R(X, V) between the latents and the map V, which is the parameter `embedding`.

    The model's factor is exp(-lambda R), with lambda = weight * N * D and R the mean of `point_loss` plus
    `shared_loss`. SVI passes its gradient to X. The map needs hundreds of steps to X's one, so it takes them
    in `improve`, on the same R with X at its posterior mean.

    Args:
        weight: The strength of the map's factor: lambda = weight * N * D.
    """

    steps = 100
    """How many steps of `improve` lay the map out."""
    warm_up = 1
    """A multiplier of the schedule's warm-up."""
    keeps_neighbours = False
    """Whether points that are near in V are near in X, so that V can seed and weigh the clusters.

    Such a map needs only the latents' neighbourhoods, so large data gets a shorter warm-up.
    """
    frozen_loss: Tensor | None = None

    def __init__(self, weight: float = 0.01) -> None:
        super().__init__()
        check_not_negative("weight", weight)
        self.weight = weight

    def setup(self, start: Start) -> None:
        self.embedding = nn.Parameter(start.latents.new_zeros(start.total, start.n_components))

    def point_loss(self, x: Tensor, rows: Tensor, graph: NeighbourGraph) -> Tensor:
        """Each row's part of R.

        Args:
            x: Draws of the batch's latents, (B, Q).
            rows: Their indices among the N points, (B,).
            graph: The fitted points' neighbours and affinities.

        Returns:
            The losses, (B,).
        """
        raise NotImplementedError

    def shared_loss(self) -> Tensor:
        """The part of R that depends on V alone, as a scalar."""
        return self.embedding.new_zeros(())

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Hold V constant in the block, so that it takes no gradient and `shared_loss` is computed once."""
        self.embedding.requires_grad_(False)
        try:
            if not (loss := self.shared_loss()).requires_grad:  # It may have parameters other than V.
                self.frozen_loss = loss
            yield
        finally:
            self.frozen_loss = None
            self.embedding.requires_grad_(True)

    def initialise(self, latents: Tensor, graph: NeighbourGraph) -> None:
        """Give V its first positions. It is called once in a fit, after the warm-up.

        The default makes the first call of `follow`, so an override calls `super().initialise`.

        To choose the positions, write to `self.embedding` after that call. Gradients are off.

        Args:
            latents: The posterior means, (N, Q).
            graph: Their neighbours and affinities.
        """
        self.follow(latents, graph)

    def follow(self, latents: Tensor, graph: NeighbourGraph) -> None:
        """Prepare for a run of `improve`, after the latents have changed or a checkpoint was loaded.

        Args:
            latents: The posterior means, (N, Q).
            graph: Their neighbours and affinities.
        """
        raise NotImplementedError

    def improve(self, step: int) -> None:
        """Move V. `step` counts from 0, and goes on past `steps` while X and V are trained together."""

    def rest(self) -> None:
        """Free whatever only `improve` needs. It is called once in a fit, after the last step."""

    def place(self, x: Tensor, neighbours: Tensor, affinities: Tensor, graph: NeighbourGraph) -> Tensor:
        """Map positions for new latents, given each one's neighbours among the fitted points.

        The default minimises sum_j p_j log(1 + |v - v_j|^2), from the best v_j. Unlike an average, that
        never lands between two groups.

        Args:
            x: The new latents, (B, Q).
            neighbours: The indices of each one's nearest fitted points, (B, k).
            affinities: p_j for those points, (B, k). Each row sums to 1.
            graph: The fitted points' neighbours and affinities.

        Returns:
            The positions, (B, n_components).
        """
        near = self.embedding.detach()[neighbours].to(x)
        costs = (torch.cdist(near, near).square().log1p() * affinities[:, None]).sum(-1)
        position = near.take_along_dim(costs.argmin(1)[:, None, None], 1)
        for _ in range(20):
            pulls = affinities[..., None] / (1 + (near - position).square().sum(-1, keepdim=True))
            position = (pulls * near).sum(1, keepdim=True) / pulls.sum(1, keepdim=True)
        return position[:, 0]

    @torch.no_grad()
    def _start_from(self, positions: Tensor) -> None:
        """Set V, unless a subclass has chosen its own start in `setup` or `follow`."""
        if not self.embedding.any():
            self.embedding.copy_(positions)


def principal_axes(centred: Tensor, count: int) -> Tensor:
    """(Q, count), each signed so that its largest entry is positive. Axes beyond Q are zero."""
    axes = torch.linalg.eigh((centred.T @ centred).double())[1].flip(1)[:, :count].to(centred)
    axes = axes * axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()
    return pad(axes, (0, count - axes.shape[1]))
