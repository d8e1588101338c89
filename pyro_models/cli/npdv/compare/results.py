"""The tables of `npdv compare`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyro_models.cli.npdv.compare.sweep import Setting
from pyro_models.runtime.names import for_terminal, printable

DIGITS = {
    "log_density": 2,
    "behind_best": 2,
    "standard_error": 2,
    "clusters": 0,
    "seconds": 1,
    "ari": 3,
    "knn_accuracy": 3,
}
CREDIBLE = 0.9
LIKELIEST = 6


@dataclass(frozen=True, eq=False)
class Run:
    """One fit. `counts` is its posterior over the number of clusters."""

    seed: int
    scores: dict[str, float]
    log_densities: NDArray[Any]
    embedding: NDArray[Any]
    labels: NDArray[Any]
    counts: pd.Series


@dataclass(frozen=True, eq=False)
class Result:
    """One pair's fits at one `setting` of the varied option, and any `problem` that prevented some or all."""

    prior: str
    guide: str
    setting: Setting | None = None
    problem: str = ""
    runs: Sequence[Run] = ()

    @property
    def pair(self) -> str:
        return printable(f"{self.prior} + {self.guide}")

    @property
    def title(self) -> str:
        return (
            f"{self.pair}, {printable(self.setting.name)}={self.setting.value:g}"
            if self.setting
            else self.pair
        )

    @property
    def keys(self) -> dict[str, Any]:
        varied = {"option": self.setting.name, "value": self.setting.value} if self.setting else {}
        return {"prior": self.prior, "guide": self.guide, **varied}

    @property
    def log_densities(self) -> NDArray[Any]:
        """Each held-out row's, averaged over the seeds."""
        return np.asarray(np.mean([run.log_densities for run in self.runs], 0))

    @property
    def scores(self) -> pd.DataFrame:
        """A row for each seed."""
        return pd.DataFrame([{"log_density": run.log_densities.mean(), **run.scores} for run in self.runs])

    @property
    def counts(self) -> pd.Series:
        """The posterior over the number of clusters, with the seeds weighted equally."""
        return pd.concat([run.counts for run in self.runs], axis=1).fillna(0).mean(axis=1).sort_index()


def count_summary(counts: pd.Series) -> dict[str, float]:
    """The mean of a posterior over the number of clusters, and its central credible interval."""
    tail = (1 - CREDIBLE) / 2
    low, high = counts.index[counts.cumsum().searchsorted([tail + 1e-9, 1 - tail - 1e-9])]
    return {
        "n_clusters_mean": float(counts.index.to_numpy() @ counts),
        "n_clusters_low": low,
        "n_clusters_high": high,
    }


def results_table(results: Sequence[Result]) -> pd.DataFrame:
    """Best first. All fits score the same rows, so the standard error is that of the paired differences."""
    best = max((result.log_densities for result in results if result.runs), key=np.mean)
    rows = []
    for result in results:
        row = {**result.keys, "problem": result.problem, "seeds": len(result.runs)}
        if result.runs:
            gaps, scores = best - result.log_densities, result.scores
            row |= {**scores.mean(), "behind_best": gaps.mean(), **count_summary(result.counts)}
            row["standard_error"] = gaps.std(ddof=1) / math.sqrt(len(gaps))
            row |= dict(scores.std().add_suffix("_sd")) if len(scores) > 1 else {}
        rows.append(row)
    table = pd.DataFrame(rows).sort_values("behind_best", kind="stable")
    for name in ("n_clusters_low", "n_clusters_high", *["clusters"] * ("clusters_sd" not in table)):
        table[name] = table[name].astype("Int64")
    first = ("prior", "guide", "option", "value", *DIGITS, "problem")
    return table[[name for name in dict.fromkeys([*first, *table]) if name in table]]


def runs_table(results: Sequence[Result]) -> pd.DataFrame:
    rows = [
        {**result.keys, "seed": run.seed, **scores, **count_summary(run.counts)}
        for result in results
        for run, scores in zip(result.runs, result.scores.to_dict("records"), strict=True)
    ]
    return _keys_first(pd.DataFrame(rows))


def counts_table(results: Sequence[Result]) -> pd.DataFrame:
    rows = [
        {**result.keys, "n_clusters": count, "probability": probability}
        for result in results
        if result.runs
        for count, probability in result.counts.items()
    ]
    return _keys_first(pd.DataFrame(rows))


def show(table: pd.DataFrame, results: Sequence[Result], fitted: int, held_out: int) -> None:
    done = table[table["seeds"] > 0]
    shown = done[["prior", "guide"]].copy()
    if "value" in done and len(options := done["option"].dropna()):
        shown.insert(2, options.iloc[0], done["value"].map("{:g}".format).replace("nan", ""), True)
    for name in (name for name in DIGITS if name in done):
        spreads = done.get(f"{name}_sd", pd.Series(np.nan, done.index))
        cells = [_cell(*pair, DIGITS[name]) for pair in zip(done[name], spreads, strict=True)]
        shown.insert(shown.shape[1], name, cells, True)
    print(for_terminal(shown.to_string(index=False)))
    print(f"Fitted to {fitted:,} rows. log_density is a lower bound, in nats a row, on {held_out:,} others.")
    if (seeds := done["seeds"].max()) > 1:
        print(f"The figures are means over {seeds} seeds, with their standard deviations in brackets.")
    print("\nThe posterior over the number of clusters:")
    print(pd.DataFrame([_count_row(result) for result in results if result.runs]).to_string(index=False))


def _cell(mean: float, spread: float, digits: int) -> str:
    if math.isnan(spread):
        return f"{mean:.{digits}f}"
    return f"{mean:.{max(1, digits)}f} ({spread:.{max(1, digits)}f})"


def _count_row(result: Result) -> dict[str, str]:
    mean, low, high = count_summary(result.counts).values()
    likeliest = result.counts.nlargest(LIKELIEST).sort_index()
    return {
        "": result.title,
        "mean": f"{mean:.1f}",
        f"{CREDIBLE:.0%} interval": f"{low} to {high}",
        "likeliest": ", ".join(f"{count}: {p:.2f}" for count, p in likeliest.items() if p >= 0.005),
    }


def _keys_first(table: pd.DataFrame) -> pd.DataFrame:
    keys = [name for name in ("prior", "guide", "option", "value") if name in table]
    return table[[*keys, *table.columns.drop(keys)]]
