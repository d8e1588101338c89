"""Groups of rows so far apart that the gaps between them would hide all other structure.

Each group is translated towards the others for the fit. That keeps the distances within it, and its density.

It applies to dense rows under the Gaussian likelihood. Imputed and generated rows are in the data's units.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import softmax

from pyro_models.data.dataset import Matrix
from pyro_models.npdv.inputs.encoding import Floats
from pyro_models.npdv.inputs.far_rows import SAMPLE_CELLS
from pyro_models.npdv.inputs.validation import blocks

FAR = 30
KEPT_AT = 6
SEPARATE = 2.5
"""All three are distances between the centres of parts, in radii of the widest part."""
MAX_PARTS = 16
MIN_ROWS = 10
"""The largest part needs this many, for its radius to mean anything."""
DISCRETE = 16
"""Gaps in a column with no more distinct values than this are no evidence of far groups."""
SAMPLE_ROWS = (256, 1024)
SEARCHES = 3
FARTHEST = 1e100


@dataclass(frozen=True, eq=False)
class FarGroups:
    """A translation for each group. A group is one or more parts, such as blobs, which share a shift.

    Args:
        centres: The parts' means in the user's units, (K, D).
        shifts: What is added to the rows of each part, (K, D).
        spreads: Each column's standard deviation within the parts, (D,).
        radius: The largest distance of a sampled row from its part's centre; a scalar.
    """

    centres: Floats
    shifts: Floats
    spreads: Floats
    radius: Floats

    @classmethod
    def find(cls, values: Matrix) -> "FarGroups | None":
        """None for ordinary data, which costs one look at a sample of the rows."""
        if sparse.issparse(values):
            return None
        random, count = np.random.default_rng(0), np.clip(SAMPLE_CELLS // values.shape[1], *SAMPLE_ROWS)
        rows = random.permutation(len(values))[:count]
        for _ in range(SEARCHES):
            if (found := cls._in_sample(values[rows].astype(np.float64))) is None:
                break
            # Rows far from every part belong to groups that the sample missed.
            strays = np.flatnonzero(_distances(values, found.centres, found.radius).min(1) > KEPT_AT / 2)
            if not len(strays):
                break
            rows = np.concatenate([rows, random.permutation(strays)[: SAMPLE_ROWS[0]]])
        return found

    def move(self, values: Matrix) -> Floats:
        """The rows as the model sees them: each is translated with its nearest part."""
        values = values.toarray() if sparse.issparse(values) else values
        before, targets = _distances(values, self.centres, self.radius), self.centres + self.shifts
        parts, distances = before.argmin(1), before.min(1)
        moved: Floats = self.shifts[parts]
        moved += values
        # A row from the space between two groups could land on one. It goes on, to beyond them all.
        strays = np.flatnonzero(distances > KEPT_AT / 2)
        strays = strays[_distances(moved[strays], targets, self.radius).min(1) < 0.9 * distances[strays]]
        stretch = _distances(targets, targets, self.radius).max() / distances[strays, None]
        moved[strays] += stretch * (moved[strays] - targets[parts[strays]])
        return moved

    def restore(self, moved: Floats) -> Floats:
        """Rows that the model generated, in the user's units."""
        parts = _distances(moved, self.centres + self.shifts, self.radius).argmin(1)
        return np.asarray(moved - self.shifts[parts])

    def restore_imputed(self, values: Floats, mean: Floats, std: Floats) -> tuple[Floats, Floats]:
        """The model's `mean` and `std` for the missing cells of `values`, in the user's units.

        A row that lacks the columns in which groups differ may be of either, so the result is a mixture.
        """
        missing = np.isnan(values)
        scale = np.where(missing, np.hypot(std, self.spreads), self.spreads)
        misfits = [
            _norms(np.where(missing, mean - shift, values) - centre, scale) ** 2
            for centre, shift in zip(self.centres, self.shifts, strict=True)
        ]
        weights = softmax(-np.stack(misfits, 1) / 2, 1)
        expected = weights @ self.shifts
        for weight, shift in zip(weights.T, self.shifts, strict=True):
            std = np.hypot(std, np.sqrt(weight)[:, None] * (shift - expected))
        return mean - expected, std

    def warn(self) -> None:
        warnings.warn(
            f"the rows form {len(np.unique(self.shifts, axis=0))} groups that lie over {FAR} times their "
            "radius apart, and were moved closer for the fit, so distances between them in the map are not "
            "to scale. If a group holds a code for a missing value, use NaN",
            stacklevel=6,
        )

    @classmethod
    def _in_sample(cls, sample: Floats) -> "FarGroups | None":
        gaps = np.sort(_gaps(sample)[1], 0)
        unit = gaps.max()
        if not 0 < unit < np.inf:
            return None
        # With far groups, a few gaps make up most of the columns' ranges.
        if _norms(gaps[: 1 - MAX_PARTS].sum(0), unit) > _norms(gaps.sum(0), unit) / 2:
            return None
        if (centres := _finest_parts(sample, unit)) is None:
            return None
        distances = _distances(sample, centres, unit)
        radius, continuous = unit * distances.min(1).max(), (gaps > 0).sum(0) >= DISCRETE
        if not _groups(centres[:, continuous], radius).any():
            return None
        residuals = (sample - centres[distances.argmin(1)]) / radius
        spreads = np.sqrt(np.nan_to_num(_mean(residuals**2)))
        spreads = radius * np.where(spreads > 1e-9, spreads, np.sqrt(np.mean(spreads**2)))
        return cls(centres, _shifts(centres, spreads, radius), spreads, np.array(radius))


class _Part:
    """Some rows of a sample, and the widest gap that any column has among them."""

    def __init__(self, sample: Floats, cells: Floats, unit: float) -> None:
        self.cells, self.centre = cells, _mean(cells)
        self.distances = _norms(sample - self.centre, unit)
        ordered, gaps = _gaps(cells)
        row, self.column = np.unravel_index(gaps.argmax(), gaps.shape)
        self.gap, self.threshold = gaps[row, self.column], ordered[row, self.column]

    def halves(self) -> list[Floats]:
        """The rows on either side of the gap. One that lacks its column counts only if others decide."""
        column = self.cells[:, self.column]
        sides = [self.cells[column >= self.threshold], self.cells[column < self.threshold]]
        unknown = self.cells[np.isnan(column)]
        outside = [
            _norms(unknown - unknown.clip(np.fmin.reduce(side), np.fmax.reduce(side)), self.gap)
            for side in sides
        ]
        return [
            np.vstack([side, unknown[other > own.clip(min=0.1)]])
            for side, own, other in zip(sides, outside, outside[::-1], strict=True)
        ]


def _finest_parts(sample: Floats, unit: float) -> Floats | None:
    """Cut at the widest gap again and again, and return the centres when the parts were last separate.

    Cuts in single columns, unlike distances between rows, are not bridged by rows with missing cells. All
    parts are measured by the widest, so near-duplicates do not make ordinary gaps look vast.
    """
    parts, finest = [_Part(sample, sample, unit)], None
    while len(parts) < MAX_PARTS and (widest := max(parts, key=lambda part: part.gap)).gap > 0:
        parts.remove(widest)
        parts += [_Part(sample, half, unit) for half in widest.halves()]
        parts.sort(key=lambda part: -len(part.cells))
        centres = np.stack([part.centre for part in parts])
        radius = np.min([part.distances for part in parts], 0).max()
        between = _distances(centres, centres, unit)[np.triu_indices(len(parts), 1)]
        if len(parts[0].cells) >= MIN_ROWS and between.min() > SEPARATE * radius > 0:
            finest = centres
    if finest is None:
        return None
    # A part with no value in a column takes that of the largest part that has one.
    known = ~np.isnan(finest)
    return np.where(known, finest, finest[known.argmax(0), np.arange(finest.shape[1])])


def _groups(centres: Floats, radius: float) -> NDArray[np.intp]:
    """Each part's group. Group 0 has the first part."""
    return np.asarray(connected_components(_distances(centres, centres, radius) < FAR)[1])


def _shifts(centres: Floats, spreads: Floats, radius: float) -> Floats:
    """The first part's group stays. Each other one is brought up to the nearest that has been placed.

    Their difference is clipped at a multiple of each column's spread, the least that keeps the group clear of
    those placed. So a column in which they differ little keeps its values.
    """
    groups, between = _groups(centres, radius), _distances(centres, centres, radius)
    shifts, placed = np.zeros_like(centres), groups == 0
    while not placed.all():
        links = np.where(placed[:, None] & ~placed, between, np.inf)
        anchor, part = np.unravel_index(links.argmin(), links.shape)
        members, difference = groups == groups[part], np.nan_to_num(centres[part] - centres[anchor])
        for multiple in np.geomspace(KEPT_AT, 1e12, 200):
            kept = difference.clip(-multiple * spreads, multiple * spreads)
            shifts[members] = shifts[anchor] + (kept - difference)
            targets = centres + shifts
            if _distances(targets[members], targets[placed], radius).min() >= KEPT_AT:
                break
        placed |= members
    return shifts


def _gaps(cells: Floats) -> tuple[Floats, Floats]:
    """The sorted columns, and the gap below each value: 0 for the lowest, and for a missing one."""
    ordered = np.sort(cells, 0)
    return ordered, np.fmax(np.diff(ordered, axis=0, prepend=ordered[:1]), 0)


def _mean(cells: Floats) -> Floats:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # A column with no value.
        return np.asarray(np.nanmean(cells, 0))


def _distances(values: Floats, centres: Floats, unit: float | Floats) -> Floats:
    """(N, K), over the cells that both have."""
    distances = np.empty((len(values), len(centres)))
    for rows in blocks(values) if len(values) else []:
        distances[rows] = np.stack([_norms(values[rows] - centre, unit) for centre in centres], 1)
    return distances


def _norms(differences: Floats, unit: float | Floats) -> Floats:
    """Each row's length in `unit`s, without its NaN cells, and bounded so that no square overflows."""
    scaled = np.fmin(np.fmax(np.abs(differences / unit), 0), FARTHEST)
    return np.asarray(np.sqrt(np.einsum("...d,...d->...", scaled, scaled)))
