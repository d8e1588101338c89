"""The posterior over clusters, as tables, draws and probabilities."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from scipy.special import entr
from sklearn.utils.validation import check_is_fitted
from torch.nn.functional import one_hot

from pyro_models.errors import InputError
from pyro_models.npdv.inputs.encoding import Floats
from pyro_models.npdv.posterior.fitted import Fitted, cluster_probabilities
from pyro_models.npdv.posterior.new_rows import Placer
from pyro_models.priors import MixturePrior
from pyro_models.priors.mixture import log_stick_weights
from pyro_models.runtime.options import check_positive, check_whole
from pyro_models.runtime.seeding import seeded

Rows = NDArray[np.intp]

CREDIBLE = 0.95
WEIGHT_DRAWS = 4000
NEGLIGIBLE = 1e-12
MAX_CELLS = 2**28
BLOCK = 4096


class Inspection:
    """The methods of `NPDV` that read its fitted posterior. docs/report.md has examples.

    Rows are counted from 0. Identical rows are one point, so they always share a cluster and count once
    in the weights. A `resolution` above 1 gives finer clusters, and one below 1 coarser.
    """

    fitted_: Fitted

    def summary(self, resolution: float = 1.0) -> pd.DataFrame:
        """A row for each cluster: its size, its weight with a 95% credible interval, and its overlap.

        `confusion` is the mean probability that its members give to the cluster `confused_with`.
        """
        probabilities = self._probabilities(resolution)[self.fitted_.point_of]
        weights, overlap = self.sample_weights(WEIGHT_DRAWS, resolution), confusion(probabilities)
        low, high = np.quantile(weights, [(1 - CREDIBLE) / 2, (1 + CREDIBLE) / 2], axis=0)
        rival, share = _runner_up(overlap, np.arange(len(overlap)))
        table = {
            "size": np.bincount(probabilities.argmax(1)),
            "weight": weights.mean(0),
            "weight_low": low,
            "weight_high": high,
            "mean_probability": overlap.diagonal(),
            "confused_with": rival,
            "confusion": share,
        }
        return pd.DataFrame(table).rename_axis("cluster")

    def assignments(self, resolution: float = 1.0) -> pd.DataFrame:
        """A row for each fitted row: its two likeliest clusters, and the entropy of all, in nats."""
        probabilities = self._probabilities(resolution)[self.fitted_.point_of]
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

    def sample_assignments(self, n_draws: int = 100, resolution: float = 1.0, random_state: int = 0) -> Rows:
        """(n_draws, N): the cluster of every row in each draw from q(z)."""
        probabilities, point_of = self._probabilities(resolution), self.fitted_.point_of
        check_whole("n_draws", n_draws, 1, MAX_CELLS // len(point_of))
        return _draw(probabilities, n_draws, _generator(random_state))[:, point_of]

    def sample_weights(self, n_draws: int = 100, resolution: float = 1.0, random_state: int = 0) -> Floats:
        """(n_draws, clusters). What a draw lacks of 1 is the weight of clusters that no row has joined."""
        membership, prior = self._membership(resolution).cpu(), self.fitted_.program.model.prior
        check_whole("n_draws", n_draws, 1, MAX_CELLS // len(membership))
        rng = _generator(random_state)
        if not isinstance(prior, MixturePrior):
            return np.ones((n_draws, 1))
        a, b = (parameter.detach().cpu().numpy() for parameter in prior.sticks(prior.counts))
        sticks = torch.from_numpy(rng.beta(a, b, (n_draws, len(a))))
        return np.asarray(log_stick_weights(sticks.log(), (-sticks).log1p()).exp() @ membership)

    def same_cluster_probability(self, rows: ArrayLike, resolution: float = 1.0) -> float:
        """The probability that all these rows are in one cluster: sum_k prod_n q(z_n = k)."""
        points = np.unique(self._points(rows))
        return min(1.0, float(self._probabilities(resolution)[points].prod(0).sum()))

    def co_clustering(self, rows: ArrayLike, resolution: float = 1.0) -> Floats:
        """(R, R): the probability that each pair of these rows shares a cluster."""
        points = self._points(rows)
        if len(points) ** 2 > MAX_CELLS:
            raise InputError(
                f"the pairs of {len(points):,} rows are too many; the limit is {MAX_CELLS**0.5:,.0f} rows"
            )
        probabilities = self._probabilities(resolution)[points]
        return np.where(points[:, None] == points, 1.0, (probabilities @ probabilities.T).clip(max=1))

    def n_clusters_posterior(self, n_draws: int = 1000, random_state: int = 0) -> pd.Series:
        """The probability of each number of groups of components that hold a point, over draws from q(z).

        It is conditional on the fitted grouping, so it is narrow. Other resolutions show more of the doubt.
        """
        check_is_fitted(self)
        check_whole("n_draws", n_draws, 1, MAX_CELLS)
        clustering, rng = self.fitted_.program.model.clustering, _generator(random_state)
        groups = one_hot(clustering.cluster_of).double()
        probabilities = cluster_probabilities(clustering.logits, groups).cpu().numpy()
        # Only the groups that might be empty need drawing, and only the points that might fill them.
        doubtful = (1 - probabilities).prod(0) > NEGLIGIBLE
        chances = probabilities[:, doubtful]
        chances = chances[chances.sum(1) > NEGLIGIBLE]
        running = chances.cumsum(1)
        counts = np.full(n_draws, np.count_nonzero(~doubtful))
        for draw in range(n_draws if len(chances) else 0):
            levels = rng.random(len(running))
            inside = levels < running[:, -1]
            counts[draw] += len(np.unique((running[inside] <= levels[inside, None]).sum(1)))
        shares = pd.Series(counts, name="n_clusters").value_counts(normalize=True)
        return shares.sort_index().rename("probability")

    def neighbours(self, count: int = 5) -> Rows:
        """(N, count): the rows nearest to each by the model's own distance, nearest first, copies aside."""
        check_is_fitted(self)
        graph, point_of = self.fitted_.program.model.graph, self.fitted_.point_of
        check_whole("count", count, 1, graph.neighbours.shape[1])
        nearest = graph.neighbours.gather(1, graph.distances().topk(count, largest=False).indices)
        first_row = np.unique(point_of, return_index=True)[1]
        return np.asarray(first_row[nearest.cpu().numpy()[point_of]])

    @torch.no_grad()
    def outlier_scores(self) -> Floats:
        """(N,): -log p(y, x) at each fitted row's posterior mean x, less the median. High is unusual.

        It takes one pass where `score_samples` takes dozens. A row with missing cells is scaled up to a
        whole one, and an empty row scores NaN.
        """
        check_is_fitted(self)
        placer, y, scores = Placer(self.fitted_), self.fitted_.program.data.y, []
        assert y is not None
        with seeded(0, placer.device):
            for x, cells in zip(self.fitted_.moments[0].double().split(BLOCK), y.split(BLOCK), strict=True):
                fit = placer.likelihood.bound(*placer.likelihood.basis(placer.kernel, x), cells.double())
                seen, prior = (~cells.isnan()).double().mean(1), placer.log_prior(x, 0 * x, x[None])
                scores.append(-(fit / seen + prior).masked_fill(seen == 0, torch.nan))
        score = torch.cat(scores)
        return self.fitted_.by_row(score - score.nanmedian())

    def _membership(self, resolution: float) -> torch.Tensor:
        check_is_fitted(self)
        check_positive("resolution", resolution)
        return self.fitted_.membership(resolution)

    def _probabilities(self, resolution: float) -> Floats:
        """Of the distinct points, not of the rows."""
        membership = self._membership(resolution)
        return cluster_probabilities(self.fitted_.program.model.clustering.logits, membership).cpu().numpy()

    def _points(self, rows: ArrayLike) -> Rows:
        check_is_fitted(self)
        numbers, point_of = np.asarray(rows), self.fitted_.point_of
        if numbers.dtype == bool and numbers.shape == point_of.shape:
            numbers = np.flatnonzero(numbers)
        if numbers.ndim != 1 or not len(numbers) or numbers.dtype.kind not in "iu":
            raise InputError("rows must be one or more row numbers, or a mask with an entry for each row")
        if len(outside := numbers[(numbers < 0) | (numbers >= len(point_of))]):
            raise InputError(f"there is no row {outside[0]}; the rows are 0 to {len(point_of) - 1}")
        return np.asarray(point_of[numbers])


def confusion(probabilities: Floats) -> Floats:
    """(C, C): row a is the mean of the probabilities of cluster a's members."""
    labels = probabilities.argmax(1)
    return np.stack([probabilities[labels == k].mean(0) for k in range(probabilities.shape[1])])


def _runner_up(probabilities: Floats, first: Rows) -> tuple[Any, Floats]:
    """Each row's likeliest column but `first`, and its probability: <NA> and 0 if there is no other."""
    others = np.where(np.arange(probabilities.shape[1]) == first[:, None], 0, probabilities)
    return pd.arrays.IntegerArray(others.argmax(1), others.max(1) == 0), others.max(1)


def _draw(probabilities: Floats, count: int, rng: np.random.Generator) -> Rows:
    running = probabilities.cumsum(1)[:, :-1]
    return np.stack([(running <= rng.random((len(running), 1))).sum(1) for _ in range(count)])


def _generator(random_state: int) -> np.random.Generator:
    check_whole("random_state", random_state, 0)
    return np.random.default_rng(random_state)
