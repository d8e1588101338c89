"""Find the structure in unlabelled data with Pyro: NPDV for maps and clusters, ProtoVAE for images."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pyro_models.errors import InputError, OutOfMemoryError, TrainingError

if TYPE_CHECKING:
    from pyro_models.npdv import NPDV
    from pyro_models.protovae import ProtoVAE
    from pyro_models.runtime.distributed import alone

__all__ = ["NPDV", "InputError", "OutOfMemoryError", "ProtoVAE", "TrainingError", "alone"]
__version__ = "0.2.0"

# Importing torch takes seconds, which `--help` should not pay.
_LAZY = {"NPDV": "npdv", "ProtoVAE": "protovae", "alone": "runtime.distributed"}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(f"pyro_models.{_LAZY[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
