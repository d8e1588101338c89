"""NPDV's lead over each set's best peer, or its loss to it."""

import math
from collections.abc import Sequence

from benchmarks.markdown import MISSING, number, table
from benchmarks.quality.summary import SCORES, Summary


def gap_table(summary: Summary, ours: Sequence[str], score: str) -> str:
    """A row for each set. Every method that is not among `ours` is a peer."""
    values = {method: summary.by_set(score, method) for method in summary.methods}
    rows = []
    for i, name in enumerate(summary.sets):
        peers = [method for method in values if method not in ours and not math.isnan(values[method][i])]
        best, peer = max(((values[m][i], m) for m in peers), key=lambda pair: pair[0], default=(math.nan, ""))
        gaps = (number(values[method][i] - best, "+.3f") for method in ours)
        rows.append([name, f"{number(best)} ({peer})" if peer else MISSING, *gaps])
    return table(f"{SCORES[score][0]}: gap to each set's best peer", ["Set", "Best peer", *ours], rows)
