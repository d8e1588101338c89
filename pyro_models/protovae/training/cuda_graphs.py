"""A step's gradient as a CUDA graph, which spares the host from launching each kernel."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from pyro_models.protovae.model import Batch

WARM_UP = 3


class GraphedGradients:
    """Records `gradients` at the first call, and replays it on each call's images and random state."""

    def __init__(self, gradients: Callable[[Batch], dict[str, Tensor]], weights: Sequence[Tensor]) -> None:
        self.gradients, self.weights = gradients, weights
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, batch: Batch) -> dict[str, Tensor]:
        with torch.cuda.device(batch.images.device):
            if self._graph is None:
                with torch.random.fork_rng(devices=[batch.images.device]):
                    self._graph = self._record(batch)
            self._batch.images.copy_(batch.images)
            self._batch.indices.copy_(batch.indices)
            self._graph.replay()
        for weight, gradient in zip(self.weights, self._results, strict=True):
            weight.grad = gradient
        return self._terms

    def _record(self, batch: Batch) -> torch.cuda.CUDAGraph:
        # A schedule would be frozen at its first value; NaN makes that an error.
        self._batch = replace(
            batch, images=batch.images.clone(), indices=batch.indices.clone(), progress=math.nan
        )
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(WARM_UP):
                self.gradients(self._batch)
                for weight in self.weights:
                    weight.grad = None
        torch.cuda.current_stream().wait_stream(stream)
        with torch.cuda.graph(graph, stream=stream):
            self._terms = self.gradients(self._batch)
        self._results = [weight.grad for weight in self.weights]
        return graph
