"""The command line of the posterior's checks."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pyro_models.cli.command import whole_number

CHECKS = (
    *("bayes", "separation", "concentration", "seeds", "chains"),
    *("guides", "labels", "dimensions", "extend", "batches"),
)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description="Check NPDV's posterior over clusterings.")
    parser.add_argument("check", choices=CHECKS)
    parser.add_argument("sets", nargs="*", type=Path, help="where needed: .npz files of X and y")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--rows", type=whole_number(20), default=500, help="for `dimensions`")
    parser.add_argument("--figure", type=Path, default=Path("runs/reliability.png"))
    args = parser.parse_args(argv)
    if args.check == "seeds" and (not args.sets or len(args.seeds) < 2):
        parser.error("`seeds` needs one or more sets, and two or more seeds")
    if args.check in ("chains", "labels", "extend", "batches") and not args.sets:
        parser.error(f"`{args.check}` needs one or more sets")

    from benchmarks.posterior import (
        batches,
        between_seeds,
        few_labels,
        growth,
        guides,
        known_answers,
        pooling,
    )
    from benchmarks.sets import read_set

    if args.check == "seeds":
        sets = {path.stem: np.load(path)["X"] for path in args.sets}
        print(between_seeds.between_seeds(sets, args.seeds, args.figure))
    elif args.check == "chains":
        print(pooling.pooling([read_set(path) for path in args.sets], args.seeds))
    elif args.check == "guides":
        print(guides.against_mcmc(args.seeds))
    elif args.check == "labels":
        print(few_labels.few_labels([read_set(path) for path in args.sets], args.seeds))
    elif args.check == "dimensions":
        print(known_answers.planted_dimensions(args.seeds, args.rows))
    elif args.check == "extend":
        print(growth.growth([read_set(path) for path in args.sets], args.seeds))
    elif args.check == "batches":
        print(batches.batches(args.sets, args.seeds))
    else:
        checks = known_answers.against_bayes, known_answers.drawn_apart, known_answers.under_concentrations
        print(checks[CHECKS.index(args.check)](args.seeds))
    return 0
