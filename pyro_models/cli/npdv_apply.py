"""What `npdv apply` does."""

import argparse
import sys
import warnings

from pyro_models.cli.npdv_data import say_what_was_read
from pyro_models.cli.npdv_folder import load_featurizer, load_model
from pyro_models.cli.output_folder import check_writable, staged
from pyro_models.data.readers import read_input
from pyro_models.data.table_features import TableFeaturizer
from pyro_models.errors import InputError
from pyro_models.reports.npdv_tables import points_table
from pyro_models.reports.spreadsheets import write_csv


def apply(args: argparse.Namespace) -> None:
    if args.out:
        if args.out.is_dir() or args.out.resolve() == args.input.resolve():
            raise InputError(f"--out must name a file other than the input, not {args.out}")
        check_writable(args.out.parent)
    model = load_model(args.model, args)
    featurizer = load_featurizer(args.model) or TableFeaturizer.unscaled(None, model.n_features_in_)
    data = read_input(args.input, args.text_column, args.label_column, featurizer=featurizer)
    say_what_was_read(data)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        placed = model.place(data.features)
    table = points_table(data, placed.embedding, placed.probabilities)
    table.insert(table.columns.get_loc("empty"), "log_density", placed.log_density)
    if not args.out:
        write_csv(table, sys.stdout)
        return
    with staged(args.out.parent) as folder:
        write_csv(table, folder / args.out.name)
    print(f"Wrote {len(table):,} rows to {args.out}")
