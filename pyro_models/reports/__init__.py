"""Figures and the HTML page of a fitted NPDV."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyro_models.reports.npdv.breakdown import plot_clusters_by
    from pyro_models.reports.npdv.figures import (
        plot_clusters,
        plot_cross_table,
        plot_entropy,
        plot_history,
        plot_n_clusters,
        plot_outliers,
        plot_relevance,
        plot_resolutions,
        plot_weights,
    )
    from pyro_models.reports.npdv.page import write_report

__all__ = [
    "plot_clusters",
    "plot_clusters_by",
    "plot_cross_table",
    "plot_entropy",
    "plot_history",
    "plot_n_clusters",
    "plot_outliers",
    "plot_relevance",
    "plot_resolutions",
    "plot_weights",
    "write_report",
]


def __getattr__(name: str) -> Any:
    # These import torch, which `npdv inspect` does without.
    if name in __all__:
        module = {"write_report": "page", "plot_clusters_by": "breakdown"}.get(name, "figures")
        return getattr(import_module(f"{__name__}.npdv.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
