"""From the data options to a data set."""

import argparse
import warnings
from dataclasses import replace

import numpy as np

from pyro_models.cli.command import say
from pyro_models.cli.npdv.options import DATASETS, SIDE_OPTIONS, flag_of, table_options
from pyro_models.cli.npdv.pictures import picture_featurizer
from pyro_models.data import numeric_sets
from pyro_models.data.corpora import loaders
from pyro_models.data.dataset import Dataset
from pyro_models.data.features.embedder import embed_texts
from pyro_models.data.readers import read_input
from pyro_models.errors import InputError
from pyro_models.npdv.inputs.validation import dense_if_gappy
from pyro_models.runtime.devices import resolve_device

BROWN_GROUPS = "document"


def read_data(args: argparse.Namespace) -> Dataset:
    options = table_options(args)
    if args.stop_words and (args.protovae or args.dataset):
        raise InputError("--stop-words applies to texts only")
    if args.protovae:
        if side := [name for name in SIDE_OPTIONS if name in options]:
            raise InputError(f"{flag_of(side[0])} does not apply to images")
        from pyro_models.cli.npdv.image_latents import read_latents

        latents = read_latents(args)
        say_what_was_read(latents)
        return latents
    if args.dataset and args.dataset not in DATASETS:
        raise InputError(f"--dataset {args.dataset} is mapped through a trained model: add --protovae DIR")
    if args.unit and args.corpus != "brown":
        raise InputError("--unit applies to --corpus brown only")
    group_column = options.pop("group_column", None) if args.corpus == "brown" else None
    if options and not args.input:
        raise InputError(f"{flag_of(next(iter(options)))} applies only to a table given with --input")
    pictures = picture_featurizer(args)
    if args.input:
        options |= {"stop_words": args.stop_words, "featurizer": pictures}
        data = read_input(args.input, **options, limit=args.limit, seed=args.seed)
    elif args.corpus == "brown":
        data = _read_brown(args, group_column)
    elif args.corpus:
        data = loaders.load_20newsgroups(args.limit, args.seed, stop_words=args.stop_words)
    else:
        data = getattr(numeric_sets, f"load_{args.dataset.replace('-', '_')}")(args.limit, args.seed)
    if args.embedder and not pictures:
        data = embed_texts(data, args.embedder, str(resolve_device(args.device)), verbose=True)
    say_what_was_read(data)
    return replace(data, features=dense_if_gappy(data.features))


def _read_brown(args: argparse.Namespace, group_column: str | None) -> Dataset:
    if group_column not in (None, BROWN_GROUPS):
        raise InputError(f"Brown's only --group-column is {BROWN_GROUPS}, not {group_column!r}")
    if group_column and args.unit == "document":
        raise InputError("with --unit document each row is a group of its own; use sentence or paragraph")
    data = loaders.load_brown(args.unit or "sentence", args.limit, args.seed, stop_words=args.stop_words)
    if not group_column:
        return data
    documents = np.array([name.partition(":")[0] for name in data.ids or ()])
    return replace(data, groups=documents, notes=[*data.notes, f"Groups: {len(set(documents)):,} documents."])


def say_what_was_read(data: Dataset) -> None:
    say("\n".join(data.notes))
    if data.empty is not None and data.empty.any():
        warnings.warn(
            f"{data.empty.sum():,} texts have no usable word; they are kept, and marked as empty",
            stacklevel=2,
        )
        warnings.filterwarnings("ignore", r"\d+ rows are empty")  # The model would say it again.
