"""The table and the figure of `npdv compare`."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

from pyro_models.reports.npdv.maps import plot_map
from pyro_models.runtime.names import printable

FORMATS = {
    "log_density": "{:.2f}",
    "behind_best": "{:.2f}",
    "standard_error": "{:.2f}",
    "clusters": "{:.0f}",
    "seconds": "{:.1f}",
    "ari": "{:.3f}",
    "knn_accuracy": "{:.3f}",
}


@dataclass(frozen=True, eq=False)
class Result:
    """One pair's fit, or the `problem` that prevented it."""

    prior: str
    guide: str
    problem: str = ""
    scores: dict[str, float] = field(default_factory=dict)
    log_densities: NDArray[Any] = field(default_factory=lambda: np.empty(0))
    embedding: NDArray[Any] = field(default_factory=lambda: np.empty(0))
    labels: NDArray[Any] = field(default_factory=lambda: np.empty(0))

    @property
    def title(self) -> str:
        return printable(f"{self.prior} + {self.guide}")


def results_table(results: Sequence[Result]) -> pd.DataFrame:
    """Best first. All fits score the same rows, so the standard error is that of the paired differences."""
    best = max((result.log_densities for result in results if not result.problem), key=np.mean)
    rows = []
    for result in results:
        row: dict[str, Any] = {"prior": result.prior, "guide": result.guide, "problem": result.problem}
        if not result.problem:
            gaps = best - result.log_densities
            row |= {"log_density": result.log_densities.mean(), "behind_best": gaps.mean(), **result.scores}
            row["standard_error"] = gaps.std(ddof=1) / math.sqrt(len(gaps))
        rows.append(row)
    table = pd.DataFrame(rows).sort_values("behind_best", kind="stable")
    return table[[name for name in ("prior", "guide", *FORMATS, "problem") if name in table]]


def show(table: pd.DataFrame, fitted: int, held_out: int) -> None:
    done = table[table["problem"] == ""].drop(columns="problem")
    print(printable(done.to_string(index=False, formatters={k: v.format for k, v in FORMATS.items()})))
    print(f"Fitted to {fitted:,} rows. log_density is a lower bound, in nats a row, on {held_out:,} others.")


def maps_figure(results: Sequence[Result]) -> Figure:
    """A column for each prior and a row for each guide; with one prior, the guides stand in a row."""
    priors, guides = ([*dict.fromkeys(getattr(r, role) for r in results)] for role in ("prior", "guide"))
    columns = len(priors) if min(len(priors), len(guides)) > 1 else min(len(results), 5)
    rows = math.ceil(len(results) / columns)
    figure = Figure(figsize=(4 * columns, 4.3 * rows), dpi=110, layout="constrained")
    for place, result in enumerate(sorted(results, key=lambda result: guides.index(result.guide))):
        ax = figure.add_subplot(rows, columns, place + 1)
        title = textwrap.fill(result.title, 44)
        if result.problem:
            reason = textwrap.fill(printable(result.problem), 40)
            ax.text(0.5, 0.5, reason, ha="center", va="center", color="0.4", parse_math=False)
            ax.set_axis_off()
        else:
            plot_map(ax, result.embedding, result.labels)
            clusters = result.scores["clusters"]
            title += f"\n{result.log_densities.mean():.1f} nats, {clusters} cluster{'s' * (clusters != 1)}"
        ax.set_title(title, size=11, parse_math=False)
    return figure
