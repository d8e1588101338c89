"""From the data options to a data set."""

import argparse
import warnings
from dataclasses import replace

from pyro_models.cli.command import say
from pyro_models.cli.npdv.options import DATASETS, table_options
from pyro_models.data import numeric_sets
from pyro_models.data.corpora import loaders
from pyro_models.data.dataset import Dataset
from pyro_models.data.features.embedder import embed_texts
from pyro_models.data.readers import read_input
from pyro_models.errors import InputError
from pyro_models.npdv.inputs.validation import dense_if_gappy
from pyro_models.runtime.devices import resolve_device


def read_data(args: argparse.Namespace) -> Dataset:
    if args.protovae:
        from pyro_models.cli.npdv.image_latents import read_latents

        latents = read_latents(args)
        say_what_was_read(latents)
        return latents
    if args.dataset and args.dataset not in DATASETS:
        raise InputError(f"--dataset {args.dataset} is mapped through a trained model: add --protovae DIR")
    if args.unit and args.corpus != "brown":
        raise InputError("--unit applies to --corpus brown only")
    if (options := table_options(args)) and not args.input:
        flag = next(iter(options)).replace("_", "-")
        raise InputError(f"--{flag} applies only to a table given with --input")
    if args.input:
        data = read_input(args.input, **options, limit=args.limit, seed=args.seed)
    elif args.corpus == "brown":
        data = loaders.load_brown(args.unit or "sentence", args.limit, args.seed)
    elif args.corpus:
        data = loaders.load_20newsgroups(args.limit, args.seed)
    else:
        data = getattr(numeric_sets, f"load_{args.dataset.replace('-', '_')}")(args.limit, args.seed)
    if args.embedder:
        data = embed_texts(data, args.embedder, str(resolve_device(args.device)))
    say_what_was_read(data)
    return replace(data, features=dense_if_gappy(data.features))


def say_what_was_read(data: Dataset) -> None:
    say("\n".join(data.notes))
    if data.empty is not None and data.empty.any():
        warnings.warn(
            f"{data.empty.sum():,} texts have no usable word; they are kept, and marked as empty",
            stacklevel=2,
        )
