"""Figures and tables that describe a fitted model."""
