"""Running every clause that applies to a part."""

import numpy as np
import torch
from numpy.typing import ArrayLike

from pyro_models.contracts.clauses import CLAUSES
from pyro_models.contracts.trial import Trial, generated_rows
from pyro_models.errors import InputError
from pyro_models.guides.autoguide import as_guide
from pyro_models.kernels import ARD
from pyro_models.npdv.program import CONTRACTS
from pyro_models.priors import Components, DirichletProcess
from pyro_models.runtime.seeding import seeded

MIN_ROWS = 40


class ContractError(AssertionError):
    """A part breaks its contract.

    The message has a line for each broken clause. The first failure is the `__cause__`.
    """


def check_part(part: object, rows: ArrayLike | None = None) -> list[str]:
    """Fit a small NPDV with an untrained part, and test the part against its contract.

    Args:
        part: A kernel, prior, guide, likelihood, map loss, graph or clustering, or an autoguide's class.
            `Components` are tested in a Dirichlet process.
        rows: Data to fit, (N, D) with N at least 40, for a likelihood that needs values of its own kind. None
            generates real-valued rows.

    Returns:
        The names of the clauses that were tested.

    Raises:
        ContractError: If the part cannot be fitted, or breaks a clause.
    """
    if isinstance(part, Components):
        part = DirichletProcess(components=part)
    part = as_guide(part)
    roles = [role for role, kind in CONTRACTS.items() if isinstance(part, kind)]
    roles = ["kernel"] if isinstance(part, ARD) else roles
    if not roles:
        kinds = ", ".join(kind.__name__ for kind in CONTRACTS.values())
        raise InputError(f"a part is an instance of one of {kinds}; not {part!r}")
    trial = Trial(roles[0], part, generated_rows() if rows is None else np.asarray(rows, dtype=float))
    if trial.rows.ndim != 2 or len(trial.rows) < MIN_ROWS:
        raise InputError(f"rows must be a table of at least {MIN_ROWS} rows, not of shape {trial.rows.shape}")
    try:
        trial.model  # noqa: B018
    except Exception as error:
        raise ContractError(f"{type(part).__name__} cannot be fitted: {error}") from error

    broken: dict[str, Exception] = {}
    for clause in CLAUSES[trial.role]:
        try:
            with seeded(0, torch.device("cpu")):
                clause(trial)
        except Exception as error:
            broken[clause.__name__] = error
    if broken:
        lines = [f"{type(part).__name__} breaks:", *(f"  {name}: {why}" for name, why in broken.items())]
        raise ContractError("\n".join(lines)) from next(iter(broken.values()))
    return [clause.__name__ for clause in CLAUSES[trial.role]]
