import numpy as np
import pytest
import torch

from pyro_models.metrics import knn_accuracy
from pyro_models.visualization import UMAP, umap


@pytest.fixture(scope="module")
def rings(quick):
    """Generated: two linked rings, which no linear map parts."""
    angles, ring = np.random.default_rng(0).permutation(120) * np.pi / 60, np.arange(120) % 2
    rows = np.c_[np.cos(angles) + ring, np.sin(angles) * ring, np.sin(angles) * (1 - ring)]
    return quick(visualization=UMAP(), max_clusters=20).fit(rows), ring


def test_the_map_parts_linked_rings(rings):
    model, ring = rings
    assert knn_accuracy(model.embedding_, ring, 5) > 0.97


def test_loss_and_gradient_average_to_the_sum_over_all_pairs(rings, monkeypatch):
    model = rings[0].model_
    part, x = model.visualization, rings[0].fitted_.moments[0]
    part.follow(x, model.graph)
    v = part.embedding
    squares = (v[:, None] - v).square().sum(-1)[~torch.eye(120, dtype=torch.bool)]
    repulsion = -part.repulsion * (1 - 1 / (1 + squares + umap.SOFTENING)).log().mean()
    exact = torch.autograd.grad(part.point_loss(x, model.data.rows, model.graph).mean() + repulsion, v)[0]
    pushes = torch.autograd.grad(part.shared_loss(), v)[0]

    monkeypatch.setattr(umap, "NEGATIVES", 20_000)
    assert part.shared_loss().item() == pytest.approx(repulsion.item(), rel=0.02)
    assert (part.gradient() - exact).norm() < 0.05 * pushes.norm()
