"""NPDV as a scikit-learn estimator."""

import os
import warnings
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import torch
from gpytorch.kernels import Kernel
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from pyro_models.clustering.assignments import Assignments
from pyro_models.errors import InputError
from pyro_models.guides import LatentGuide
from pyro_models.kernels import ARD
from pyro_models.likelihoods import SparseGP
from pyro_models.npdv.curation.extension import extended
from pyro_models.npdv.curation.methods import Curation
from pyro_models.npdv.inference.chains import MAX_CHAINS, fit_chains
from pyro_models.npdv.inference.convergence import convergence
from pyro_models.npdv.inference.fit import MEMORY_OPTIONS, Revisions, Settings, fit_warnings, seed_from
from pyro_models.npdv.inference.schedule import Schedule
from pyro_models.npdv.inputs import validation
from pyro_models.npdv.inputs.encoding import Floats
from pyro_models.npdv.inputs.side.inputs import SideInputs
from pyro_models.npdv.model import NPDVGuide, NPDVModel
from pyro_models.npdv.posterior import queries, sampling
from pyro_models.npdv.posterior.pool import Pool
from pyro_models.npdv.saving.folder import Saved, read_model, write_model
from pyro_models.priors import Prior
from pyro_models.runtime.distributed import writes
from pyro_models.runtime.memory import memory_advice
from pyro_models.runtime.options import check_whole
from pyro_models.runtime.threads import in_turn
from pyro_models.runtime.training.history import History
from pyro_models.visualization import NeighbourGraph, Visualization


class NPDV(Curation, ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """A map, clusters and their uncertainty from one fit.

    Nonparametric Bayesian deep visualization (Ishizuka and Mochihashi, ECML PKDD 2022): a GP-LVM with a
    mixture prior on its latents and a map loss. Below, N counts rows and Q latent dimensions.

    Args:
        n_components: The map's dimension, 1 to 3.
        max_clusters: The most components that the mixture may have, and so the most clusters. None lets
            it grow with the rows, to 1,000; with `MeanField` or `NeighbourAgreement`, None is 100.
        latent_dim: Q, before ARD prunes any. None is the data's rank, up to 48.
        kernel: A GPyTorch kernel or an `ARD`. None is `ARD(NNGPReLUKernel)`.
        prior: The prior on the latents. None is `DirichletProcess()`, or with groups the hierarchical one.
        guide: Their variational family, or the class of one of Pyro's continuous autoguides. None is
            `GaussianGuide()`, or `EncoderGuide()` under torchrun.
        likelihood: The sparse GP and its observation model. None is `GaussianLikelihood()`.
        visualization: The map loss. None is `TSNE()`.
        device: "auto", "cpu", "cuda" or "cuda:N".
        random_state: The seed. None draws a new one for each fit.
        verbose: Whether to show a progress bar.
        graph: The neighbour graph of the map and the clusters. None is `NeighbourGraph()`.
        clustering: The posterior over assignments. None is `PartitionPosterior()`.
        schedule: The lengths and rates of training. None is `Schedule()`.
        standardize: Whether each column gets variance 1. "auto" does so if their units clearly differ.
        n_chains: The number of independent fits, up to 32, that are pooled into one posterior over clusters.
            The map, the latents, `impute`, `history_`, `model_` and `guide_` are the most central chain's.

    Attributes:
        embedding_: The map, (N, n_components).
        labels_: Each row's likeliest cluster in the posterior's central partition, (N,). 0 is the largest.
        n_clusters_: The number of clusters.
        cluster_names_: Each cluster's known label, or its name from `rename`, or None, (n_clusters_,).
        cluster_probabilities_: (N, n_clusters_).
        relevance_: Each latent's spread over its length scale, as a share of the largest, (Q,).
        n_active_dims_: The number of latents that ARD has kept.
        empty_: True for a row with only missing cells, or only zeros where the others have length 1, (N,).
        history_: A list for each term of the objective, with an entry for each SVI step.
        convergence_: Whether the fit `converged`, after how many `steps`, and the ELBO's last `gain`.
        chain_agreement_: Whether the chains agree, as a `ChainAgreement`. None for one chain.
        point_index_: Each row's place among the points of `model_`, which are the distinct rows, (N,).
    """

    _revisions: Revisions

    _layer: str | None = None
    """Set by `fit_anndata`: where an AnnData query has its values, if not in X."""

    def __init__(
        self,
        n_components: int = 2,
        max_clusters: int | None = None,
        latent_dim: int | None = None,
        kernel: Kernel | ARD | None = None,
        prior: Prior | None = None,
        guide: LatentGuide | Callable[..., Any] | None = None,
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
        n_chains: int = 1,
    ) -> None:
        self.n_components, self.max_clusters, self.latent_dim = n_components, max_clusters, latent_dim
        self.kernel, self.prior, self.guide, self.likelihood = kernel, prior, guide, likelihood
        self.visualization, self.graph, self.clustering = visualization, graph, clustering
        self.schedule, self.standardize, self.n_chains = schedule, standardize, n_chains
        self.device, self.random_state, self.verbose = device, random_state, verbose

    @in_turn()
    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        groups: Any = None,
        covariates: Any = None,
        known_labels: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
        resume: bool = False,
        keep_checkpoint: bool = False,
    ) -> Self:
        """Fit an array, sparse matrix, DataFrame or tensor, with NaN for missing cells.

        Args:
            X: The data, (N, n_features).
            y: Ignored.
            groups: Each row's document, patient or site, (N,), for the prior. None or NaN is no group.
            covariates: Nuisance variables such as the batch, (N,) or (N, C), whose effect the likelihood
                explains. Floats are quantities, and so are integers with under ten rows to a value. Other
                values are categories. See docs/groups.md.
            known_labels: Each row's class, (N,), or -1, None or NaN where it is unknown.
            checkpoint: A folder where the unfinished fit is saved, every two minutes and on Ctrl-C.
            resume: Whether to continue the fit that is saved there. If there is none, the fit starts afresh
                with a warning.
            keep_checkpoint: Whether the finished fit stays there too, so that resuming trains nothing.

        Returns:
            This estimator.
        """
        settings = Settings.of(self)
        check_whole("n_chains", self.n_chains, 1, MAX_CHAINS)
        # scikit-learn notes the columns on the estimator that it is given, and a failed fit must leave none.
        columns = NPDV()
        with memory_advice(MEMORY_OPTIONS):
            values = validation.checked(columns, X, reset=True)
            fits = fit_chains(
                settings,
                values,
                int(self.n_chains),
                checkpoint,
                resume=resume,
                keep_checkpoint=keep_checkpoint,
                side=SideInputs.of(values.shape[0], groups, known_labels, covariates),
            )
            pool = Pool.of([fitted for fitted, _ in fits])
            self._adopt(pool, fits[pool.lead][1], getattr(columns, "feature_names_in_", None))
            self._layer = None
        messages = fit_warnings(self.fitted_, self.n_clusters_, int(self.empty_.sum()))
        if pool.agreement and not pool.agreement.agree:
            messages.append(pool.agreement.warning)
        for message in messages:
            warnings.warn(message, stacklevel=3)
        for number, (fitted, history) in enumerate(fits, 1):
            verdict = convergence(fitted.program, self.schedule, history, fitted.sample_size)
            if verdict.capped and not verdict.converged:
                chain = f"Chain {number} of {len(fits)}. " * (len(fits) > 1)
                warnings.warn(f"{chain}{verdict.warning()}", ConvergenceWarning, stacklevel=3)
        return self

    @in_turn()
    def extend(self, X: Any, *, groups: Any = None, covariates: Any = None) -> Self:
        """Add rows after the fitted ones, with a short further training. See docs/after-the-fit.md.

        The old clusters keep their numbers and names. `new_clusters_` has the numbers of those that are new.

        From then on every probability is conditional on the old clusters, so it no longer shows how uncertain
        those are; refit for that. `history_` and `convergence_` stay those of the first fit.

        Edits stay, but can no longer be undone. The features stay those of the first fit, so a column that
        was constant is not seen. A model with `NeighbourAgreement` gets the posterior over partitions.

        Args:
            X: Rows with the fitted columns, (M, n_features_in_).
            groups: Their groups, (M,), if the fit had groups.
            covariates: Theirs, if the fit had any.

        Returns:
            This estimator.
        """
        check_is_fitted(self)
        values, before = validation.checked(self, X), self.n_clusters_
        with memory_advice(MEMORY_OPTIONS):
            pool = extended(Settings.of(self), self.pool_, self.cluster_names_, values, groups, covariates)
            self._adopt(pool, self.history_, getattr(self, "feature_names_in_", None))
        self.new_clusters_ = np.arange(before, self.n_clusters_)
        return self

    def fit_transform(self, X: Any, y: Any = None, **fit_options: Any) -> Floats:
        """Fit, and return a copy of `embedding_`, (N, n_components). The arguments are those of `fit`."""
        return self.fit(X, **fit_options).embedding_.copy()

    def transform(self, X: Any, *, covariates: Any = None) -> Floats:
        """Positions in the fitted map. A row's result does not depend on the others.

        Args:
            X: Rows with the fitted columns, (M, n_features_in_). NaN is a missing cell.
            covariates: Those of these rows, if the fit had any.

        Returns:
            The positions, (M, n_components).
        """
        return np.concatenate([block.lead.positions() for block in self._blocks(X, covariates)])

    def predict_proba(self, X: Any, *, covariates: Any = None) -> Floats:
        """Each row's probability of each fitted cluster, given that it is in one. See also `place`.

        Args:
            X: Rows with the fitted columns, (M, n_features_in_). NaN is a missing cell.
            covariates: Those of these rows, if the fit had any.

        Returns:
            The probabilities, (M, n_clusters_).
        """
        blocks = self._blocks(X, covariates)
        partitions = self.pool_.named_partitions()
        return np.concatenate([block.probabilities(partitions) for block in blocks])

    def predict(self, X: Any, *, covariates: Any = None) -> NDArray[np.intp]:
        """Each row's likeliest cluster.

        Args:
            X: Rows with the fitted columns, (M, n_features_in_). NaN is a missing cell.
            covariates: Those of these rows, if the fit had any.

        Returns:
            The clusters' numbers, (M,).
        """
        return np.asarray(self.predict_proba(X, covariates=covariates).argmax(1))

    def score_samples(self, X: Any, *, covariates: Any = None) -> Floats:
        """A lower bound on each row's log predictive density. Outliers score low.

        Args:
            X: Rows with the fitted columns, (M, n_features_in_). NaN is a missing cell.
            covariates: Those of these rows, if the fit had any.

        Returns:
            The bounds in nats, (M,), for X in its own units. They compare only between rows with the same
            cells missing, and a row with no cells scores 0.
        """
        return np.concatenate([block.log_densities() for block in self._blocks(X, covariates)])

    def place(self, X: Any, *, covariates: Any = None) -> queries.Placed:
        """`transform`, `predict_proba`, `score_samples`, `map_uncertainty` and a new cluster's chance.

        Args:
            X: Rows with the fitted columns, (M, n_features_in_). NaN is a missing cell.
            covariates: Those of these rows, if the fit had any.

        Returns:
            A named tuple of `embedding` (M, n_components), `probabilities` (M, n_clusters_), `log_density`
            (M,) and `uncertainty` (M,). Its attribute `new_cluster`, (M,), is the probability that a row is
            in none of the fitted clusters; `probabilities` are those given that it is in one. It is NaN for
            new rows under `MeanField`, `NeighbourAgreement` or other `components`, and 0 if the components
            fill `max_clusters`. It does not see columns that were constant in the fit.
        """
        blocks = self._blocks(X, covariates)
        return queries.place(blocks, self.pool_.named_partitions())

    def score(self, X: Any, y: Any = None, *, covariates: Any = None) -> float:
        """The mean of `score_samples(X, covariates=covariates)`. y is ignored."""
        return float(self.score_samples(X, covariates=covariates).mean())

    def impute(self, X: Any, *, return_std: bool = False, covariates: Any = None) -> Any:
        """X with its NaN cells filled in by their predictive means.

        Under the Gaussian likelihood, the first call hides cells of up to 512 fitted rows, and scales the
        deviations so that mean +- 1.645 std covers 90% of them, or more if the errors have heavy tails. The
        other likelihoods use their own predictive mean and deviation.

        Args:
            X: Rows with the fitted columns, (M, n_features_in_). NaN is a missing cell.
            return_std: Whether to return the predictive standard deviations too. They are 0 for observed
                cells.
            covariates: Those of these rows, if the fit had any.

        Returns:
            The filled rows, or a pair of those and the standard deviations. Each has the shape of X, and is a
            DataFrame of the fitted columns if X is one.
        """
        check_is_fitted(self)
        found = queries.impute(self.fitted_, validation.checked(self, X), covariates)
        filled, std = (validation.like(self, X, part) for part in found)
        return (filled, std) if return_std else filled

    def inverse_transform(self, X: Any) -> Floats:
        """The rows that the model expects at these positions in the map.

        Args:
            X: Positions, (M, n_components).

        Returns:
            The rows in the data's own units, (M, n_features_in_).
        """
        check_is_fitted(self)
        positions = check_array(X.detach().cpu() if isinstance(X, torch.Tensor) else X, dtype=np.float64)
        if positions.shape[1] != self._n_features_out:
            raise InputError(f"positions need {self._n_features_out} columns, not {positions.shape[1]}")
        validation.check_size("the result would have", len(positions), self.n_features_in_)
        return sampling.from_map(self.fitted_, positions)

    def sample(
        self, n_samples: int = 1, random_state: int | np.random.RandomState | None = 0
    ) -> tuple[Floats, NDArray[np.intp]]:
        """Rows generated from the posterior predictive distribution, and the cluster of each.

        Args:
            n_samples: The number of rows.
            random_state: The seed. None draws a new one.

        Returns:
            The rows, (n_samples, n_features_in_), and their clusters, (n_samples,): -1 where the prior began
            a new one.
        """
        check_is_fitted(self)
        check_whole("n_samples", n_samples, 1)
        validation.check_size("the result would have", int(n_samples), self.n_features_in_)
        return sampling.generate(self.pool_, int(n_samples), seed_from(random_state))

    def to_rows(self, y: Any) -> Floats:
        """Draws of the site "y", as `pyro.infer.Predictive` gives them, in the rows and units of the data.

        Data of over 2,048 columns comes back within its principal components.

        Args:
            y: Values for the model's points and columns, (..., points, D'). Identical rows are one point.

        Returns:
            (..., N, n_features_in_). Row n is point `point_index_[n]`, and constant columns are back.
        """
        check_is_fitted(self)
        return sampling.to_rows(self.fitted_, y)

    def map_uncertainty(self, X: Any = None, *, covariates: Any = None) -> Floats:
        """How far each row moves in the map over draws of its latent.

        It takes 8 draws. A row that is far from everything gets the map's whole width.

        Args:
            X: Rows with the fitted columns, (M, n_features_in_). None stands for the fitted rows.
            covariates: Those of these rows, if the fit had any.

        Returns:
            Root mean square distances in the map's units, (M,).
        """
        check_is_fitted(self)
        if X is None:
            if covariates is not None:
                raise InputError("covariates go with X; the fitted rows have their own")
            return queries.map_uncertainty(self.fitted_)
        return np.concatenate([block.lead.uncertainties() for block in self._blocks(X, covariates)])

    def probabilities_at(self, resolution: float) -> Floats:
        """`cluster_probabilities_` for finer or coarser clusters, with no refit.

        Args:
            resolution: Cuts `cluster_tree` into about this many times as many clusters.

        Returns:
            The probabilities, (N, clusters at that resolution).
        """
        return self._probabilities(resolution)

    @cached_property
    def latent_mean_(self) -> Floats:
        """The mean of each row's q(x), (N, Q)."""
        return self.fitted_.by_row(self.fitted_.moments[0])

    @cached_property
    def latent_std_(self) -> Floats:
        """Its standard deviation, (N, Q)."""
        return self.fitted_.by_row(self.fitted_.moments[1].sqrt())

    @property
    def model_(self) -> NPDVModel:
        """The Pyro model that was trained: a callable of an optional `Batch`. `Predictive` draws its y."""
        return self.fitted_.program.model

    @property
    def guide_(self) -> NPDVGuide:
        """Its Pyro guide."""
        return self.fitted_.program.guide

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the model to a folder. It holds the training features, which new rows are compared with."""
        check_is_fitted(self)
        columns = getattr(self, "feature_names_in_", None), self._layer
        if writes():
            write_model(folder, Saved(self.get_params(deep=False), self.pool_, self.history_, *columns))

    @classmethod
    def load(cls, folder: str | os.PathLike[str], device: str | torch.device = "auto", **own: Any) -> Self:
        """Read a saved model.

        Args:
            folder: What `save` wrote.
            device: Where to put the model, as in `NPDV`.
            **own: Each part of your own, by its role: a class, as in `prior=MyPrior`, or an untrained
                instance. The prior's `components` count as a role.
        """
        saved = read_model(folder, device, own)
        self = cls(**saved.options)
        self._adopt(saved.pool, saved.history, saved.feature_names)
        self._layer = saved.layer
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _adopt(self, pool: Pool, history: History, feature_names: Any) -> None:
        self.fitted_ = fitted = pool.chains[pool.lead]
        self.pool_, self.history_, self.chain_agreement_ = pool, history, pool.agreement
        self.point_index_ = fitted.point_of.copy()
        sizes = fitted.sample_size, pool.edits.first_points
        self.convergence_ = convergence(fitted.program, self.schedule, history, *sizes)
        self.embedding_ = fitted.by_row(self.model_.visualization.embedding)
        self._read_clusters()
        self.relevance_, active = fitted.relevance()
        self.n_active_dims_ = int(active.sum())
        self.empty_ = fitted.empty_points[fitted.point_of]
        self.n_features_in_, self._n_features_out = len(fitted.encoding.offset), self.embedding_.shape[1]
        for stale in ("feature_names_in_", "latent_mean_", "latent_std_", "new_clusters_"):
            self.__dict__.pop(stale, None)
        if feature_names is not None:
            self.feature_names_in_ = np.asarray(feature_names, dtype=object)

    def _blocks(self, X: Any, covariates: Any = None) -> Iterator[queries.PooledBlock]:
        check_is_fitted(self)
        return queries.in_blocks(self.pool_, validation.checked(self, X), covariates)
