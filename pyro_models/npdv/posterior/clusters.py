"""The posterior over clusters, as tables, draws and probabilities."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from scipy.special import entr
from sklearn.utils.validation import check_is_fitted

from pyro_models.clustering import summaries, trees
from pyro_models.errors import InputError
from pyro_models.npdv.inputs.encoding import Floats
from pyro_models.npdv.posterior import side
from pyro_models.npdv.posterior.agreement import label_free_draws
from pyro_models.npdv.posterior.fitted import Fitted
from pyro_models.npdv.posterior.new_rows import Predictor
from pyro_models.npdv.posterior.pool import Pool, PooledPartitions
from pyro_models.runtime.options import check_positive, check_whole
from pyro_models.runtime.seeding import seeded

Rows = NDArray[np.intp]

CREDIBLE = 0.95
WEIGHT_DRAWS = 4000
MAX_CELLS = 2**28
BLOCK = 4096
MAX_TRACE = 100_000


class Inspection:
    """The methods of `NPDV` that read its fitted posterior. docs/report.md has examples.

    Rows are counted from 0. Identical rows are one point, so they always share a cluster and count once
    in the weights. Empty rows count in no cluster, and each has the clusters' weights as its probabilities.
    A `resolution` above 1 gives finer clusters, and one below 1 coarser. With several chains the answers
    are the pool's, but for `neighbours` and `outlier_scores`, which read the central one.

    At a resolution other than 1, each drawn cluster is first renamed to one of that cut's, so the answers
    leave out splits within those.
    """

    fitted_: Fitted
    pool_: Pool

    def summary(self, resolution: float = 1.0) -> pd.DataFrame:
        """A row for each cluster: its size, its weight with a 95% credible interval, and its overlap.

        The weights and intervals come from 4,000 draws of the sticks and the partition.

        Args:
            resolution: As in `probabilities_at`.

        Returns:
            The columns `size`, `weight`, `weight_low`, `weight_high`, `mean_probability`, `confused_with` and
            `confusion`: the mean probability that the cluster's members give to `confused_with`. With
            several chains, also `recovery`: the mean Jaccard index with each chain's closest cluster.
            If any cluster has one, also `name`.
        """
        probabilities = self._probabilities(resolution)
        members = probabilities[self.fitted_.counted]
        weights, overlap = self.sample_weights(WEIGHT_DRAWS, resolution), confusion(members)
        low, high = np.quantile(weights, [(1 - CREDIBLE) / 2, (1 + CREDIBLE) / 2], axis=0)
        rival, share = _runner_up(overlap, np.arange(len(overlap)))
        table = {
            "size": np.bincount(members.argmax(1)),
            "weight": weights.mean(0),
            "weight_low": low,
            "weight_high": high,
            "mean_probability": overlap.diagonal(),
            "confused_with": rival,
            "confusion": share,
        }
        if len(self.pool_.chains) > 1:
            table["recovery"] = self.pool_.recovery(resolution, probabilities.argmax(1))
        names = side.cluster_names(self.pool_, probabilities.argmax(1))
        if pd.notna(names).any():
            table["name"] = pd.Series(names, dtype=object)
        return pd.DataFrame(table).rename_axis("cluster")

    def group_weights(
        self, n_draws: int = 1000, random_state: int = 0, *, vary_clusters: bool = False
    ) -> pd.DataFrame:
        """Each group's weight for each cluster, with a 95% credible interval. See docs/groups.md.

        The draws are by Gibbs sampling, with the concentration and the shared weights at their modes.
        Identical rows count once in each group that has them.

        Args:
            n_draws: The number of draws behind the means and intervals.
            random_state: The seed.
            vary_clusters: Whether the clusters split and merge between draws, as in `sample_weights`. By
                default the intervals are given the fitted clusters.

        Returns:
            A row for each group and cluster, with the columns `group`, `cluster`, `size` (its rows there),
            `weight`, `weight_low` and `weight_high`. With `known_labels`, also `name`.
        """
        named, rng = self._named(1.0), _generator(random_state)
        check_whole("n_draws", n_draws, 1, side.MAX_DRAWS)
        return side.group_table(self.pool_, named, n_draws, CREDIBLE, rng, vary_clusters=vary_clusters)

    def assignments(self, resolution: float = 1.0) -> pd.DataFrame:
        """A row for each fitted row: its two likeliest clusters, and the entropy of all, in nats.

        Args:
            resolution: As in `probabilities_at`.

        Returns:
            The columns `cluster`, `probability`, `second_cluster`, `second_probability` and `entropy`.
        """
        probabilities = self._probabilities(resolution)
        labels = probabilities.argmax(1)
        second, share = _runner_up(probabilities, labels)
        table = {
            "cluster": labels,
            "probability": probabilities.max(1),
            "second_cluster": second,
            "second_probability": share,
            "entropy": entr(probabilities).sum(1),
        }
        return pd.DataFrame(table).rename_axis("row")

    def sample_partitions(self, n_draws: int = 100, random_state: int = 0) -> Rows:
        """Whole partitions of the rows from the posterior, in which clusters split and merge.

        Args:
            n_draws: The number of partitions.
            random_state: The seed.

        Returns:
            (n_draws, N). Each draw numbers its own clusters from 0, largest first.
        """
        draws = self._draw_rows(self._drawn(), n_draws, random_state)
        for labels in draws:
            labels[:] = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
        return draws

    def sample_assignments(self, n_draws: int = 100, resolution: float = 1.0, random_state: int = 0) -> Rows:
        """Draws of every row's cluster, among the fitted clusters.

        Each cluster of a drawn partition takes the number of the fitted one that holds most of it.

        Args:
            n_draws: The number of draws.
            resolution: As in `probabilities_at`.
            random_state: The seed.

        Returns:
            The clusters' numbers, (n_draws, N).
        """
        return self._draw_rows(self._named(resolution), n_draws, random_state)

    def sample_weights(self, n_draws: int = 100, resolution: float = 1.0, random_state: int = 0) -> Floats:
        """Draws of the fitted clusters' weights. A cluster that a draw merges into a larger one gets 0.

        Args:
            n_draws: The number of draws.
            resolution: As in `probabilities_at`.
            random_state: The seed.

        Returns:
            (n_draws, clusters). What a draw lacks of 1 is the weight of clusters that no row has joined.
        """
        partitions = self._named(resolution)
        check_whole("n_draws", n_draws, 1, MAX_CELLS // len(self.fitted_.program.model.clustering.cluster_of))
        return partitions.sample_weights(n_draws, _generator(random_state))

    def same_cluster_probability(self, rows: ArrayLike, resolution: float = 1.0) -> float:
        """The posterior probability that all these rows are in one cluster.

        Args:
            rows: Row numbers, or a mask of shape (N,).
            resolution: As in `co_clustering`.
        """
        return self._drawn(resolution).all_together(np.unique(self._points(rows)))

    def co_clustering(self, rows: ArrayLike, resolution: float = 1.0) -> Floats:
        """The posterior probability that each pair of these rows shares a cluster.

        Args:
            rows: R row numbers, or a mask of shape (N,).
            resolution: At any but 1, each drawn cluster is first renamed to one of that cut of the cluster
                tree. The result is then the probability of sharing a cluster of that cut, which leaves out
                the splits within those. Edits change neither.

        Returns:
            The probabilities, (R, R).
        """
        points = self._points(rows)
        if len(points) ** 2 > MAX_CELLS:
            raise InputError(
                f"the pairs of {len(points):,} rows are too many; the limit is {MAX_CELLS**0.5:,.0f} rows"
            )
        return self._drawn(resolution).pairs_together(points)

    def n_clusters_posterior(self, n_draws: int = 1000, random_state: int = 0) -> pd.Series:
        """The probability of each number of clusters, over draws of the partition.

        Args:
            n_draws: The number of draws.
            random_state: The seed.

        Returns:
            The probabilities, indexed by the number.
        """
        partitions = self._drawn()
        check_whole("n_draws", n_draws, 1, MAX_CELLS)
        counts = pd.Series(partitions.sample_counts(n_draws, _generator(random_state)), name="n_clusters")
        return counts.value_counts(normalize=True).sort_index().rename("probability")

    def to_arviz(self, n_draws: int = 256, random_state: int = 0) -> Any:
        """Draws for ArviZ, of quantities that do not depend on how the clusters are numbered.

        They are `n_clusters`; `effective_clusters`, the exponential of the entropy of the clusters' weights;
        `largest_weight`; and `pair_probability`, that two new rows share a cluster. A chain keeps 256
        partitions, which come in random order, so the effective sample size says little.

        ArviZ's R-hat is NaN for one chain, and for a count that never varies.

        Args:
            n_draws: The number of draws of each chain.
            random_state: The seed.

        Returns:
            An `InferenceData` (a `DataTree` from ArviZ 1.0), whose `posterior` has each as (chain, draw).
        """
        check_is_fitted(self)
        check_whole("n_draws", n_draws, 1, MAX_TRACE)
        try:
            import arviz
        except ImportError as error:
            raise ImportError("to_arviz needs ArviZ: pip install 'pyro-npdv[arviz]'") from error
        posterior = label_free_draws(self.pool_.chains, n_draws, _generator(random_state))
        if arviz.__version__.startswith("0."):
            return arviz.from_dict(posterior=posterior)
        return arviz.from_dict({"posterior": posterior})

    def cluster_tree(self) -> pd.DataFrame:
        """The tree along which `resolution` moves, with the posterior probability of each split.

        Returns:
            A row for each node. The root is 0, the leaves are the mixture's components, and a rising
            resolution splits the nodes in their order. The columns are `parent` (<NA> for the root); `size`,
            in rows; `split_probability`, that the bulks of its two children are in different clusters (NaN
            for a leaf); and `cluster`, the fitted cluster that it is or lies in (<NA> above the clusters).
            With several chains the leaves are the central chain's components, cut where another chain's
            clusters cut them.
        """
        check_is_fitted(self)
        merges, draws, clusters, likeliest = self.pool_.leaves()
        if self.pool_.edits.steps or self.pool_.edits.kept:
            held = np.zeros((len(clusters), (chances := self._named(1.0).probabilities()).shape[1]))
            np.add.at(held, likeliest, chances)
            clusters = held.argmax(1)
        under = trees.leaves_under(merges)
        sizes = np.bincount(likeliest[self.fitted_.point_of[self.fitted_.counted]], minlength=under.shape[1])
        parents, splits = np.zeros(len(under), int), np.full(len(under), np.nan)
        parents[merges] = np.arange(len(merges))[::-1, None]
        splits[len(sizes) :] = summaries.split_probabilities(draws, merges, np.add(sizes, 1e-9))
        first = clusters[under.argmax(1)]
        table = {
            "parent": pd.arrays.IntegerArray(parents, under.all(1)),
            "size": under @ sizes,
            "split_probability": splits,
            "cluster": pd.arrays.IntegerArray(first, (under & (clusters != first[:, None])).any(1)),
        }
        return pd.DataFrame(table)[::-1].reset_index(drop=True).rename_axis("node")

    def neighbours(self, count: int = 5) -> Rows:
        """The rows nearest to each by the model's own distance, copies and empty rows aside.

        Args:
            count: How many, at most the graph's candidates (45 by default).

        Returns:
            Row numbers, (N, count), nearest first.
        """
        check_is_fitted(self)
        graph, point_of = self.fitted_.program.model.graph, self.fitted_.point_of
        check_whole("count", count, 1, graph.neighbours.shape[1])
        empty = torch.from_numpy(self.fitted_.empty_points).to(graph.neighbours.device)[graph.neighbours]
        distances = graph.distances().masked_fill(empty, torch.inf)
        nearest = graph.neighbours.gather(1, distances.topk(count, largest=False).indices)
        return np.asarray(self.fitted_.first_rows[nearest.cpu().numpy()[point_of]])

    @torch.no_grad()
    def outlier_scores(self) -> Floats:
        """(N,): -log p(y, x) at each fitted row's posterior mean x, less the median. High is unusual.

        It takes one pass where `score_samples` takes dozens. A row with missing cells is scaled up to a
        whole one, and an empty row scores NaN.
        """
        check_is_fitted(self)
        predictor, data, scores = Predictor(self.fitted_), self.fitted_.program.data, []
        with seeded(0, predictor.device):
            for rows in data.rows.split(BLOCK):
                x, batch = self.fitted_.moments[0][rows].double(), data.take(rows)
                cells = batch.y
                assert cells is not None
                basis = predictor.likelihood.basis_at(predictor.kernel, x, batch.covariates)
                fit = predictor.likelihood.bound(*basis, cells.double())
                seen, prior = (~cells.isnan()).double().mean(1), predictor.log_prior(x, 0 * x, x[None])
                scores.append(-(fit / seen + prior))
        empty = torch.from_numpy(self.fitted_.empty_points).to(predictor.device)
        score = torch.cat(scores).masked_fill(empty, torch.nan)
        return self.fitted_.by_row(score - score.nanmedian())

    def _named(self, resolution: float) -> PooledPartitions:
        check_is_fitted(self)
        check_positive("resolution", resolution)
        return self.pool_.named_partitions(resolution)

    def _drawn(self, resolution: float = 1.0) -> PooledPartitions:
        """The draws as they are at the fitted resolution; at any other, renamed to that cut's clusters."""
        check_is_fitted(self)
        check_positive("resolution", resolution)
        return self.pool_.partitions() if resolution == 1 else self.pool_.unedited_partitions(resolution)

    def _probabilities(self, resolution: float) -> Floats:
        return self._named(resolution).probabilities()[self.fitted_.point_of]

    def _draw_rows(self, partitions: PooledPartitions, n_draws: int, random_state: int) -> Rows:
        check_whole("n_draws", n_draws, 1, MAX_CELLS // len(self.fitted_.point_of))
        rng, point_of, counted = _generator(random_state), self.fitted_.point_of, self.fitted_.counted
        by_point = partitions.sample_points(n_draws, rng)
        draws = by_point[:, point_of]
        if not counted.all():  # As in Polya's urn, each empty row joins the cluster of a random point.
            points = rng.choice(np.unique(point_of[counted]), (n_draws, int(np.sum(~counted))))
            draws[:, ~counted] = np.take_along_axis(by_point, points, 1)
        return draws

    def _points(self, rows: ArrayLike) -> Rows:
        check_is_fitted(self)
        numbers, point_of = np.asarray(rows), self.fitted_.point_of
        if numbers.dtype == bool and numbers.shape == point_of.shape:
            numbers = np.flatnonzero(numbers)
        if numbers.ndim != 1 or not len(numbers) or numbers.dtype.kind not in "iu":
            raise InputError("rows must be one or more row numbers, or a mask with an entry for each row")
        if len(outside := numbers[(numbers < 0) | (numbers >= len(point_of))]):
            raise InputError(f"there is no row {outside[0]}; the rows are 0 to {len(point_of) - 1}")
        own = len(self.fitted_.fingerprints) + numbers.astype(np.intp)  # Empty rows are not one point.
        return np.where(self.fitted_.counted[numbers], point_of[numbers], own)


def confusion(probabilities: Floats) -> Floats:
    """(C, C): row a is the mean of the probabilities of cluster a's members."""
    labels = probabilities.argmax(1)
    return np.stack([probabilities[labels == k].mean(0) for k in range(probabilities.shape[1])])


def _runner_up(probabilities: Floats, first: Rows) -> tuple[Any, Floats]:
    """Each row's likeliest column but `first`, and its probability: <NA> and 0 if there is no other."""
    others = np.where(np.arange(probabilities.shape[1]) == first[:, None], 0, probabilities)
    return pd.arrays.IntegerArray(others.argmax(1), others.max(1) == 0), others.max(1)


def _generator(random_state: int) -> np.random.Generator:
    check_whole("random_state", random_state, 0)
    return np.random.default_rng(random_state)
