"""Options that several `npdv` commands share. Nothing heavy is imported."""

import argparse
import math
from pathlib import Path
from typing import Any

from pyro_models.cli.command import whole_number
from pyro_models.cli.npdv.parts import FAMILIES, NAMES
from pyro_models.cli.protovae import IMAGE_SETS

DATASETS = ("digits", "mnist", "fashion-mnist", "mammoth")
SIDE_OPTIONS = ("group_column", "known_column", "batch_columns")
TABLE_OPTIONS = (
    *("text_column", "label_column", "sheet", "missing", "columns", "ignore_columns"),
    *("encoding", "decimal", "header", "ignore_rows", "keep_rows", "layer", "use_rep"),
)


def add_data_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("data")
    source = group.add_mutually_exclusive_group(required=True)
    source.add_argument("--corpus", choices=["brown", "20newsgroups"], help="a built-in collection of texts")
    source.add_argument(
        "--dataset",
        choices=[*DATASETS, *IMAGE_SETS],
        metavar="NAME",
        help=f"{', '.join(DATASETS)}; with --protovae, one of that command's image sets",
    )
    about = "a table, array, text file, folder of documents, or folder or zip of pictures"
    source.add_argument("--input", type=Path, metavar="PATH", help=about)
    group.add_argument(
        "--unit", choices=["sentence", "paragraph", "document"], help="of Brown; default: sentence"
    )
    add_columns(group)
    for flag, about in {
        "--columns": "use these columns of numbers or categories; default: all that hold measurements",
        "--ignore-columns": "leave these columns out",
    }.items():
        group.add_argument(flag, nargs="+", action="extend", metavar="C", help=about)
    about = "words to leave out of texts, besides the built-in ones"
    group.add_argument("--stop-words", type=Path, metavar="FILE", help=about)
    about = "a sentence-transformers model for texts or a vision model for pictures, or its folder"
    group.add_argument("--embedder", metavar="NAME", help=about)
    group.add_argument("--pictures", action="store_true", help="map a folder's pictures, and not its texts")
    group.add_argument(
        "--protovae",
        type=Path,
        metavar="DIR",
        help="the input is images: map their latents under this `protovae fit`; default --limit: 10,000",
    )
    group.add_argument("--limit", type=whole_number(1), metavar="N", help="use a random N rows")


def add_columns(group: argparse._ActionsContainer) -> None:
    group.add_argument("--text-column", metavar="C", help="the column of --input that holds the texts")
    group.add_argument("--label-column", metavar="C", help="known classes, used for scoring only")
    group.add_argument("--sheet", metavar="NAME", help="of a workbook; default: the first that holds a table")
    group.add_argument(
        "--batch-column",
        dest="batch_columns",
        nargs="+",
        action="extend",
        metavar="C",
        help="nuisance variables, such as the batch, which the map and clusters are to ignore",
    )
    group.add_argument("--layer", metavar="NAME", help="of an .h5ad file, to read in place of X")
    group.add_argument("--use-rep", metavar="NAME", help="or an entry of its obsm, such as X_pca")
    group.add_argument("--encoding", metavar="NAME", help="of text files, such as cp1250; default: detected")
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help=". or , to settle 1,234")
    group.add_argument("--header", type=whole_number(0), metavar="ROW", help="the row of names; 0 for none")
    for flag, about in {
        "--ignore-rows": "leave these rows out; they count from 1, as in the notes",
        "--keep-rows": "keep these rows, though they seem to be totals, headings or footnotes",
    }.items():
        group.add_argument(flag, type=whole_number(1), nargs="+", action="extend", metavar="ROW", help=about)
    group.add_argument(
        "--missing",
        nargs="+",
        action="extend",
        metavar="WORD",
        help="further words or numbers that stand for an empty cell",
    )


def add_side_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what else is known of the rows")
    group.add_argument(
        "--group-column",
        metavar="C",
        help="each row's document, patient or site, for --prior hdp; Brown has `document`",
    )
    group.add_argument(
        "--known-column",
        metavar="C",
        help="the classes of some rows, which name clusters; blank or -1 if unknown",
    )


def table_options(args: argparse.Namespace) -> dict[str, Any]:
    """Those that were given, as arguments of `read_input`."""
    options = {name: getattr(args, name, None) for name in (*TABLE_OPTIONS, *SIDE_OPTIONS)}
    return {name: value for name, value in options.items() if value is not None}


def flag_of(option: str) -> str:
    return "--batch-column" if option == "batch_columns" else f"--{option.replace('_', '-')}"


def add_components(group: argparse._ArgumentGroup) -> None:
    about = f"of the prior's mixture: {', '.join(FAMILIES)}; default: diagonal Gaussians"
    group.add_argument("--components", metavar="PART", help=about)


def add_own_parts(parser: argparse.ArgumentParser) -> None:
    parts = parser.add_argument_group("parts of your own that the model was fitted with")
    for role in (*NAMES, "components"):
        parts.add_argument(f"--{role}", metavar="FILE.py:CLASS", help=f"the fit's --{role}")


def positive(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number above 0: {text!r}")
