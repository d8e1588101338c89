"""The options of the `npdv` command. Nothing heavy is imported, so --help is quick."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from pyro_models.cli.command import Parser, add_device_option, add_run_options, handler, run, whole_number
from pyro_models.cli.npdv.compare.options import add_compare
from pyro_models.cli.npdv.curation.options import add_curation
from pyro_models.cli.npdv.inspect.options import add_inspect
from pyro_models.cli.npdv.options import (
    add_columns,
    add_components,
    add_data_options,
    add_own_parts,
    add_side_options,
    positive,
)
from pyro_models.cli.npdv.parts import NAMES, PRESETS
from pyro_models.cli.npdv.reference.options import add_reference

FIT = "Map and cluster a corpus, a built-in data set or a file of your own."


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(prog="npdv", description="Maps, clusters and their uncertainty for unlabelled data.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_fit(commands.add_parser("fit", help=FIT, description=FIT))
    about = "Place new rows in a saved model's map and clusters."
    _add_apply(commands.add_parser("apply", help=about, description=about))
    add_inspect(commands)
    add_curation(commands)
    add_compare(commands)
    add_reference(commands)
    return run(parser, argv)


def fit_main(argv: Sequence[str] | None = None) -> int:
    """`npdv fit`, for scripts/fit_npdv.py."""
    parser = Parser(description=FIT)
    _add_fit(parser)
    return run(parser, argv)


def _add_fit(parser: argparse.ArgumentParser) -> None:
    add_data_options(parser)
    add_side_options(parser)
    add_run_options(parser)
    parser.add_argument("--resume", action="store_true", help="continue the fit that Ctrl-C left in --out")
    model = parser.add_argument_group("model")
    model.add_argument("--preset", choices=PRESETS, help="a published model, as it is")
    model.add_argument("--n-components", type=int, choices=[2, 3], help="the map's dimension; default: 2")
    model.add_argument(
        "--resolution", type=positive, metavar="R", help="above 1 for more clusters; default: 1"
    )
    model.add_argument(
        "--max-clusters",
        type=whole_number(1),
        metavar="K",
        help="the most components, and so clusters; default: grows with the rows",
    )
    model.add_argument("--latent-dim", type=whole_number(1), metavar="Q", help="before pruning; default: 48")
    model.add_argument(
        "--chains", type=whole_number(1, 32), metavar="N", help="independent fits to pool; default: 1"
    )
    for flag, about in {
        "--warm-up": "steps before the map is laid out; default: until they converge",
        "--rounds": "of training on the whole objective; default: 4, or 2 past 3,000 rows",
    }.items():
        model.add_argument(flag, type=whole_number(0, 10**6), metavar="N", help=about)
    model.add_argument(
        "--max-warm-up",
        type=whole_number(1, 10**6),
        metavar="N",
        help="the most steps to wait for convergence; default: 400, or 200 past 3,000 rows",
    )
    parts = parser.add_argument_group(
        "parts", "A name, or FILE.py:CLASS. Either may take options: 'nngp(depth=3)'."
    )
    for role, names in NAMES.items():
        parts.add_argument(f"--{role}", metavar="PART", help=", ".join(names).replace(",", " (default),", 1))
    add_components(parts)
    parser.set_defaults(handler=handler("npdv.fit", "fit"))


def _add_apply(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a fit's output folder, or its model/")
    parser.add_argument(
        "--input", type=Path, metavar="PATH", required=True, help="rows or texts like the fit's"
    )
    add_columns(parser)
    parser.add_argument("--out", type=Path, metavar="FILE", help="a CSV file (default: standard output)")
    parser.add_argument(
        "--imputed", type=Path, metavar="FILE", help="a CSV file for the rows with gaps filled"
    )
    parser.add_argument("--embedder", metavar="NAME", help="where the fit's embedder is, if it has moved")
    add_device_option(parser)
    add_own_parts(parser)
    parser.set_defaults(handler=handler("npdv.apply", "apply"))
