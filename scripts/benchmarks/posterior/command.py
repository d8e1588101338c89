"""The command line of the posterior's checks."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pyro_models.cli.command import whole_number

ON_GENERATED_DATA = ("bayes", "separation", "concentration", "guides", "dimensions")
ON_SETS = ("seeds", "chains", "labels", "extend", "batches", "parts")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description="Check NPDV's posterior over clusterings.")
    parser.add_argument("check", choices=ON_GENERATED_DATA + ON_SETS)
    parser.add_argument("sets", nargs="*", type=Path, help="where needed: .npz files of X and y")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--rows", type=whole_number(20), default=500, help="for `dimensions`")
    parser.add_argument("--figure", type=Path, default=Path("runs/reliability.png"))
    args = parser.parse_args(argv)
    if args.check == "seeds" and (not args.sets or len(args.seeds) < 2):
        parser.error("`seeds` needs one or more sets, and two or more seeds")
    if args.check in ON_SETS and not args.sets:
        parser.error(f"`{args.check}` needs one or more sets")
    print(_run(args))
    return 0


def _run(args: argparse.Namespace) -> str:
    from benchmarks.posterior import (
        batches,
        between_seeds,
        few_labels,
        growth,
        guides,
        known_answers,
        parts,
        pooling,
    )
    from benchmarks.sets import read_set

    if args.check == "seeds":
        sets = {path.stem: np.load(path)["X"] for path in args.sets}
        return between_seeds.between_seeds(sets, args.seeds, args.figure)
    if args.check == "batches":
        return batches.batches(args.sets, args.seeds)
    if args.check == "dimensions":
        return known_answers.planted_dimensions(args.seeds, args.rows)
    if args.check in ON_SETS:
        on_sets = {
            "chains": pooling.pooling,
            "labels": few_labels.few_labels,
            "extend": growth.growth,
            "parts": parts.parts,
        }
        return on_sets[args.check]([read_set(path) for path in args.sets], args.seeds)
    return {
        "bayes": known_answers.against_bayes,
        "separation": known_answers.drawn_apart,
        "concentration": known_answers.under_concentrations,
        "guides": guides.against_mcmc,
    }[args.check](args.seeds)
