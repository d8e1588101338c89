"""The ablations: NPDV with one part changed. Each is a method of the benchmark, under its name here.

Changing the code in this file makes every variant, though not the default model, run again.
"""

from collections.abc import Callable

from benchmarks.npdv_method import Estimator


def literal(seed: int) -> Estimator:
    from pyro_models.npdv import presets

    return presets.literal(random_state=seed)


VARIANTS: dict[str, Callable[[int], Estimator]] = {
    "npdv-literal": literal,
}
