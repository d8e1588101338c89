"""A study's table, in the form of the paper's, and its figures."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pyro_models.data.images import ImageSet
from pyro_models.protovae import ProtoVAE
from pyro_models.protovae.evaluation import grid_of, rank_without_labels

SCORES = {"factor_vae": "FactorVAE score", "beta_vae": "BetaVAE score", "dci": "DCI", "mig": "MIG"}
MOST_PLANES = 5


@dataclass(frozen=True)
class Row:
    """One method in one setting on one data set. The lists have an entry for each finished seed."""

    dataset: str
    setting: str
    method: str
    images: ImageSet
    results: list[dict[str, Any]] = field(default_factory=list)
    models: list[ProtoVAE] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)

    def values(self, key: str) -> list[float]:
        return [result[key] for result in self.results]


def study_table(rows: Sequence[Row]) -> str:
    """Markdown. Deviations are the sample's, over seeds."""
    titles = ["Data", "Setting", "Method", "Seeds", *SCORES.values(), "Least MIG", "MIG of UDR's choice"]
    factored = any("of_latents" in result for row in rows for result in row.results)
    titles += ["Least DCI", "The latents' DCI", "The latents' MIG"] * factored
    titles += ["Squared error", "CPU s", "Wall s"]
    lines = [titles, ["---"] * len(titles)]
    for row in rows:
        lines.append(
            [
                *(name.replace("|", "/") for name in (row.dataset, row.setting, row.method)),
                str(len(row.results)),
                *(_spread(row.values(key)) for key in SCORES),
                f"{min(row.values('mig')):.2f}",
                _chosen(row),
                *(_beside_latents(row) if factored else ()),
                f"{np.mean(row.values('reconstruction_mse')):.5f}",
                *(f"{np.mean(row.values(key)):.0f}" for key in ("cpu_seconds", "wall_seconds")),
            ]
        )
    notes = {
        f"- {row.dataset}: {result['data']}; {result['protocol']} scores; on {result['device']}.": None
        for row in rows
        for result in row.results
    }
    return "\n".join([*(f"| {' | '.join(cells)} |" for cells in lines), "", *notes, ""])


def scores_figure(rows: Sequence[Row]) -> Figure:
    """A dot for each seed, and a bar at their mean."""
    figure = Figure(figsize=(12, 1 + 0.3 * len(rows)), layout="constrained")
    axes = figure.subplots(1, len(SCORES), sharey=True)
    for ax, (key, title) in zip(axes, SCORES.items(), strict=True):
        for place, row in enumerate(rows):
            ax.plot(row.values(key), [place] * len(row.results), "o", color="C0", alpha=0.5)
            ax.plot(np.mean(row.values(key)), place, "k|", markersize=12)
        ax.set(title=title, xlim=(-0.03, 1.03), ylim=(len(rows) - 0.5, -0.5))
    names = [f"{row.dataset}, {row.setting}, {row.method}" for row in rows]
    axes[0].set_yticks(range(len(rows)), names, parse_math=False)
    return figure


def planes_figure(rows: Sequence[Row]) -> Figure | None:
    """For two factors: their grid in the two latents of highest KL. Disentangled, it is axis-aligned."""
    if not (flat := [row for row in rows if len(grid_of(row.images).sizes) == 2]):
        return None
    seeds = min(MOST_PLANES, max(len(row.models) for row in flat))
    figure = Figure(figsize=(1.7 * len(flat), 0.6 + 1.8 * seeds), layout="constrained")
    for column, row in enumerate(flat):
        for place, model in enumerate(row.models[:seeds]):
            most_active = np.argsort(-model.latent_kl_)[:2]
            x, y = model.transform(row.images)[:, most_active].T.reshape(2, *grid_of(row.images).sizes)
            ax = figure.add_subplot(seeds, len(flat), place * len(flat) + column + 1)
            ax.plot(x, y, "C0", x.T, y.T, "C3", linewidth=0.4)
            names = [] if place else [row.dataset, row.setting, row.method]
            ax.set_title(
                "\n".join([*names, f"MIG {row.results[place]['mig']:.2f}"]), size=8, parse_math=False
            )
            ax.set_axis_off()
    return figure


def _spread(values: list[float]) -> str:
    return f"{np.mean(values):.2f}" + (f" ± {np.std(values, ddof=1):.2f}" if len(values) > 1 else "")


def _beside_latents(row: Row) -> list[str]:
    latents = [result.get("of_latents", result) for result in row.results]
    spreads = [_spread([scores[key] for scores in latents]) for key in ("dci", "mig")]
    return [f"{min(row.values('dci')):.2f}", *spreads]


def _chosen(row: Row) -> str:
    if len(row.models) < 3 or row.models[0].networks_.disco:
        return ""
    return f"{row.values('mig')[rank_without_labels(row.models, row.images).argmax()]:.2f}"
