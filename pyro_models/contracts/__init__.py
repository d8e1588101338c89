"""Tests that any part of NPDV must pass. Run them on your own: `check_part(MyPrior())`."""

from pyro_models.contracts.suite import ContractError, check_part

__all__ = ["ContractError", "check_part"]
