"""The answers of `npdv inspect`, read from a fit's findings. All are plain JSON values."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from pyro_models.errors import InputError

FEATURES = 10
SUMMARY = ("cluster", "size", "empty", "weight", "weight_low", "weight_high", "mean_probability", "keywords")

Answer = dict[str, Any]


class Answers:
    def __init__(self, findings: Mapping[str, Any]) -> None:
        self.findings, self.level = findings, findings["levels"][findings["fitted_level"]]

    def overview(self) -> Answer:
        return {
            "dataset": self.findings["name"],
            "n_points": len(self.findings["ids"]),
            "n_clusters": len(self.level["clusters"]),
            "warnings": self.findings["warnings"],
            "clusters": [self._summary(cluster) for cluster in self.level["clusters"]],
        }

    def cluster(self, number: int) -> Answer:
        clusters = self.level["clusters"]
        if number >= len(clusters):
            raise InputError(f"there is no cluster {number}; the clusters are 0 to {len(clusters) - 1}")
        cluster = clusters[number]
        members = {kind: [self._row(row) for row in cluster[kind]] for kind in ("typical", "borderline")}
        return self._summary(cluster) | members

    def point(self, name: str) -> Answer:
        rows = [row for row, known in enumerate(self.findings["ids"]) if known == name]
        if not rows:
            example = self.findings["ids"][0]
            raise InputError(f"no point has the id {name!r}; ids are as in points.csv, such as {example!r}")
        row, found = rows[0], self.findings
        return self._row(row) | {
            "empty": bool(found["empty"][row]),
            "position": [_number(value) for value in found["embedding"][row]],
            "outlier_score": _number(found["outlier"][row]),
            "map_uncertainty": None if found["spread"] is None else _number(found["spread"][row]),
            "features": self._features(row),
            "neighbours": [self._row(other) for other in found["neighbours"][row]],
            "other_rows_with_this_id": rows[1:],
        }

    def uncertain(self, count: int) -> Answer:
        """Empty rows are left out."""
        order = np.argsort(-self.level["entropy"], kind="stable")
        return {"uncertain": [self._row(row) for row in order[self.findings["empty"][order] == 0][:count]]}

    def _summary(self, cluster: Mapping[str, Any]) -> Answer:
        summary = {key: cluster[key] for key in (*SUMMARY, "features", "confused_with")}
        return summary | {"name": cluster.get("given_name") or None}

    def _row(self, row: int) -> Answer:
        labels, texts = self.findings["labels"], self.findings["texts"]
        pairs = zip(self.level["likeliest"][row].tolist(), self.level["probabilities"][row], strict=True)
        likeliest = [{"cluster": k, "probability": _number(p, 5)} for k, p in pairs if p]
        return {
            "id": self.findings["ids"][row],
            "row": int(row),
            **likeliest[0],
            "likeliest": likeliest,
            "entropy": _number(self.level["entropy"][row], 4),
            "label": None if labels is None else labels["names"][labels["codes"][row]],
            "text": None if texts is None else texts[row],
            "columns": {other["name"]: other["cells"][row] for other in self.findings.get("others", ())},
        }

    def _features(self, row: int) -> list[Answer]:
        """The cells furthest from their columns' means, in standard deviations."""
        if (features := self.findings["features"]) is None:
            return []
        values = np.ma.masked_invalid(features["values"].astype(float))
        shifts = ((values[row] - values.mean(0)) / values.std(0)).filled(0)
        columns = [column for column in np.argsort(-abs(shifts), kind="stable")[:FEATURES] if shifts[column]]
        return [
            {"name": features["names"][k], "value": _number(values[row, k]), "shift": _number(shifts[k], 3)}
            for k in columns
        ]


def counted_clusters(count: int) -> str:
    return f"{count} cluster{'s' * (count != 1)}"


def described(feature: Mapping[str, Any]) -> str:
    """A column that sets a cluster apart, in words."""
    if column := feature.get("category"):
        value = feature["name"].removeprefix(column).lstrip(" ").removeprefix("=").lstrip(" ")
        return f"{column} {'=' if feature['shift'] > 0 else '≠'} {value}"
    return f"{'high' if feature['shift'] > 0 else 'low'} {feature['name']}"


def _number(value: Any, digits: int = 7) -> float | None:
    return float(f"{value:.{digits}g}") if math.isfinite(value) else None
