"""`npdv reference`."""

import argparse

import numpy as np

from pyro_models.cli.npdv.model_folder import load_model
from pyro_models.cli.output_folder import check_writable
from pyro_models.errors import InputError
from pyro_models.npdv import sample_reference

FIGURES = {
    "std_ratio": "the guide's spread over MCMC's; below 1, the guide is too sure",
    "mean_error": "the gap between their means, in MCMC's standard deviations",
    "co_clustering_error": "the gap between their probabilities that two rows share a component",
    "co_clustering_noise": "the same gap between two halves of the draws",
    "r_hat": "near 1 if the chains agree",
    "effective_draws": "what the draws are worth, as independent ones",
    "divergences": "transitions of NUTS that failed",
}


def reference(args: argparse.Namespace) -> None:
    if args.out:
        if args.out.suffix != ".npz" or args.out.is_dir():
            raise InputError(f"--out must name a .npz file, not {args.out}")
        if args.out.exists():
            raise InputError(f"{args.out} exists; give --out a new name, or delete it")
        check_writable(args.out.parent)
    found = sample_reference(
        load_model(args.model, args),
        args.draws,
        warm_up=args.warm_up,
        n_chains=args.chains,
        max_tree_depth=args.max_tree_depth,
        random_state=args.seed,
        verbose=True,
    )
    for name, meaning in FIGURES.items():
        if found.assignments is not None or not name.startswith("co_clustering"):
            print(f"{name:<20}{round(getattr(found, name), 3):>8.4g}  {meaning}")
    if found.assignments is None:
        print("No assignments were drawn: in this fit no mixture pulls on the latents.")
    for name in found.left_out:
        print(f"The factor {name!r} is in the fit but not in MCMC's target, so the gaps include its pull.")
    if args.out:
        args.out.parent.mkdir(parents=True, exist_ok=True)
        np.savez(args.out, **{name: value for name, value in vars(found).items() if value is not None})
        print(f"Wrote {args.out}")
