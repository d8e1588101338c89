"""The options of the `npdv` command. Nothing heavy is imported, so --help is quick."""

import argparse
import math
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path

from pyro_models.cli.command import Parser, add_run_options, run, whole_number
from pyro_models.cli.npdv_parts import NAMES

FIT = "Map and cluster a corpus, a built-in data set or a file of your own."


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(prog="npdv", description="Maps, clusters and their uncertainty for unlabelled data.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_fit(commands.add_parser("fit", help=FIT, description=FIT))
    about = "Place new rows in a saved model's map and clusters."
    _add_apply(commands.add_parser("apply", help=about, description=about))
    return run(parser, argv)


def fit_main(argv: Sequence[str] | None = None) -> int:
    """`npdv fit`, for scripts/fit_npdv.py."""
    parser = Parser(description=FIT)
    _add_fit(parser)
    return run(parser, argv)


def add_data_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("data")
    source = group.add_mutually_exclusive_group(required=True)
    source.add_argument("--corpus", choices=["brown", "20newsgroups"])
    source.add_argument("--dataset", choices=["digits", "mnist", "fashion-mnist", "mammoth"])
    source.add_argument(
        "--input", type=Path, metavar="PATH", help="a table, array, text file or folder of texts"
    )
    group.add_argument(
        "--unit", choices=["sentence", "paragraph", "document"], help="of Brown; default: sentence"
    )
    _add_columns(group)
    group.add_argument("--limit", type=whole_number(1), metavar="N", help="use a random N rows")


def handler(module: str, function: str) -> Callable[[argparse.Namespace], None]:
    return lambda args: getattr(import_module(f"pyro_models.cli.{module}"), function)(args)


def _add_fit(parser: argparse.ArgumentParser) -> None:
    add_data_options(parser)
    add_run_options(parser)
    parser.add_argument("--resume", action="store_true", help="continue the fit that Ctrl-C left in --out")
    model = parser.add_argument_group("model")
    model.add_argument("--preset", choices=["literal", "nn-iwmm", "iwmm"], help="a published model, as it is")
    model.add_argument("--n-components", type=int, choices=[2, 3], help="the map's dimension; default: 2")
    model.add_argument(
        "--resolution", type=positive, metavar="R", help="above 1 for more clusters; default: 1"
    )
    model.add_argument(
        "--max-clusters", type=whole_number(1), metavar="K", help="the truncation; default: 100"
    )
    model.add_argument("--latent-dim", type=whole_number(1), metavar="Q", help="before pruning; default: 48")
    parts = parser.add_argument_group(
        "parts", "A name, or FILE.py:CLASS. Either may take options: 'nngp(depth=3)'."
    )
    for role, names in NAMES.items():
        parts.add_argument(f"--{role}", metavar="PART", help=", ".join(names).replace(",", " (default),", 1))
    parser.set_defaults(handler=handler("npdv_fit", "fit"))


def _add_apply(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a fit's output folder, or its model/")
    parser.add_argument(
        "--input", type=Path, metavar="PATH", required=True, help="rows or texts like the fit's"
    )
    _add_columns(parser)
    parser.add_argument("--out", type=Path, metavar="FILE", help="a CSV file (default: standard output)")
    parser.add_argument("--device", default="auto", metavar="D", help="auto (default), cpu, cuda or cuda:N")
    add_own_parts(parser)
    parser.set_defaults(handler=handler("npdv_apply", "apply"))


def add_own_parts(parser: argparse.ArgumentParser) -> None:
    parts = parser.add_argument_group("parts of your own that the model was fitted with")
    for role in NAMES:
        parts.add_argument(f"--{role}", metavar="FILE.py:CLASS")


def _add_columns(group: argparse._ActionsContainer) -> None:
    group.add_argument("--text-column", metavar="C", help="the column of --input that holds the texts")
    group.add_argument("--label-column", metavar="C", help="known classes, used for scoring only")


def positive(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number above 0: {text!r}")
