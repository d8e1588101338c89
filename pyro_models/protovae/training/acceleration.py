"""Options meant for a GPU, and how a step's networks are run under them and under torchrun."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from pyro_models.errors import InputError
from pyro_models.runtime.distributed import Ranks
from pyro_models.runtime.options import check_whole

Result = TypeVar("Result", Tensor, tuple[Tensor, Tensor])


@dataclass(frozen=True)
class Acceleration:
    """Options that should make a fit quicker on a GPU.

    All are off by default, since none has run on one. Only `bf16` changes more than the rounding.
    DisCo's stage ignores them.

    Args:
        resident: Keep all the images on the device, if they fit.
        fused: Run Adam in one kernel, as it always is on a CPU.
        bf16: Run the networks in bfloat16. Weights, distributions and losses stay in float32.
        compile: Pass each network through `torch.compile`.
        graph: Record the gradient's kernels once as a CUDA graph, and replay them at each step.
        read_every: Steps between copies of the losses to the host, each of which synchronises the device.
            Ctrl-C and a non-finite loss are noticed up to this many steps late.
    """

    resident: bool = False
    fused: bool = False
    bf16: bool = False
    compile: bool = False
    graph: bool = False
    read_every: int = 1

    def __post_init__(self) -> None:
        check_whole("read_every", self.read_every, 1, 10_000)
        for name, value in vars(self).items():
            if name != "read_every" and not isinstance(value, bool):
                raise InputError(f"{name} must be True or False, not {value!r}")


@dataclass(frozen=True)
class Runner:
    """`run(network, *arguments)` is `network(*arguments)`, for a network that treats each row on its own.

    Each rank computes its share of the rows and receives the others'. So every rank holds the whole batch's
    loss, with all that couples its examples, and the mean of the ranks' gradients is that loss's gradient.
    """

    ranks: Ranks = field(default_factory=Ranks)
    options: Acceleration = field(default_factory=Acceleration)
    _compiled: dict[Any, Any] = field(default_factory=dict, repr=False, compare=False)

    def __call__(self, network: Callable[..., Result], *arguments: Any) -> Result:
        """The last argument, and any other tensor among them, has a row for each example."""
        rows: Tensor = arguments[-1]
        if self.options.compile:
            if network not in self._compiled:
                self._compiled[network] = torch.compile(network, dynamic=False)
            network = self._compiled[network]
        own = [self.ranks.share(value) if isinstance(value, Tensor) else value for value in arguments]
        if self.options.bf16:
            # A CUDA graph cannot use the cache of cast weights.
            with torch.autocast(rows.device.type, torch.bfloat16, cache_enabled=False):
                result = network(*own)
        else:
            result = network(*own)
        if isinstance(result, Tensor):
            return self._whole(result, rows)
        return cast(Any, tuple(self._whole(part, rows) for part in result))  # type: ignore[no-any-return]

    def _whole(self, share: Tensor, rows: Tensor) -> Tensor:
        share = share.float() if self.options.bf16 else share
        if self.ranks.size == 1:
            return share
        whole: Tensor = _Gather.apply(share, len(rows), self.ranks)  # type: ignore[no-untyped-call]
        return whole


class _Gather(torch.autograd.Function):
    """All ranks' shares, joined. A share's gradient is the sum of what every rank finds for it."""

    @staticmethod
    def forward(ctx: Any, share: Tensor, count: int, ranks: Ranks) -> Tensor:
        ctx.ranks = ranks
        whole = share.new_zeros(count, *share.shape[1:])
        ranks.share(whole).copy_(share)
        return ranks.sum(whole)[0].clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.ranks.share(*ctx.ranks.sum(gradient)), None, None
