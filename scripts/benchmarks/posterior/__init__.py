"""Checks of the posterior over clusterings."""
