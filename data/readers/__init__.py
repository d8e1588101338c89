"""People's own files, as they really save them."""

from pyro_models.data.readers.dispatch import read_input

__all__ = ["read_input"]
