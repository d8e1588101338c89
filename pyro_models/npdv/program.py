"""The model and guide of one fit, built from the user's parts, and what can be read off them."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import torch
from gpytorch.kernels import Kernel
from torch import Tensor, nn

from pyro_models.clustering import PartitionPosterior
from pyro_models.clustering.assignments import Assignments
from pyro_models.errors import InputError
from pyro_models.guides import GaussianGuide, LatentGuide
from pyro_models.guides.autoguide import as_guide
from pyro_models.guides.gaussian import LR_MULTIPLIER
from pyro_models.kernels import ARD, NNGPReLUKernel
from pyro_models.kernels.relevance import scaled_kernels, start_lengthscales
from pyro_models.likelihoods import GaussianLikelihood, SparseGP
from pyro_models.likelihoods.precision import for_any_precision
from pyro_models.npdv.model import NPDVGuide, NPDVModel
from pyro_models.npdv.part_checks import check_covariance, check_prior_and_guide
from pyro_models.priors import DirichletProcess, Prior
from pyro_models.runtime.distributed import Ranks
from pyro_models.runtime.parts import Batch, Part, Start
from pyro_models.runtime.shards import Shard
from pyro_models.runtime.storage import under
from pyro_models.visualization import TSNE, NeighbourGraph, Visualization

CONTRACTS: dict[str, type[nn.Module]] = {
    "kernel": Kernel,
    "prior": Prior,
    "guide": LatentGuide,
    "likelihood": SparseGP,
    "visualization": Visualization,
    "graph": NeighbourGraph,
    "clustering": Assignments,
}

VARIANCE_SAMPLE = 2**15
ROW_TABLES = (
    "guide.loc",
    "guide.raw_scale",
    "graph.neighbours",
    "graph.data_distances",
    "clustering.components",
    "clustering.logits",
    "clustering.shares",
)
"""The tensors of which, in a sharded fit, each rank holds only its own rows."""


@dataclass(frozen=True)
class Parts:
    """The replaceable parts as the user gave them. None stands for the default. An autoguide gets wrapped."""

    kernel: Kernel | ARD | None = None
    prior: Prior | None = None
    guide: LatentGuide | None = None
    likelihood: SparseGP | None = None
    visualization: Visualization | None = None
    graph: NeighbourGraph | None = None
    clustering: Assignments | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "guide", as_guide(self.guide))
        for field in fields(self):
            part, contract = getattr(self, field.name), CONTRACTS[field.name]
            if part is not None and not isinstance(part, (contract, ARD) if contract is Kernel else contract):
                raise InputError(f"{field.name} must be an instance of {contract.__name__}, not {part!r}")

    def latent_dim(self) -> int | None:
        """The number of latents that the kernel was made for, if it says."""
        scaled = scaled_kernels(self.kernel) if isinstance(self.kernel, Kernel) else []
        return next((k.ard_num_dims for k in scaled if k.ard_num_dims and k.active_dims is None), None)


class Moments(NamedTuple):
    """The mean and variance of q(x), each (N, Q)."""

    mean: Tensor
    variance: Tensor


class Program(nn.Module):
    """A model and its guide, made of copies of `parts` that are set up for the data in `start`."""

    def __init__(self, parts: Parts, start: Start) -> None:
        super().__init__()
        parts = copy.deepcopy(parts)
        kernel = parts.kernel or ARD(NNGPReLUKernel)
        kernel = kernel(len(start.spreads)) if isinstance(kernel, ARD) else kernel
        check_covariance(kernel.to(start.latents), start.latents)
        self.data, self.is_large = start.batch(), start.shard is not None
        self.model = model = NPDVModel(
            self.data,
            for_any_precision(kernel, start.latents),
            parts.prior or DirichletProcess(),
            parts.likelihood or GaussianLikelihood(),
            parts.visualization or TSNE(),
            parts.graph or NeighbourGraph(),
            parts.clustering or PartitionPosterior(),
        )
        self.guide = NPDVGuide(self.data, model.prior, model.clustering, parts.guide or GaussianGuide())
        start_lengthscales(model.kernel, start.spreads)
        for part in self.parts().values():
            if isinstance(part, Part):
                part.setup(start)
                part.to(start.latents.device)
        model.likelihood.calibrate(model.kernel)
        check_prior_and_guide(model.prior, self.guide.latents, self.data, len(start.spreads))

    def parts(self) -> dict[str, nn.Module]:
        """Each part once, by its name in `Parts`."""
        return {
            name: self.guide.latents if name == "guide" else getattr(self.model, name) for name in CONTRACTS
        }

    def parameter_groups(self, trained: list[nn.Parameter]) -> list[Any]:
        """Adam's groups, each with the "rate" that multiplies its learning rate. That of the first is 1."""
        rates = self.guide.latents.rates()
        return [
            {"params": [parameter for parameter in trained if rates.get(parameter, 1) == rate], "rate": rate}
            for rate in dict.fromkeys([1, *rates.values()])
        ]

    @torch.no_grad()
    def moments(self) -> Moments:
        if self.is_large and isinstance(table := self.guide.latents, GaussianGuide):
            return Moments(table.loc.detach(), (2 * LR_MULTIPLIER * table.raw_scale).exp_())
        return Moments(*self.guide.latents.moments(self.data))

    @torch.no_grad()
    def lean_moments(self) -> Moments:
        """As `moments`, but in a large fit each latent has its mean variance, so no table is made."""
        if not (self.is_large and isinstance(table := self.guide.latents, GaussianGuide)):
            return self.moments()
        shard = self.model.graph.shard
        raw_scale = shard.take(table.raw_scale, shard.spaced(VARIANCE_SAMPLE, table.loc.device))
        return Moments(table.loc.detach(), (2 * LR_MULTIPLIER * raw_scale).exp().mean(0).expand_as(table.loc))

    @torch.no_grad()
    def denoised(self, mean: Tensor, rows: slice) -> tuple[Tensor, Tensor]:
        """These rows' features with any gaps filled, and the GP's reconstruction of them from `mean`."""
        return self.model.likelihood.denoised(self.model.kernel, mean[rows], self.data.take(rows))

    def synchronise(self, ranks: Ranks) -> None:
        """Give all ranks rank 0's tensors. They drift apart, as threads and GPUs sum in no fixed order."""
        if ranks.size > 1:
            own = self.own_rows()
            ranks.broadcast(*(tensor for name, tensor in self.tensors().items() if name not in own))
            self.model.clustering.restored()

    def own_rows(self) -> dict[str, Tensor]:
        """The `tensors` that differ between the ranks. Unless the fit is sharded there are none."""
        return {} if self.model.graph.shard.is_whole else {name: self.tensors()[name] for name in ROW_TABLES}

    def on(self, data: Batch, latents: LatentGuide) -> "Program":
        """The same model, not a copy, with a guide for other rows."""
        other = copy.copy(self)
        other._modules = dict(self._modules)
        other.data, other.guide = data, NPDVGuide(data, self.model.prior, self.model.clustering, latents)
        return other

    def gather(self) -> None:
        """End a sharded fit: every rank gets the whole of each table, as `Shard.stored` gives it."""
        shard, data = self.model.graph.shard, self.data
        if shard.is_whole:
            return
        for role, name in (key.split(".") for key in ROW_TABLES):
            table = getattr(self.parts()[role], name)
            whole = shard.stored(table)
            setattr(
                self.parts()[role], name, nn.Parameter(whole) if isinstance(table, nn.Parameter) else whole
            )
        assert data.y is not None
        features, rows = shard.stored(data.features), torch.arange(shard.total, device=data.rows.device)
        y = features if data.y is data.features else shard.stored(data.y)
        self.data = self.model.data = self.guide.data = Batch(rows, shard.total, features, y)
        self.model.graph.shard = Shard(shard.total)

    def tensors(self) -> dict[str, Tensor]:
        return {f"{name}.{k}": v for name, part in self.parts().items() for k, v in part.state_dict().items()}

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        for name, part in self.parts().items():
            part.load_state_dict(under(f"{name}.", tensors))
        self.model.clustering.restored()
