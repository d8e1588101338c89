"""The user's handle on NPDV, in scikit-learn's manner."""

import os
import warnings
from collections.abc import Iterator
from dataclasses import asdict
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
import torch
from gpytorch.kernels import Kernel
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

from pyro_models.clustering import Assignments
from pyro_models.errors import InputError
from pyro_models.guides import LatentGuide
from pyro_models.kernels import ARD
from pyro_models.likelihoods import GaussianLikelihood, SparseGP
from pyro_models.npdv import queries, rows, running, saving, starting
from pyro_models.npdv.encoding import Encoding, Floats
from pyro_models.npdv.fitted import Fitted, cluster_probabilities
from pyro_models.npdv.inspection import Inspection
from pyro_models.npdv.model import NPDVGuide, NPDVModel
from pyro_models.npdv.program import CONTRACTS, Parts, Program
from pyro_models.npdv.training import Schedule, TrainingPlan
from pyro_models.priors import Prior
from pyro_models.runtime.devices import resolve_device
from pyro_models.runtime.history import History
from pyro_models.runtime.options import check_positive, check_whole
from pyro_models.runtime.parts import Start
from pyro_models.runtime.seeding import seeded
from pyro_models.runtime.storage import load_folder, save_folder
from pyro_models.visualization import NeighbourGraph, Visualization

MIN_ROWS = 3
MAX_CLUSTERS = 1000
MAX_LATENTS = 1024


class NPDV(Inspection, ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """A map, clusters and their uncertainty from one fit. docs/npdv.md describes the model and its parts.

    n_components: the map's dimension, 1 to 3.
    max_clusters: the mixture's truncation. Clusters are groups of its components, so leave it generous.
    latent_dim: the latents before ARD prunes them. None is the data's rank, up to 48.
    kernel, prior, guide, likelihood, visualization, graph, clustering, schedule: None is the default.
    standardize: whether each column gets variance 1. "auto" does so if their units clearly differ.

    After `fit`, with a row for each row of the data: `embedding_`, `labels_` (0 is the largest cluster),
    `cluster_probabilities_`, `latent_mean_`, `latent_std_`, and `empty_` (True where every cell was
    missing). Also `n_clusters_`, `relevance_`, `n_active_dims_` and `history_`.
    """

    def __init__(
        self,
        n_components: int = 2,
        max_clusters: int = 100,
        latent_dim: int | None = None,
        kernel: Kernel | ARD | None = None,
        prior: Prior | None = None,
        guide: LatentGuide | None = None,
        likelihood: SparseGP | None = None,
        visualization: Visualization | None = None,
        device: str | torch.device = "auto",
        random_state: int | np.random.RandomState | None = 0,
        verbose: bool = False,
        *,
        graph: NeighbourGraph | None = None,
        clustering: Assignments | None = None,
        schedule: Schedule | None = None,
        standardize: bool | Literal["auto"] = "auto",
    ) -> None:
        self.n_components, self.max_clusters, self.latent_dim = n_components, max_clusters, latent_dim
        self.kernel, self.prior, self.guide, self.likelihood = kernel, prior, guide, likelihood
        self.visualization, self.graph, self.clustering = visualization, graph, clustering
        self.schedule, self.standardize = schedule, standardize
        self.device, self.random_state, self.verbose = device, random_state, verbose

    def fit(
        self, X: Any, y: Any = None, *, checkpoint: str | os.PathLike[str] | None = None, resume: bool = False
    ) -> Self:
        """X: an array, sparse matrix, DataFrame or tensor, with NaN for missing cells. y is ignored.

        With a `checkpoint` folder, Ctrl-C saves the fit there and `resume` continues it.
        """
        parts, seed, device = self._checked_parts(), self._seed(), resolve_device(self.device)
        # scikit-learn notes the columns on the estimator that it is given, and a failed fit must leave none.
        columns = type(self)()
        values = rows.checked(columns, X, reset=True)
        prints = rows.fingerprints(values)
        first, point_of = rows.distinct(prints)
        _check_enough(len(first), len(point_of))
        values = values if len(first) == len(point_of) else values[first]

        likelihood = parts.likelihood or GaussianLikelihood()
        encoding = Encoding.fit(likelihood.as_real(values), self.standardize)
        features, observed = starting.observed(values, encoding, likelihood)
        features, observed = (
            (features.to(device),) * 2 if observed is features else (features.to(device), observed.to(device))
        )
        with seeded(seed, device):
            latents = starting.principal_components(features, self.latent_dim or parts.latent_dim())
            start = Start(features, observed, *latents, int(self.n_components), int(self.max_clusters))
            plan = TrainingPlan(Program(parts, start), self.schedule or Schedule(), seed)
        saved = (
            None
            if checkpoint is None
            else running.Checkpoint(checkpoint, plan, prints.tobytes() + encoding.scale.tobytes())
        )
        if saved:
            saved.start(resume)
        running.run(plan, saved, verbose=self.verbose)

        self._adopt(Fitted(plan.program, encoding, prints[first], point_of), plan.history)
        self._note_columns(getattr(columns, "feature_names_in_", None))
        self._warn()
        return self

    def fit_transform(self, X: Any, y: Any = None, **fit_options: Any) -> Floats:
        return self.fit(X, **fit_options).embedding_.copy()

    def transform(self, X: Any) -> Floats:
        """Positions in the fitted map, (N, n_components). A row's result does not depend on the others."""
        return torch.cat([block.positions() for block in self._blocks(X)]).cpu().numpy()

    def predict_proba(self, X: Any) -> Floats:
        blocks = self._blocks(X)
        membership = self.fitted_.membership()
        return torch.cat([block.probabilities(membership) for block in blocks]).cpu().numpy()

    def predict(self, X: Any) -> NDArray[np.intp]:
        return np.asarray(self.predict_proba(X).argmax(1))

    def score_samples(self, X: Any) -> Floats:
        """A lower bound on each row's log predictive density. Outliers score low."""
        return np.concatenate([block.log_densities() for block in self._blocks(X)])

    def place(self, X: Any) -> queries.Placed:
        """`transform`, `predict_proba` and `score_samples` together, for the time of one."""
        blocks = self._blocks(X)
        return queries.place(blocks, self.fitted_.membership())

    def score(self, X: Any, y: Any = None) -> float:
        return float(self.score_samples(X).mean())

    def impute(self, X: Any, *, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """X with its NaN cells filled in; and their predictive standard deviations, 0 for the others."""
        filled, std = map(np.concatenate, zip(*(block.imputed() for block in self._blocks(X)), strict=True))
        return (filled, std) if return_std else filled

    @torch.no_grad()
    def inverse_transform(self, X: Any) -> Floats:
        """The rows that the model expects at these positions in the map."""
        check_is_fitted(self)
        positions = check_array(X, dtype=np.float64)
        if positions.shape[1] != self._n_features_out:
            raise InputError(f"positions need {self._n_features_out} columns, not {positions.shape[1]}")
        return queries.from_map(self.fitted_, positions)

    @torch.no_grad()
    def sample(self, n_samples: int = 1, random_state: int = 0) -> tuple[Floats, NDArray[np.intp]]:
        """Generated rows, and the cluster of each: -1 if the prior began a new one."""
        check_is_fitted(self)
        check_whole("n_samples", n_samples, 1, rows.MAX_DENSE_CELLS // self.n_features_in_)
        generated, components = queries.generate(self.fitted_, int(n_samples), random_state)
        member = self.fitted_.membership()[components].cpu().numpy()
        return generated, np.where(member.any(1), member.argmax(1), -1)

    @torch.no_grad()
    def map_uncertainty(self) -> Floats:
        """(N,): the standard deviation of each fitted row's place in the map, over draws of its latent."""
        check_is_fitted(self)
        return queries.map_uncertainty(self.fitted_)

    def probabilities_at(self, resolution: float) -> Floats:
        """`cluster_probabilities_` for finer (above 1) or coarser (below 1) clusters, with no refit."""
        check_is_fitted(self)
        check_positive("resolution", resolution)
        membership = self.fitted_.membership(resolution)
        return self.fitted_.by_row(cluster_probabilities(self.model_.clustering.logits, membership))

    @property
    def model_(self) -> NPDVModel:
        return self.fitted_.program.model

    @property
    def guide_(self) -> NPDVGuide:
        return self.fitted_.program.guide

    def save(self, folder: str | os.PathLike[str]) -> None:
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", None)
        config = {
            "parts": saving.describe_parts(self.fitted_.program),
            "schedule": {
                name: np.asarray(value).item() for name, value in asdict(self.schedule or Schedule()).items()
            },
            "standardize": self.standardize,
            "random_state": int(self.random_state) if isinstance(self.random_state, Integral) else None,
            "feature_names": None if names is None else names.tolist(),
            "history": self.history_,
        }
        save_folder(folder, "NPDV", config, saving.to_tensors(self.fitted_))

    @classmethod
    def load(cls, folder: str | os.PathLike[str], device: str | torch.device = "auto", **own: Any) -> Self:
        """Read a saved model. Name again any part of your own, by its class: `prior=MyPrior`."""
        config, tensors = load_folder(folder, "NPDV")
        try:
            parts = saving.rebuild_parts(config["parts"], own)
            fitted = saving.from_tensors(parts, tensors, resolve_device(device))
            model = fitted.program.model
            sizes = (
                model.visualization.embedding.shape[1],
                len(model.clustering.cluster_of),
                len(model.graph.scales),
            )
            self = cls(*sizes, **vars(parts), device=device, schedule=Schedule(**config["schedule"]))
            self.set_params(standardize=config["standardize"], random_state=config["random_state"])
            self._adopt(fitted, config["history"])
            self._note_columns(config["feature_names"])
        except (KeyError, TypeError, RuntimeError) as error:
            raise InputError(f"{folder} does not describe a model that can be built: {error!r}") from None
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _checked_parts(self) -> Parts:
        check_whole("n_components", self.n_components, 1, 3)
        check_whole("max_clusters", self.max_clusters, 1, MAX_CLUSTERS)
        if self.latent_dim is not None:
            check_whole("latent_dim", self.latent_dim, 1, MAX_LATENTS)
        if self.standardize not in (True, False, "auto"):
            raise InputError(f"standardize must be True, False or 'auto', not {self.standardize!r}")
        if not isinstance(self.schedule, Schedule | None):
            raise InputError(f"schedule must be an instance of Schedule, not {self.schedule!r}")
        parts = Parts(**{role: getattr(self, role) for role in CONTRACTS})
        if self.latent_dim and parts.latent_dim() not in (None, self.latent_dim):
            raise InputError(
                f"latent_dim is {self.latent_dim}, but the kernel's ard_num_dims is {parts.latent_dim()}"
            )
        return parts

    def _seed(self) -> int:
        if self.random_state is None:
            return int(np.random.default_rng().integers(2**32))
        if isinstance(self.random_state, np.random.RandomState):
            return int(check_random_state(self.random_state).randint(2**31))
        check_whole("random_state", self.random_state, 0, 2**32 - 1)
        return int(self.random_state)

    def _adopt(self, fitted: Fitted, history: History) -> None:
        self.fitted_, self.history_ = fitted, history
        self.embedding_ = fitted.by_row(self.model_.visualization.embedding)
        self.cluster_probabilities_ = self.probabilities_at(1.0)
        self.labels_ = self.cluster_probabilities_.argmax(1)
        self.n_clusters_ = self.cluster_probabilities_.shape[1]
        self.latent_mean_, self.latent_std_ = (
            fitted.by_row(fitted.moments[0]),
            fitted.by_row(fitted.moments[1].sqrt()),
        )
        self.relevance_, active = fitted.relevance()
        self.n_active_dims_ = int(active.sum())
        observed = fitted.program.data.y
        assert observed is not None
        self.empty_ = fitted.by_row(observed.isnan().all(1)).astype(bool)
        self.n_features_in_, self._n_features_out = len(fitted.encoding.offset), self.embedding_.shape[1]

    def _note_columns(self, names: Any) -> None:
        self.__dict__.pop("feature_names_in_", None)
        if names is not None:
            self.feature_names_in_ = np.asarray(names, dtype=object)

    def _warn(self) -> None:
        graph, messages = self.model_.graph, []
        if graph.usable_perplexity < graph.perplexity:
            messages.append(
                f"with {len(graph.neighbours)} distinct rows, the perplexity was lowered "
                f"from {graph.perplexity:g} to {graph.usable_perplexity:.3g}"
            )
        if self.fitted_.has_mixture and self.n_clusters_ >= 0.9 * self.max_clusters:
            messages.append(
                f"the {self.n_clusters_} clusters reached the cap, max_clusters={self.max_clusters}; raise it"
            )
        if self.empty_.any():
            messages.append(f"{self.empty_.sum()} rows have only missing cells; empty_ flags them")
        for message in messages:
            warnings.warn(message, stacklevel=3)

    def _blocks(self, X: Any) -> Iterator[queries.Rows]:
        check_is_fitted(self)
        return queries.in_blocks(self.fitted_, rows.checked(self, X, reset=False))


def _check_enough(distinct: int, total: int) -> None:
    if distinct == 1 < total:
        raise InputError(f"the data is constant: all {total} rows are the same, so there is nothing to map")
    if distinct < MIN_ROWS:
        raise InputError(
            f"NPDV needs at least {MIN_ROWS} distinct rows, and got {distinct} (n_samples={total})"
        )
