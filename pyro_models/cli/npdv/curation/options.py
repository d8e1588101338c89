"""The options of `npdv edit`, `npdv extend` and `npdv by`."""

import argparse
from pathlib import Path
from typing import Any

from pyro_models.cli.command import add_device_option, handler, whole_number
from pyro_models.cli.npdv.options import add_columns, add_own_parts, positive


def add_curation(commands: Any) -> None:
    def add(name: str, about: str) -> argparse.ArgumentParser:
        parser: argparse.ArgumentParser = commands.add_parser(name, help=about, description=about)
        parser.add_argument("folder", type=Path, metavar="DIR", help="the output folder of npdv fit")
        parser.set_defaults(handler=handler("npdv.curation.run", name))
        return parser

    edit = add("edit", "Rename or merge a fit's clusters, or change their resolution, with no refit.")
    each: dict[str, Any] = {"nargs": "+", "default": []}
    edit.add_argument(
        "--rename", action="extend", type=_naming, metavar="K=NAME", help="K= removes a name", **each
    )
    edit.add_argument(
        "--merge", action="append", type=whole_number(0), metavar="K", help="may be repeated", **each
    )
    edit.add_argument("--resolution", type=positive, metavar="R", help="above 1 for more than the fit had")
    edit.add_argument(
        "--edits",
        type=Path,
        metavar="FILE",
        help="a table with the columns cluster and name; clusters of one name are merged",
    )
    edit.add_argument("--undo", action="store_true", help="take back the last edit")

    extend = add("extend", "Add rows to a fit. Its clusters keep their numbers, and new ones may appear.")
    extend.add_argument("--input", type=Path, metavar="PATH", required=True, help="rows like the fit's")
    extend.add_argument("--group-column", metavar="C", help="if the fit had one")
    extend.add_argument("--embedder", metavar="NAME", help="where the fit's embedder is, if it has moved")
    add_columns(extend)

    by = add("by", "Tabulate and draw a fit's clusters by another column of its input, or over time.")
    by.add_argument("column", metavar="COLUMN", help="one that was not mapped; or label, group or known")
    by.add_argument("--period", choices=list("DWMQY"), help="for dates; default: at most 36 periods")
    for parser in (edit, extend, by):
        add_device_option(parser)
        add_own_parts(parser)


def _naming(text: str) -> tuple[int, str | None]:
    number, equals, name = text.partition("=")
    if not equals or not number.strip().isdecimal():
        raise argparse.ArgumentTypeError(f"expected a cluster's number and a name, as in 0=Billing: {text!r}")
    return int(number), name.strip() or None
