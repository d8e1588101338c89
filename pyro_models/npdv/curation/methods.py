"""The methods of `NPDV` that edit its clusters and tabulate them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted

from pyro_models.clustering.trees import Indices
from pyro_models.errors import InputError
from pyro_models.npdv.curation.breakdown import breakdown
from pyro_models.npdv.posterior import side
from pyro_models.npdv.posterior.clusters import CREDIBLE, Inspection
from pyro_models.npdv.posterior.edits import Edit, Edits, Sample, holder, sample_of
from pyro_models.runtime.options import check_positive, check_whole

MAX_DRAWS = 100_000
BLOCK_CELLS = 2**23


class Curation(Inspection):
    """Edits need no refit, are saved with the model, and hold wherever the fitted clusters are named.

    `sample_partitions`, `co_clustering`, `same_cluster_probability` and `n_clusters_posterior` read the
    posterior itself, which no edit changes. docs/after-the-fit.md has examples.
    """

    def rename(self, names: Mapping[int, str | None]) -> Self:
        """Name clusters, and return this estimator.

        Args:
            names: By the clusters' numbers. None removes a name.
        """
        return self.edit(names=names)

    def merge(self, clusters: Iterable[int]) -> Self:
        """Make one cluster of several, and return this estimator. Their probabilities add up.

        Args:
            clusters: Two or more numbers. The result takes the lowest, and later clusters move up.
        """
        return self.edit(merges=[clusters])

    def set_resolution(self, resolution: float) -> Self:
        """Report finer or coarser clusters from now on, and return this estimator.

        Args:
            resolution: As in `probabilities_at`, relative to the fit's. A name or a merge passes to the
                cluster that holds most of its rows.
        """
        return self.edit(resolution=resolution)

    def edit(
        self,
        *,
        names: Mapping[int, str | None] | None = None,
        merges: Iterable[Iterable[int]] = (),
        resolution: float | None = None,
    ) -> Self:
        """Several edits as one, and return this estimator. All numbers are those from before it.

        Args:
            names: As in `rename`. The name of one among merged clusters serves for all of them.
            merges: Lists of clusters, each as in `merge`.
            resolution: As in `set_resolution`.
        """
        check_is_fitted(self)
        if not isinstance(names := {} if names is None else names, Mapping):
            raise InputError(f"names must be a dict from clusters' numbers to names, not {names!r}")
        if wrong := [name for name in names.values() if not isinstance(name, str | None)]:
            raise InputError(f"a cluster's name must be a string or None, not {wrong[0]!r}")
        if resolution is not None:
            check_positive("resolution", resolution)
        edits, labels = self.pool_.edits, self._point_labels()
        joined = [self._samples(labels, merge) for merge in merges]
        if any(len(merge) < 2 for merge in joined):
            raise InputError("a merge needs two or more different clusters")
        given = list(zip(self._samples(labels, names), names.values(), strict=True))
        groups = Edits([Edit(merges=joined)]).numbers(labels)
        renamed = {groups[holder(labels, sample)] for sample, _ in given}
        stay = [pair for pair in edits.named or self._named_samples() if pair[1] is not None]
        stay = [pair for pair in stay if groups[holder(labels, pair[0])] not in renamed]
        step = Edit(resolution and float(resolution), joined, [*stay, *((s, n) for s, n in given if n)])
        return self._take(replace(edits, steps=[*edits.steps, step]))

    def undo(self) -> Self:
        """Take back the last edit, even one from before the model was saved, and return this estimator."""
        check_is_fitted(self)
        if not (edits := self.pool_.edits).steps:
            raise InputError("there is no edit to undo")
        return self._take(replace(edits, steps=edits.steps[:-1]))

    def clusters_by(
        self,
        values: Any,
        period: str | None = None,
        n_draws: int = 400,
        random_state: int = 0,
        *,
        vary_clusters: bool = False,
    ) -> pd.DataFrame:
        """The clusters' shares among the rows with each value, with 95% credible intervals.

        Args:
            values: One for each fitted row, (N,), such as its author or date. Dates are cut into periods, and
                numbers with many values at their deciles.
            period: For dates: "D", "W", "M", "Q" or "Y". None takes the shortest that gives at most 36.
            n_draws: The number of draws behind the shares and intervals.
            random_state: The seed.
            vary_clusters: Whether the clusters split and merge between draws, as in `group_weights`.

        Returns:
            A row for each value and cluster, with the columns `value` (None for rows without one), `cluster`,
            `name`, `size`, `share`, `share_low` and `share_high`. Empty rows are not counted.
        """
        check_is_fitted(self)
        check_whole("n_draws", n_draws, 1, MAX_DRAWS)
        check_whole("random_state", random_state, 0)
        rng, point_of, named = np.random.default_rng(random_state), self.fitted_.point_of, self._named(1.0)
        named = named if vary_clusters else named.as_fitted()
        blocks = gen_batches(n_draws, max(1, BLOCK_CELLS // len(point_of)))
        draws = (labels[point_of] for b in blocks for labels in named.sample_points(b.stop - b.start, rng))
        rows = self.cluster_probabilities_, self.fitted_.empty_points[point_of]
        table = breakdown(values, period, *rows, draws, level=CREDIBLE, n_draws=n_draws, rng=rng)
        table.insert(2, "name", pd.Series(self.cluster_names_[table["cluster"]], dtype=object))
        return table

    def _read_clusters(self) -> None:
        self.cluster_probabilities_ = self._probabilities(1.0)
        self.labels_ = self.cluster_probabilities_.argmax(1)
        self.n_clusters_ = self.cluster_probabilities_.shape[1]
        self.cluster_names_ = side.cluster_names(self.pool_, self.labels_)

    def _take(self, edits: Edits) -> Self:
        pool = replace(self.pool_, edits=edits)
        pool.named_partitions()  # It refuses, before anything has changed, if there is no resolution.
        self.pool_ = pool
        self._read_clusters()
        return self

    def _point_labels(self) -> Indices:
        return np.asarray(self.labels_[self.fitted_.first_rows])

    def _named_samples(self) -> list[tuple[Sample, Any]]:
        labels = self._point_labels()
        names = (name.item() if isinstance(name, np.generic) else name for name in self.cluster_names_)
        return [(sample_of(labels, cluster), name) for cluster, name in enumerate(names)]

    def _samples(self, labels: Indices, clusters: Iterable[int]) -> Sequence[Sample]:
        if isinstance(clusters, str) or not isinstance(clusters, Iterable):
            raise InputError(f"expected a list of clusters' numbers, not {clusters!r}")
        for cluster in (numbers := list(dict.fromkeys(clusters))):
            check_whole("a cluster's number", cluster, 0, self.n_clusters_ - 1)
        return [sample_of(labels, cluster) for cluster in numbers]
