"""The default clustering: a posterior over partitions of the mixture's components."""

import math
from functools import partial
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from scipy import sparse
from scipy.stats import norm
from torch import Tensor
from torch.nn.functional import pad

from pyro_models.clustering import summaries, trees
from pyro_models.clustering.assignments import NEGLIGIBLE_LOGIT, Assignments, Evidence, Near, normalised
from pyro_models.clustering.components import Points, fit_components
from pyro_models.clustering.distributions import Draws
from pyro_models.clustering.links import Links, measure_links
from pyro_models.clustering.responsibilities import (
    CANDIDATES,
    Coarsening,
    Neighbours,
    as_matrix,
    responsibilities,
)
from pyro_models.clustering.sampler import sample_chain
from pyro_models.clustering.side.known import KnownLabels
from pyro_models.errors import InputError
from pyro_models.neighbours.edges import directed_matrix, listed_matrix
from pyro_models.neighbours.survey import Survey
from pyro_models.priors import MixturePrior
from pyro_models.priors.partition import GibbsPartition
from pyro_models.runtime.compiled import on_threads
from pyro_models.runtime.distributed import Ranks
from pyro_models.runtime.options import check_not_negative, check_positive
from pyro_models.runtime.parts import Batch, Start

CHAINS, DRAWS = 32, 8
POINTS_PER_COMPONENT, COMPONENTS_PER_ROOT, MOST_COMPONENTS = 8, 4, 1000
"""A fit of N points starts from min(N / 8, 4 sqrt(N)) components."""


class PartitionPosterior(Assignments):
    """A posterior over clusterings, in which a cluster is a connected set of Gaussian components.

    Which components make a cluster is the site "partition". Its prior is the stick-breaking prior's, and the
    factor "links" is the neighbour graph's evidence: see docs/npdv.md. The guide holds draws from MCMC.
    q(z) is tempered, and agrees with the neighbours, by the square of the share of the starting components
    that remain after merging.

    Args:
        resolution: The median of the site "resolution", which multiplies `cut` and divides `valley`. Above 1
            gives more clusters.
        spread: The standard deviation of that site's logarithm: the doubt about how far apart two groups must
            be to count as two. The data cannot settle that, so the guide keeps the prior. 0 fixes it.
        cut: The weight of the null model. Two groups are apart if few enough edges join them, in proportion.
        valley: Two groups are also apart if the density has a valley this deep between them.
        strength: The nats that each point's edges count for. Less gives the prior more say.
        smoothing: A variance added to each latent, as a share of that between neighbours, so that no
            component is narrower than the graph can see.
        temperature: Where the components only tile the data, q(z) divides their logits by up to this.
        agreement: There, too, a point gains up to this many nats for being in its neighbours' component.
    """

    components: Tensor
    logits: Tensor
    shares: Tensor
    coarsening: Tensor
    variance: Tensor
    link_table: Tensor
    volumes: Tensor
    repulsion: Tensor
    draws: Tensor
    merges: Tensor
    names: Tensor
    """With known labels: the class that each component's cluster is named for in each draw, or -1."""
    moves_latents = False

    def __init__(
        self,
        resolution: float = 1.0,
        *,
        spread: float = 0.25,
        cut: float = 0.103,
        valley: float = 0.25,
        strength: float = 6.0,
        smoothing: float = 0.05,
        temperature: float = 8.0,
        agreement: float = 12.0,
    ) -> None:
        super().__init__()
        positive = {"resolution": resolution, "valley": valley, "strength": strength, "smoothing": smoothing}
        for name, value in positive.items():
            check_positive(name, value)
        check_positive("temperature", temperature)
        for name, value in {"spread": spread, "cut": cut, "agreement": agreement}.items():
            check_not_negative(name, value)
        self.resolution, self.spread, self.cut, self.valley = resolution, spread, cut, valley
        self.strength, self.smoothing = strength, smoothing
        self.temperature, self.agreement = temperature, agreement

    def default_truncation(self, points: int) -> int:
        """One more than the starting components, to stand for those that no point has joined."""
        return _starting_components(points) + 1

    def setup(self, start: Start) -> None:
        """Until `conclude`, every point is in the first component and there is no partition."""
        super().setup(start)
        zeros, size = start.latents.new_zeros, start.truncation
        shape = (len(start.latents), min(CANDIDATES, size))
        self.register_buffer("components", zeros(shape, dtype=torch.int32))
        self.register_buffer("logits", pad(zeros(shape[0], 1), (0, shape[1] - 1), value=NEGLIGIBLE_LOGIT))
        self.register_buffer("shares", zeros(shape))
        self.register_buffer("coarsening", pad(zeros(1, dtype=torch.float64) + 1, (0, 1)))
        self.register_buffer("variance", zeros(start.latents.shape[1], dtype=torch.float64))
        self.register_buffer("link_table", zeros(2, size, size))
        self.register_buffer("volumes", zeros(size, dtype=torch.float64))
        self.register_buffer("repulsion", zeros((), dtype=torch.float64))
        self.register_buffer("draws", zeros(CHAINS, DRAWS, size, dtype=torch.int32))
        self.register_buffer("merges", zeros(size - 1, 2, dtype=torch.long))
        self.has_groups = start.groups is not None
        if self.has_groups:
            self.register_buffer("tilts", zeros(shape))
        self.known = None if start.known_labels is None else KnownLabels(start.known_labels, size)
        if self.known:
            self.register_buffer("names", zeros(CHAINS * DRAWS, size, dtype=torch.int32) - 1)
        self.used = 0
        """The number of components that hold points. They come first."""

    def sample_partition(self, prior: MixturePrior) -> Tensor | None:
        if not self.used:
            return None
        resolution = self._sample_resolution()
        partition = pyro.sample("partition", prior.partition(self.used))
        log_factor = self.links().log_factor(partition.reshape(-1).cpu().numpy(), float(resolution))
        pyro.factor("links", self.repulsion.new_tensor(log_factor))
        return self.known(partition) if self.known else None

    def guide_partition(self) -> None:
        """Each chain stands for an equally likely range of resolutions, and ran at its median."""
        if not self.used:
            return
        resolution, draws = self._sample_resolution(), self.draws[..., : self.used].long()
        if resolution.numel() > 1:
            raise InputError("partitions are drawn one at a time; leave Predictive's `parallel` off")
        if self.spread:
            chain = int(CHAINS * norm.cdf(math.log(resolution / self.resolution) / self.spread))
            draws = draws[min(chain, CHAINS - 1)]
        pyro.sample("partition", Draws(draws.reshape(-1, self.used)))

    def forward(self, z: Tensor, rows: Tensor) -> None:
        """The two factors of `Coarsening`, with the neighbours held at their q(z). z must be a candidate."""
        if not self.used:
            return
        (components, logits), (temperature, agreement) = (
            self.candidates(rows),
            self.coarsening.to(self.logits),
        )
        chosen = components == z[..., None]
        pyro.factor("agreement", temperature * agreement * (chosen * self.shares[rows]).sum(-1))
        # Groups and votes are not tempered.
        logits = logits - self.tilts[rows] if self.has_groups else logits
        if self.known:
            logits = (logits - self.known.tilts(rows, components)).log_softmax(1)
        log_q = logits.where(chosen, -math.inf).amax(-1)
        pyro.factor("tempering", ((1 - temperature) * log_q).where(log_q.isfinite(), -math.inf))

    def observe_labels(self, classes: Tensor | None, z: Tensor, batch: Batch) -> None:
        if self.known and classes is not None and batch.y is not None:
            self.known.observe(classes, z, batch.rows)

    def candidates(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        return self.components.index_select(0, rows).long(), self.logits.index_select(0, rows)

    def conclude(self, evidence: Evidence) -> None:
        """Fit the components to the latents' means, then draw partitions of them."""
        graph, prior, size = evidence.graph, evidence.prior, len(self.cluster_of)
        survey, count = Survey.of(graph), _starting_components(graph.shard.total)
        self.variance = _smoothing_variance(evidence, survey.affinities, self.smoothing)
        if self.known:
            points = Points(
                evidence.mean, self.variance, directed_matrix(graph.neighbours, survey.affinities)
            )
        else:  # It shares the graph's memory, and must not be sorted.
            lists = listed_matrix(graph.neighbours, survey.affinities, graph.shard.total)
            points = Points(evidence.mean, self.variance, lists, graph.shard)
        coarsest = Coarsening(self.temperature, self.agreement)
        # Any known class but one may need a new component.
        room = size - (self.known.count - 1 if self.known else 0)
        found, coarsening = fit_components(prior, points, evidence.cells(min(count, room)), count, coarsest)
        if self.known:
            found = self.known.fit(prior, points, found, coarsening, self.strength)
        self.used = int(prior.counts.count_nonzero())
        _fill(self.coarsening, np.array(coarsening))

        options = {"strength": self.strength, "valley": self.valley, "cut": self.cut}
        links = measure_links(evidence, survey, found.components[:, 0], count, **options)
        _fill(self.link_table, np.stack([links.weights, links.valleys]))
        _fill(self.volumes, links.volumes)
        self.repulsion.fill_(links.repulsion)
        self._draw_partitions(prior, graph.shard.ranks)

        if self.known:
            self.known.settle(prior, points, found, self.names[:, : self.used].cpu().numpy())
        self.logits.fill_(NEGLIGIBLE_LOGIT)
        for buffer, values in zip((self.components, self.logits, self.shares), found, strict=True):
            buffer[:, : values.shape[1]] = values
        self.weigh_groups(prior, self.logits)

    def links(self) -> Links:
        weights, valleys = self.link_table[:, : self.used, : self.used].double().cpu().numpy()
        return Links(weights, valleys, self.volumes[: self.used].cpu().numpy(), float(self.repulsion))

    def partitions(self) -> trees.Indices:
        """Clusters that are named for one class are one."""
        draws = self.draws.flatten(0, 1)[:, : max(1, self.used)].long().cpu().numpy()
        return (
            self.known.joined(draws, self.names[:, : draws.shape[1]].cpu().numpy()) if self.known else draws
        )

    def named_partitions(self, resolution: float, sizes: trees.Floats) -> trees.Indices:
        """A `resolution` cuts the tree into that many times as many clusters."""
        central = self.cluster_of[: max(1, self.used)].cpu().numpy()
        named = summaries.relabelled(self.partitions(), central, self._weighed(sizes[: len(central)]))
        if resolution == 1 or not self.used:
            return named
        cut = trees.cut_into(self.tree(), int(np.clip(round(resolution * (central.max() + 1)), 1, self.used)))
        return summaries.at_resolution(named, central, cut, self.links().weights)

    def tree(self) -> trees.Indices:
        return self.merges[: max(0, self.used - 1)].cpu().numpy()

    def new_logits(self, prior: MixturePrior, mean: Tensor, variance: Tensor, near: Near) -> Tensor:
        neighbours, affinities = near()
        theirs, log_q = self.candidates(neighbours.flatten())
        log_shares = log_q.double() + affinities.reshape(-1, 1).log()
        shares = as_matrix(theirs.view(len(mean), -1), log_shares.view(len(mean), -1), self.used)
        coarsening, as_they_are = (
            Coarsening(*self.coarsening.tolist()),
            sparse.eye_array(self.used, format="csr"),
        )
        components, logits, _ = responsibilities(
            prior, mean, self.variance, coarsening, Neighbours(shares, as_they_are)
        )
        if self.known:
            logits = normalised(logits + self.known.new_tilts(neighbours, affinities).gather(1, components))
        return logits.new_full((len(mean), len(self.cluster_of)), NEGLIGIBLE_LOGIT).scatter_(
            1, components, logits
        )

    def new_cluster_log_odds(self, prior: MixturePrior, mean: Tensor) -> Tensor:
        """A component that no fitted point has joined touches no other, so it is a cluster of its own."""
        return prior.unused_log_odds(mean, self.variance)

    def restored(self) -> None:
        self.used = int(self.volumes.count_nonzero())

    def _draw_partitions(self, prior: MixturePrior, ranks: Ranks) -> None:
        links, sizes = self.links(), prior.counts[: self.used].cpu().numpy()
        partition = prior.partition(self.used)
        votes = self.known.anchored_votes(self.used) if self.known else None
        a, b = (parameter.detach().cpu().numpy() for parameter in (partition.a, partition.b))
        chain = partial(sample_chain, gibbs_type=isinstance(partition, GibbsPartition), votes=votes)
        resolutions = self.resolution * np.exp(self.spread * norm.ppf((np.arange(CHAINS) + 0.5) / CHAINS))
        rng = np.random.default_rng(int(torch.randint(2**31, (), device=self.draws.device)))
        if self.used > 1:
            found, streams = np.zeros((CHAINS, DRAWS, self.used), np.int64), rng.spawn(CHAINS)

            def run(number: int) -> None:
                found[number] = chain(links, resolutions[number], (a, b), DRAWS, streams[number])

            on_threads([partial(run, number) for number in range(ranks.rank, CHAINS, ranks.size)])
            _fill(self.draws, found)
            ranks.add_up(self.draws)
        if self.known:
            draws = self.draws.flatten(0, 1)[:, : self.used].cpu().numpy()
            _fill(self.names, self.known.names(draws))
            self.known.expect_leads(draws)
        central = summaries.central_partition(self.partitions(), self._weighed(sizes))
        _fill(self.cluster_of, central)
        _fill(self.merges, summaries.cluster_tree(self.partitions(), central, sizes, links.weights))

    def _weighed(self, sizes: trees.Floats) -> trees.Floats:
        return self.known.anchored_sizes(sizes) if self.known else sizes

    def _sample_resolution(self) -> Tensor:
        median = self.repulsion.new_tensor(self.resolution)
        return pyro.sample("resolution", dist.LogNormal(median.log(), self.spread)) if self.spread else median


def _starting_components(points: int) -> int:
    wanted = min(points // POINTS_PER_COMPONENT, int(COMPONENTS_PER_ROOT * points**0.5), MOST_COMPONENTS - 1)
    return max(wanted, min(8, points // 2))


def _smoothing_variance(evidence: Evidence, affinities: Tensor, share: float) -> Tensor:
    """(Q,): equal in the kernel's metric, but larger for a latent that the rows do not determine.

    Components would otherwise be spent on latents that ARD has pruned, whose means are noise at a tiny scale.
    """
    graph, shard, scales = evidence.graph, evidence.graph.shard, evidence.graph.scales.double()
    rows, between = shard.spaced(4096, scales.device), torch.zeros_like(scales)
    for block in rows.split(512):
        others = shard.take(evidence.mean, shard.take(graph.neighbours, block).flatten().long())
        offsets = others.view(len(block), -1, len(scales)) - shard.take(evidence.mean, block)[:, None]
        between += shard.take(affinities, block).flatten() @ offsets.square_().flatten(0, 1)
    between *= scales.square() / (2 * len(rows))
    mean, variance = (
        shard.take(moment, shard.spaced(2**15, rows.device)) for moment in (evidence.mean, evidence.variance)
    )
    undetermined = variance.mean(0) / (variance.mean(0) + mean.var(0))
    typical = between.square().sum() / between.sum().clamp(min=1e-30)
    return (
        ((share + undetermined.nan_to_num() ** 3) * typical / scales.square()).nan_to_num().clamp(1e-12, 100)
    )


def _fill(buffer: Tensor, values: Any) -> None:
    """Buffers have room for every component, so that their shapes are known before the fit."""
    buffer[tuple(map(slice, values.shape))] = torch.from_numpy(values).to(buffer)
