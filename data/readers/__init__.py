"""Readers for a user's own tables, arrays and documents."""

from pyro_models.data.readers.dispatch import read_input

__all__ = ["read_input"]
