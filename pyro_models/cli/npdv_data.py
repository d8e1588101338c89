"""From the data options to a data set."""

import argparse
import sys
import warnings
from dataclasses import replace

import numpy as np
from scipy import sparse

from pyro_models.cli.npdv_options import DATASETS
from pyro_models.data import corpora, datasets
from pyro_models.data.dataset import Dataset
from pyro_models.data.embedder import embedded
from pyro_models.data.readers import read_input
from pyro_models.errors import InputError
from pyro_models.npdv import NPDV
from pyro_models.npdv.rows import checked
from pyro_models.runtime.devices import resolve_device


def read_data(args: argparse.Namespace) -> Dataset:
    if args.protovae:
        from pyro_models.cli.npdv_latents import read_latents

        latents = read_latents(args)
        say_what_was_read(latents)
        return latents
    if args.dataset and args.dataset not in DATASETS:
        raise InputError(f"--dataset {args.dataset} is mapped through a trained model: add --protovae DIR")
    if args.unit and args.corpus != "brown":
        raise InputError("--unit applies to --corpus brown only")
    if not args.input and (args.text_column or args.label_column):
        raise InputError("--text-column and --label-column apply to --input only")
    if args.input:
        data = read_input(args.input, args.text_column, args.label_column, args.limit, args.seed)
    elif args.corpus == "brown":
        data = corpora.load_brown(args.unit or "sentence", args.limit, args.seed)
    elif args.corpus:
        data = corpora.load_20newsgroups(args.limit, args.seed)
    else:
        data = getattr(datasets, f"load_{args.dataset.replace('-', '_')}")(args.limit, args.seed)
    if args.embedder:
        data = embedded(data, args.embedder, str(resolve_device(getattr(args, "device", "auto"))))
    say_what_was_read(data)
    return dense_if_gappy(data)


def dense_if_gappy(data: Dataset) -> Dataset:
    """The tables and scores take a sparse matrix to be complete."""
    if not sparse.issparse(data.features) or not np.isnan(data.features.data).any():
        return data
    return replace(data, features=checked(NPDV(), data.features, reset=True))


def say_what_was_read(data: Dataset) -> None:
    print(*data.notes, sep="\n", file=sys.stderr, flush=True)
    if data.empty is not None and data.empty.any():
        warnings.warn(
            f"{data.empty.sum():,} texts have no usable word; they are kept, and marked as empty",
            stacklevel=2,
        )
