"""What NPDV aims for, beside what it and the best peer reach."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from benchmarks.markdown import MISSING, number, table
from benchmarks.quality.summary import SCORES, Summary

SUITE = {"20newsgroups", "coil20", "digits", "fashion-mnist", "mnist", "oil-flow", "pbmc3k", "pendigits"}
SUITE_TARGETS = {"knn10": 0.922, "ari": 0.65}
LEADS = {"knn10": 0.011, "ari": 0.06}  # On any other sets: the lead that those targets stand for.
WORST_GAP = -0.01
AGREEMENT = 0.85
DOUBT = 0.5


def targets_table(summary: Summary, ours: Sequence[str]) -> str:
    peers = [method for method in summary.methods if method not in ours]

    def best(score: str, among: Sequence[str] = peers) -> tuple[str, float]:
        return _best({peer: summary.mean(score, peer) for peer in among})

    def row(title: str, score: str, target: float, wording: str = "", *, strict: bool = False) -> list[str]:
        verdicts = [_verdict(summary.mean(score, method), target, strict) for method in ours]
        bar = f"{'above' if strict else 'at least'} {number(target)}{wording}"
        return [title, _named(*best(score)), bar, *verdicts]

    def lead_row(title: str, score: str) -> list[str]:
        if set(summary.sets) == SUITE:
            return row(title, score, SUITE_TARGETS[score])
        return row(title, score, best(score)[1] + LEADS[score], f" (best peer + {LEADS[score]})")

    best_by_set = np.array([value for _, value in _best_by_set(summary, "knn10", peers)])
    gaps = [_verdict(np.min(summary.by_set("knn10", method) - best_by_set), WORST_GAP) for method in ours]
    hdbscan = best("agreement", [peer for peer in peers if peer.endswith("hdbscan")])[1]
    rows = [
        lead_row("Mean 10-NN accuracy in the map", "knn10"),
        ["Worst 10-NN gap to a set's best peer", "", f"at least {number(WORST_GAP)}", *gaps],
        lead_row("Mean ARI, number of clusters not given", "ari"),
        row("Random-triplet accuracy", "triplets", summary.mean("triplets", "opentsne"), " (opentsne)"),
        row("Agreement between seeds", "agreement", AGREEMENT),
        row("Agreement between seeds", "agreement", hdbscan, " (UMAP + HDBSCAN)", strict=True),
        row("Disagreeing points in the least confident fifth", "doubt", DOUBT),
    ]
    return table("Targets", ["Measure", "Best peer", "Target", *ours], rows)


def gap_table(summary: Summary, ours: Sequence[str], score: str) -> str:
    bests = _best_by_set(summary, score, [method for method in summary.methods if method not in ours])
    rows = [
        [name, _named(peer, value), *(number(summary.by_set(score, m)[i] - value, "+.3f") for m in ours)]
        for i, (name, (peer, value)) in enumerate(zip(summary.sets, bests, strict=True))
    ]
    return table(f"{SCORES[score][0]}: gap to each set's best peer", ["Set", "Best peer", *ours], rows)


def _best_by_set(summary: Summary, score: str, peers: Sequence[str]) -> list[tuple[str, float]]:
    values = {peer: summary.by_set(score, peer) for peer in peers}
    return [_best({peer: values[peer][i] for peer in peers}) for i in range(len(summary.sets))]


def _best(values: Mapping[str, float]) -> tuple[str, float]:
    known = [(name, value) for name, value in values.items() if not math.isnan(value)]
    return max(known, key=lambda entry: entry[1], default=("", math.nan))


def _named(peer: str, value: float) -> str:
    return f"{number(value)} ({peer})" if peer else MISSING


def _verdict(value: float, target: float, strict: bool = False) -> str:
    if math.isnan(value) or math.isnan(target):
        return number(value)
    return f"{number(value)} {'met' if value > target or (value == target and not strict) else 'missed'}"
