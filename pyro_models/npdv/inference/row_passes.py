"""Passes over all the rows of a large fit, in which only each row's own q(x) moves.

With the kernel, the likelihood and the prior held fixed, the objective is a sum over rows. So a block of rows
takes all its steps at once, needs an optimiser only meanwhile, and needs nothing from another process.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from pyro_models.guides.gaussian import BlockGuide, GaussianGuide
from pyro_models.npdv.inference.svi import HeldPrior, Model, objective_terms
from pyro_models.npdv.model import NPDVGuide
from pyro_models.npdv.program import Program
from pyro_models.runtime.seeding import seeded
from pyro_models.runtime.training.terms import validation

BLOCK, BLOCK_CELLS = 4096, 2**22
BETAS = (0.5, 0.8)
Terms = dict[str, Tensor]


def improve_rows(
    program: Program, model: Model, places: Tensor, rates: Sequence[float], *, path_derivative: bool = False
) -> list[Terms]:
    """Take a step of Adam at each of the `rates`, on q(x) of the rows at these `places`.

    Returns:
        For each step, these rows' part of each site's term. Their parts of all the rows add up to the terms.
    """
    data, table, steps = program.data, program.guide.latents, [Terms() for _ in rates]
    assert isinstance(table, GaussianGuide)
    assert data.y is not None
    size = max(256, min(BLOCK, BLOCK_CELLS // data.y.shape[1])) * (16 if places.is_cuda else 1)
    with _only_rows_learn(program), validation(False):
        held = HeldPrior(program.model.prior)
        for rows in places.tensor_split(-(-len(places) // size)):
            batch, block = data.take(rows), BlockGuide(table, rows)
            guide = NPDVGuide(batch, program.model.prior, program.model.clustering, block)
            optimiser = torch.optim.Adam(block.parameters(), betas=BETAS, fused=True)
            seed = int(torch.randint(2**31, (), device="cpu"))
            for step, (rate, totals) in enumerate(zip(rates, steps, strict=True)):
                with seeded(seed + step // 2, rows.device):
                    terms = objective_terms(
                        model, guide, batch, held, mirrored=step % 2 == 1, path_derivative=path_derivative
                    )
                optimiser.zero_grad()
                (-torch.stack(list(terms.values())).sum() / data.total).backward()
                optimiser.param_groups[0]["lr"] = rate
                optimiser.step()
                for name, term in terms.items():
                    totals[name] = totals.get(name, 0) + term.detach() * (len(rows) / data.total)
            block.store(table, rows)
    return steps


@contextmanager
def _only_rows_learn(program: Program) -> Iterator[None]:
    """In evaluation mode q(U) stays as it is."""
    trained = [parameter for parameter in program.parameters() if parameter.requires_grad]
    for parameter in trained:
        parameter.requires_grad_(False)
    program.model.likelihood.eval()
    try:
        yield
    finally:
        program.model.likelihood.train()
        for parameter in trained:
            parameter.requires_grad_(True)
