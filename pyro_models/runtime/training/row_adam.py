"""Adam for a table with a row for each data point, of which a minibatch touches few."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


class RowAdam(torch.optim.Adam):
    """Fused Adam. A sparse gradient, of distinct rows, moves only those.

    Each row counts its own steps. `SparseAdam` counts one for all, and takes no dense gradient.
    """

    def __init__(self, parameters: Iterable[Tensor], **options: Any) -> None:
        super().__init__(parameters, fused=True, **options)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for table in group["params"]:
                if table.grad is not None and table.grad.is_sparse:
                    self._step_rows(table, table.grad._indices()[0], table.grad._values(), group)
                    table.grad = None
        return super().step(closure)

    def _step_rows(self, table: Tensor, rows: Tensor, grad: Tensor, group: dict[str, Any]) -> None:
        if not (state := self.state[table]):
            state["step"] = table.new_zeros(len(table), *[1] * (table.ndim - 1))
            state["exp_avg"], state["exp_avg_sq"] = torch.zeros_like(table), torch.zeros_like(table)
        tables = (table, state["step"], state["exp_avg"], state["exp_avg_sq"])
        value, step, mean, square = taken = [whole.index_select(0, rows) for whole in tables]
        beta1, beta2 = group["betas"]
        step += 1
        mean.lerp_(grad, 1 - beta1)
        square.lerp_(grad * grad, 1 - beta2)
        size = (square / (1 - beta2**step)).sqrt_().add_(group["eps"]).mul_(1 - beta1**step)
        value.addcdiv_(mean, size, value=-group["lr"])
        for whole, part in zip(tables, taken, strict=True):
            whole.index_copy_(0, rows, part)
