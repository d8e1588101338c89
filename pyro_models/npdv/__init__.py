"""Nonparametric Bayesian deep visualization."""
