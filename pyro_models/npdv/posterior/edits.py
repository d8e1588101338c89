"""The user's names, merges and resolution, which lie over the posterior and never change it.

An edit holds a sample of a cluster's points and not its number, so it means the same at any resolution.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyro_models.clustering.trees import Indices

SAMPLE = 64
Sample = list[int]


@dataclass(frozen=True)
class Edit:
    """What one `undo` takes back. `names` are all that hold after it."""

    resolution: float | None = None
    merges: Sequence[Sequence[Sample]] = ()
    names: Sequence[tuple[Sample, Any]] = ()


@dataclass(frozen=True)
class Edits:
    """The `steps`, oldest first; and the clusters that `extend` has `kept`, in order, with their names."""

    steps: Sequence[Edit] = ()
    kept: Sequence[tuple[Sample, Any]] = ()
    first_points: int | None = None
    """After `extend`, the number of points in the first fit, which the history is of."""

    @classmethod
    def restored(cls, saved: Mapping[str, Any]) -> "Edits":
        return cls([Edit(**step) for step in saved["steps"]], saved["kept"], saved.get("first_points"))

    @property
    def resolution(self) -> float:
        return next((step.resolution for step in reversed(self.steps) if step.resolution), 1.0)

    @property
    def named(self) -> Sequence[tuple[Sample, Any]]:
        return self.steps[-1].names if self.steps else self.kept

    @property
    def renumbers(self) -> bool:
        return bool(self.kept) or any(step.merges for step in self.steps)

    def numbers(self, labels: Indices) -> Indices:
        """The edited number of each cluster of the points' `labels`. A merged one takes its first's place."""
        places = np.arange(labels.max() + 1) + len(self.kept)
        for number, (sample, _) in reversed(list(enumerate(self.kept))):
            places[holder(labels, sample)] = number
        for merge in (merge for step in self.steps for merge in step.merges):
            joined = places[[holder(labels, sample) for sample in merge]]
            places[np.isin(places, joined)] = joined.min()
        return np.unique(places, return_inverse=True)[1]

    def names(self, labels: Indices, known: NDArray[np.object_]) -> NDArray[np.object_]:
        """Each edited cluster's name or None; before any edit, its `known` one. Merged names are joined."""
        if not self.steps and not self.kept:
            return known
        held: list[list[Any]] = [[] for _ in known]
        for sample, name in self.named:
            if name is not None and name not in (names := held[holder(labels, sample)]):
                names.append(name)
        found: NDArray[np.object_] = np.full(len(known), None)
        found[:] = [" + ".join(map(str, names)) if names[1:] else next(iter(names), None) for names in held]
        return found


def sample_of(labels: Indices, cluster: int) -> Sample:
    """Points spread evenly over a cluster."""
    members = np.flatnonzero(labels == cluster)
    return list(members[np.linspace(0, len(members) - 1, min(SAMPLE, len(members))).astype(int)].tolist())


def holder(labels: Indices, sample: Sample) -> int:
    return int(np.bincount(labels[sample]).argmax())
