"""Each move of `MeanField` leaves an optimum in which coordinate ascent stays."""

import numpy as np
import pytest
import torch
from sklearn.metrics import adjusted_rand_score

from pyro_models.clustering import MeanField, mean_field
from pyro_models.clustering.assignments import Evidence
from pyro_models.priors import DirichletProcess, NormalWishart
from pyro_models.runtime.parts import Start
from pyro_models.runtime.seeding import seeded

MOVES = ("_merged", "_split", "_born")
RNG = np.random.default_rng(0)


def updated(x, start, family, updates=3):
    x = torch.tensor((x - x.mean(0)) / x.std(0))
    prior, assignments = DirichletProcess(components=family), MeanField()
    for part in (prior, assignments):
        part.setup(Start(x, x, x, torch.ones(2), 2, 12))
    assignments.assign(torch.as_tensor(start))
    evidence, bounds = Evidence(prior, x, torch.zeros_like(x), None, x), []
    with seeded(0, x.device):
        for _ in range(updates):
            assignments.update(evidence)
            weights = assignments.responsibilities().numpy()
            bounds.append(mean_field._bound(evidence, weights[:, weights.sum(0) > 1e-6]))
    return assignments.logits.argmax(1), bounds


def groups(sizes, centres):
    classes = np.repeat(np.arange(len(sizes)), sizes)
    return np.array(centres)[classes] + RNG.normal(size=(len(classes), 2)), classes


def halved():
    x, classes = groups([300, 300], [(0, 0), (12, 12)])
    return x, classes, 2 * classes + (x[:, 0] > 12 * classes)


def joined(sizes):
    x, classes = groups(sizes, [(0, 0), (12, 12)])
    return x, classes, 0 * classes


@pytest.mark.parametrize(
    ("move", "case"), [("_merged", halved()), ("_split", joined([200, 200])), ("_born", joined([400, 9]))]
)
def test_a_move_finds_the_groups_that_sweeps_alone_miss(move, case, monkeypatch):
    x, classes, start = case
    for other in set(MOVES) - {move}:
        monkeypatch.setattr(mean_field, other, lambda *_: None)
    assert adjusted_rand_score(classes, updated(x, start, NormalWishart(0.1, 0.0, 0.1))[0]) > 0.99
    monkeypatch.setattr(mean_field, move, lambda *_: None)
    assert adjusted_rand_score(classes, updated(x, start, NormalWishart(0.1, 0.0, 0.1))[0]) < 0.7


@pytest.mark.parametrize("start", [1, 10])
def test_the_bound_rises_to_the_same_groups_from_below_and_above(start):
    x, classes = groups([80] * 4, [(0, 0), (10, 0), (0, 10), (10, 10)])
    found, bounds = updated(
        x, np.argsort(x[:, 0]).argsort() * start // len(x), NormalWishart(0.1, 0.0, 0.1), 8
    )
    assert (np.diff(bounds) > -1e-3).all()
    assert adjusted_rand_score(classes, found) > 0.99
