"""Find the structure in unlabelled data with Pyro: NPDV for maps and clusters, ProtoVAE for images."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyro_models.npdv import NPDV
    from pyro_models.protovae import ProtoVAE

__all__ = ["NPDV", "ProtoVAE"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, which `--help` should not pay.
    if name in __all__:
        return getattr(import_module(f"pyro_models.{name.lower()}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
