"""Scores for maps, clusterings and disentangled codes, on plain arrays."""
