"""Every part with a command-line name keeps its contract, and a part with one fault breaks that clause."""

import pyro.distributions as dist
import pytest
import torch
from gpytorch.kernels import RBFKernel

from pyro_models import guides, likelihoods, priors, visualization
from pyro_models.cli.npdv.parts import FAMILIES, NAMES, build_part, find_part
from pyro_models.clustering import MeanField
from pyro_models.contracts import ContractError, check_part
from pyro_models.errors import InputError

NAMED = [(role, name) for role, names in NAMES.items() for name in names]


@pytest.mark.parametrize(("role", "name"), NAMED)
def test_built_in_parts_keep_their_contracts(role, name, generate):
    if role == "likelihood":
        rows = None if name == "gaussian" else generate(name, 60, 12)[0]
        kept = check_part(build_part(role, f"{name}(n_inducing=12)"), rows)
    else:
        kept = check_part(build_part(role, name))
    assert "answers_survive_saving" in kept


@pytest.mark.parametrize("part", [MeanField(), visualization.NeighbourGraph(5.0)], ids=repr)
def test_so_do_the_parts_with_no_name(part):
    assert "answers_survive_saving" in check_part(part)


def test_every_exported_part_has_a_name():
    named = {find_part(role, name)[0].__name__ for role, name in NAMED}
    named |= {find_part("components", name)[0].__name__ for name in FAMILIES}
    bases = {"Prior", "MixturePrior", "LatentGuide", "SparseGP", "NonGaussianLikelihood", "Visualization"}
    exported = {name for package in (guides, likelihoods, priors, visualization) for name in package.__all__}
    bases.add("GroupedPrior")
    assert exported - named == bases | {"Components", "NeighbourGraph", "NormalGamma", "PyroAutoguide"}


# "dp", both "gaussian" parts and "none" are in every fit that does not replace them. Pyro builds the networks
# of "flow" on the default device, so test_autoguides.py watches it once they have been moved.
@pytest.mark.parametrize(
    ("role", "name"),
    [(r, n) for r, n in NAMED if r != "kernel" and n not in ("dp", "gaussian", "none", "flow")],
)
def test_no_tensor_is_made_off_the_device(role, name, quick, generate, stray_tensors_to_meta):
    part = build_part(role, name)
    if role == "visualization":
        part.steps = min(part.steps, 10)
    rows = generate(name if role == "likelihood" else "poisson", 45, 12)[0]
    options = {"kernel": RBFKernel(), role: part}  # GPyTorch makes its parameters on the default device.
    groups = [0, 1, 2] * 15 if isinstance(part, priors.GroupedPrior) else None
    plain = quick(**options).fit(rows, groups=groups)
    with stray_tensors_to_meta:
        watched = quick(**options).fit(rows, groups=groups)
    assert watched.history_ == plain.history_


class Unnormalised(dist.Normal):
    def log_prob(self, value):
        return super().log_prob(value) + 0.1


class Overweight(priors.Prior):
    def forward(self):
        return Unnormalised(self.zero, 1.0).to_event(1)


class Forgetful(priors.StandardNormal):
    def __init__(self, width=1.0):
        super().__init__()


class Overconfident(guides.GaussianGuide):
    def moments(self, batch):
        mean, variance = super().moments(batch)
        return mean, variance / 2


class Positional(guides.PointGuide):
    def forward(self, batch):
        return dist.Delta(self.loc[: len(batch.rows)], event_dim=1)


class Detached(guides.GaussianGuide):
    def forward(self, batch):
        return dist.Normal(self.loc[batch.rows], 0.1).to_event(1)


class Unsaved(guides.PointGuide):
    def setup(self, start):
        super().setup(start)
        self.shift = torch.randn_like(start.latents) + start.latents

    def forward(self, batch):
        return dist.Delta((self.loc + 0.1 * self.shift)[batch.rows], event_dim=1)


class Optimistic(likelihoods.GaussianLikelihood):
    def bound(self, phi, residual, y):
        return super().bound(phi, residual, y) + 0.3 * (~y.isnan()).sum(-1)


class ZeroFilling(likelihoods.GaussianLikelihood):
    def bound(self, phi, residual, y):
        return super().bound(phi, residual, y.nan_to_num())


class Idle(visualization.MatrixFactorization):
    def follow(self, latents, graph):
        pass


class Deaf(visualization.MatrixFactorization):
    def point_loss(self, x, rows, graph):
        return super().point_loss(x.detach(), rows, graph)


class WrongDiagonal(RBFKernel):
    def forward(self, x1, x2, diag=False, **params):
        return super().forward(x1, x2, diag=diag, **params) * (1.01 if diag else 1)


@pytest.mark.parametrize(
    ("part", "clause"),
    [
        (Overweight(), "density_matches_samples"),
        (Forgetful(), "arguments_are_kept_as_attributes"),
        (Overconfident(), "moments_match_samples"),
        (Positional(), "posterior_ignores_the_rest_of_the_batch"),
        (Detached(), "gradients_reach_the_guide: .* raw_scale"),
        (Unsaved(), "answers_survive_saving"),
        (Optimistic(12), "bound_matches_the_observations: it is too high"),
        (ZeroFilling(12), "missing_cells_are_left_out"),
        (Idle(), "layout_lowers_the_loss"),
        (Deaf(), "point_loss_is_per_row_and_reaches_the_latents"),
        (WrongDiagonal(), "blocks_and_diagonal_match_the_matrix"),
        (likelihoods.PoissonLikelihood(), "cannot be fitted: counts must be"),
    ],
    ids=lambda value: "" if isinstance(value, str) else type(value).__name__,
)
def test_a_faulty_part_breaks_its_clause(part, clause):
    with pytest.raises(ContractError, match=clause):
        check_part(part)


def test_a_class_is_not_a_part():
    with pytest.raises(InputError, match="instance of one of"):
        check_part(priors.PitmanYor)
