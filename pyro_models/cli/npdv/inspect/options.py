"""The options of `npdv inspect`."""

from pathlib import Path
from typing import Any

from pyro_models.cli.command import handler, whole_number
from pyro_models.cli.npdv.options import add_own_parts

ABOUT = "Show a fit's clusters, one cluster, one point or the least certain points, with no refit."


def add_inspect(commands: Any) -> None:
    """`commands` is the main parser's subparsers."""
    parser = commands.add_parser("inspect", help=ABOUT, description=ABOUT)
    parser.add_argument("folder", type=Path, metavar="DIR", help="a fit's output folder, or a saved model")
    question = parser.add_mutually_exclusive_group()
    question.add_argument(
        "--cluster",
        type=whole_number(0),
        metavar="K",
        help="its weight, keywords, members, and the clusters it is confused with",
    )
    question.add_argument("--point", metavar="ID", help="its likeliest clusters and its neighbours")
    question.add_argument(
        "--uncertain", type=whole_number(1), metavar="N", help="the N points of highest assignment entropy"
    )
    parser.add_argument("--json", action="store_true", help="print JSON, not tables")
    add_own_parts(parser)
    parser.set_defaults(handler=handler("npdv.inspect.run", "inspect"))
