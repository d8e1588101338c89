"""Gaussian components with full covariances, and their conjugate posterior."""

import math
from typing import Any, ClassVar, NamedTuple

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution, constraints

from pyro_models.errors import InputError
from pyro_models.priors.components import EMPIRICAL_BAYES_STEPS, MEAN_STRENGTH, PRECISION_RATE
from pyro_models.priors.family import BLOCK_CELLS, Components, LogDensity
from pyro_models.priors.members import Members, Unions
from pyro_models.runtime.options import check_not_negative, check_positive

MAX_NUMBERS = 2**25
"""Components times Q^2."""
SPARE_DOF = 2.0 ** torch.arange(0, 14, 0.25, dtype=torch.float64, device="cpu") - 1
"""What empirical Bayes tries for dof - Q."""


class Scatter(NamedTuple):
    """Responsibility-weighted sums of 1, (K,); of E[x], (K, Q); and of E[x x^T], (K, Q, Q)."""

    counts: Tensor
    sums: Tensor
    products: Tensor

    @classmethod
    def of(cls, members: Members) -> "Scatter":
        pairs = members.pruned().pairs
        rows = pairs.mean * pairs.weights.sqrt()[:, None]
        blocks = rows.split(pairs.components.bincount(minlength=pairs.count).tolist())
        products = torch.stack([block.T @ block for block in blocks])
        return cls(
            pairs.counts, pairs.totals(pairs.mean), products + pairs.totals(pairs.variance).diag_embed()
        )


class Measure(NamedTuple):
    """precision ~ Wishart(dof, (root root^T)^-1) and mean ~ N(loc, (strength precision)^-1).

    For K components `loc` is (K, Q), `strength` and `dof` are (K,), and the lower triangular
    `root` is (K, Q, Q).
    """

    loc: Tensor
    strength: Tensor
    dof: Tensor
    root: Tensor

    def sample(self) -> tuple[Tensor, Tensor]:
        """The means, and the Cholesky factors of the covariances."""
        scale = _inverse(_unpacked(pyro.sample("precisions", WishartFactor(self.dof, self.root))))
        spread = scale / self.strength.sqrt()[..., None, None]
        return pyro.sample("means", dist.MultivariateNormal(self.loc, scale_tril=spread)), scale

    def updated(self, seen: Scatter) -> "Measure":
        """From a base measure, whose `loc` is 0."""
        strength = self.strength + seen.counts
        loc = seen.sums / strength[:, None]
        scatter = self.root @ self.root.mT + seen.products - seen.sums[:, :, None] * loc[:, None]
        return Measure(loc, strength, self.dof + seen.counts, torch.linalg.cholesky(scatter))

    def log_normaliser(self) -> Tensor:
        dims = self.root.shape[-1]
        log_det = 2 * _diagonal(self.root).log().sum(-1) - dims * math.log(2)
        return (self.dof / 2).mvlgamma(dims) - self.dof / 2 * log_det - dims / 2 * self.strength.log()

    def expected_log_det(self) -> Tensor:
        """E log |precision|."""
        halves = _bartlett_dof(self.dof, self.root.shape[-1]) / 2
        return (halves.digamma() + math.log(2) - 2 * _diagonal(self.root).log()).sum(-1)


class NormalWishart(Components):
    """Gaussian components with full covariances, which can lie along any direction.

    precision ~ Wishart(Q + dof, (scatter I)^-1) and mean ~ N(0, (strength precision)^-1). What is None is
    learnt by empirical Bayes. The scatter is then a full matrix, so small components borrow the rest's shape.

    Args:
        strength: The number of points that the prior's mean counts for.
        dof: The degrees of freedom beyond the Q that a Wishart needs. At 0 the prior is at its vaguest.
        scatter: The prior's sum of squares in each latent, where the latents start with variance 1.
    """

    def __init__(
        self, strength: float | None = None, dof: float | None = None, scatter: float | None = None
    ) -> None:
        super().__init__()
        for name, value in (("strength", strength), ("scatter", scatter)):
            if value is not None:
                check_positive(name, value)
        if dof is not None:
            check_not_negative("dof", dof)
        self.strength, self.dof, self.scatter = strength, dof, scatter

    def forward(self) -> Distribution:
        mean, scale = self._kept("measure").sample()
        return dist.MultivariateNormal(mean.to(self.zero), scale_tril=scale.to(self.zero))

    def chosen(self, values: dict[str, Tensor], z: Tensor) -> Distribution:
        """Inverts K matrices, and not one for each point."""
        scale = _inverse(_unpacked(values["precisions"])).to(self.zero)
        return dist.MultivariateNormal(
            values["means"].to(self.zero)[z], scale_tril=scale[z], validate_args=False
        )

    def make_base_measure(self) -> None:
        if self.truncation * len(self.zero) ** 2 > MAX_NUMBERS:
            raise InputError(
                f"{self.truncation} covariances of {len(self.zero)} latents exceed {MAX_NUMBERS:,} numbers; "
                "lower max_clusters or latent_dim"
            )
        self._keep("measure", self._vague(self.zero.double() + 1))

    def make_posterior(self, sites: dict[str, Any]) -> None:
        """`update` makes it."""

    def guide(self) -> None:
        with self.plate():
            self._kept("posterior").sample()

    def fit(self, members: Members) -> None:
        seen = Scatter.of(members)
        if None in (self.strength, self.dof, self.scatter):
            used = Scatter(*(sums[seen.counts > 0] for sums in seen))
            measure = self._vague(_diagonal(used.products).sum(0) / used.counts.sum())
            for _ in range(EMPIRICAL_BAYES_STEPS):
                measure = self._pooled(measure.updated(used), measure)
            self._keep("measure", measure)
        self._adopt(seen)

    def update(self, members: Members) -> None:
        self._adopt(Scatter.of(members))

    def log_density(self, count: int) -> LogDensity:
        found, dims = Measure(*(field[:count] for field in self._kept("posterior"))), len(self.zero)
        whiten = _inverse(found.root) * found.dof.sqrt()[:, None, None]
        offsets, diagonals = (whiten @ found.loc[..., None]).flatten(), whiten.square().sum(1).T
        peaks = found.expected_log_det() - dims * (math.log(2 * math.pi) + 1 / found.strength)

        def expected(mean: Tensor, variance: Tensor) -> Tensor:
            blocks = mean.double().split(1 + BLOCK_CELLS // (count * dims))
            gaps = (torch.addmm(offsets, x, whiten.flatten(0, 1).T, beta=-1) for x in blocks)
            distances = torch.cat([gap.view(-1, count, dims).square().sum(2) for gap in gaps])
            return (peaks - distances - variance.double().expand_as(mean) @ diagonals) / 2

        return expected

    def log_evidences(self, members: Members, unions: Unions) -> Tensor:
        measure = self._kept("measure")
        pooling = torch.from_numpy(unions).to(measure.loc)
        seen = Scatter(*(torch.tensordot(pooling, sums, 1) for sums in Scatter.of(members)))
        constant = seen.counts * len(self.zero) / 2 * math.log(2 * math.pi)
        return measure.updated(seen).log_normaliser() - measure.log_normaliser() - constant

    def _vague(self, variances: Tensor) -> Measure:
        """By default a component is expected to have a tenth of the latents' `variances`, (Q,)."""
        dof = variances.new_tensor(len(variances) + (1.0 if self.dof is None else self.dof))
        scatter = PRECISION_RATE * dof * variances if self.scatter is None else 0 * variances + self.scatter
        strength = variances.new_tensor(self.strength or MEAN_STRENGTH)
        return Measure(0 * variances, strength, dof, scatter.clamp(min=1e-12).sqrt().diag_embed())

    def _pooled(self, found: Measure, measure: Measure) -> Measure:
        """Empirical Bayes' M step: the base measure that best explains the components `found`."""
        dims, whiten = len(self.zero), _inverse(found.root) * found.dof.sqrt()[:, None, None]
        precision, (loc, strength, dof, root) = (whiten.mT @ whiten).mean(0), measure
        if self.strength is None:
            strength = (
                dims / ((whiten @ found.loc[..., None]).square().sum((1, 2)) + dims / found.strength).mean()
            )
        dofs = dims + SPARE_DOF.to(dof) if self.dof is None else dof[None]
        if self.scatter is None:
            root = torch.linalg.cholesky(torch.linalg.inv(precision)) * dofs.sqrt()[:, None, None]
        roots = root.expand(len(dofs), -1, -1)
        fits = dofs * found.expected_log_det().mean() - ((precision @ roots) * roots).sum((1, 2))
        best = (fits / 2 - Measure(loc, strength, dofs, roots).log_normaliser()).argmax()
        return Measure(loc, strength, dofs[best], roots[best])

    def _adopt(self, seen: Scatter) -> None:
        spare = self.truncation - len(seen.counts)
        seen = Scatter(*(torch.cat([sums, sums.new_zeros(spare, *sums.shape[1:])]) for sums in seen))
        self._keep("posterior", self._kept("measure").updated(seen))

    def _keep(self, name: str, measure: Measure) -> None:
        for field, value in measure._asdict().items():
            self.register_buffer(f"{name}_{field}", value.contiguous())

    def _kept(self, name: str) -> Measure:
        return Measure(*(self.get_buffer(f"{name}_{field}") for field in Measure._fields))


class WishartFactor(dist.TorchDistribution):
    """The lower triangle of W, with the log of its diagonal, where W^T W ~ Wishart(dof, (root root^T)^-1).

    By Bartlett's decomposition W root has independent entries: chi on the diagonal, and normal below. Unlike
    a Wishart matrix this vector is unconstrained, so autoguides and NUTS can sample it.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support, has_rsample = constraints.real_vector, True

    def __init__(self, dof: Tensor, root: Tensor) -> None:
        self.dof, self.root, dims = dof, root, root.shape[-1]
        self.squares = dist.Chi2(_bartlett_dof(dof, dims))
        super().__init__(dof.shape, torch.Size([dims * (dims + 1) // 2]))

    def expand(self, batch_shape: Any, _instance: Any = None) -> "WishartFactor":
        return WishartFactor(self.dof.expand(batch_shape), self.root)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        diagonal = self.squares.rsample(sample_shape).sqrt().diag_embed()
        factor = (torch.randn_like(diagonal).tril(-1) + diagonal) @ _inverse(self.root)
        rows, columns = torch.tril_indices(factor.shape[-1], factor.shape[-1], -1, device=factor.device)
        return torch.cat([_diagonal(factor).log(), factor[..., rows, columns]], -1)

    def log_prob(self, value: Tensor) -> Tensor:
        bartlett, dims = _unpacked(value) @ self.root, self.root.shape[-1]
        squares, below = _diagonal(bartlett).square(), torch.arange(dims - 1, -1, -1, device=value.device)
        normals = bartlett.tril(-1).square().sum((-1, -2)) + dims * (dims - 1) / 2 * math.log(2 * math.pi)
        jacobian = (2 * squares).log() + below * _diagonal(self.root).log()
        log_prob: Tensor = (self.squares.log_prob(squares) + jacobian).sum(-1) - normals / 2
        return log_prob


def _unpacked(packed: Tensor) -> Tensor:
    dims = math.isqrt(2 * packed.shape[-1])
    factor = packed[..., :dims].exp().diag_embed()
    rows, columns = torch.tril_indices(dims, dims, -1, device=packed.device)
    factor[..., rows, columns] = packed[..., dims:]
    return factor


def _bartlett_dof(dof: Tensor, dims: int) -> Tensor:
    return dof[..., None] - torch.arange(dims - 1, -1, -1, device=dof.device)


def _inverse(lower: Tensor) -> Tensor:
    identity = torch.eye(lower.shape[-1], dtype=lower.dtype, device=lower.device)
    inverse: Tensor = torch.linalg.solve_triangular(lower, identity, upper=False)
    return inverse


def _diagonal(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=-2, dim2=-1)
