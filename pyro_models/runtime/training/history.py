"""The record of an objective's named terms during training."""

import math
from collections.abc import Mapping

from pyro_models.errors import TrainingError

History = dict[str, list[float]]
"""One list per term, and "step"; all of one length, so `pandas.DataFrame(history)` is a table."""


def record(history: History, step: int, terms: Mapping[str, float]) -> None:
    """Append one step's terms, or stop with the names of those that are not finite."""
    if broken := [name for name, value in terms.items() if not math.isfinite(value)]:
        raise TrainingError(f"training stopped at step {step}: not finite: {', '.join(broken)}")
    for name, value in {"step": step, **terms}.items():
        history.setdefault(name, []).append(value)
