"""The options of `npdv reference`."""

from pathlib import Path
from typing import Any

from pyro_models.cli.command import handler, whole_number
from pyro_models.cli.npdv.options import add_own_parts

ABOUT = "Sample a small fit's posterior by MCMC, and judge its guide against the draws."


def add_reference(commands: Any) -> None:
    """`commands` is the main parser's subparsers."""
    parser = commands.add_parser("reference", help=ABOUT, description=ABOUT)
    parser.add_argument("model", type=Path, metavar="MODEL", help="a fit's output folder, or its model/")
    for flag, kind, default, about in (
        ("--draws", whole_number(8), 300, "draws that each chain keeps"),
        ("--warm-up", whole_number(0), 200, "steps before them, in which NUTS adapts"),
        ("--chains", whole_number(1), 2, "chains, each started at a draw from the guide"),
        ("--max-tree-depth", whole_number(1, 12), 7, "a step takes fewer than 2^N gradients"),
        ("--seed", whole_number(0), 0, "the random seed"),
    ):
        parser.add_argument(
            flag, type=kind, default=default, metavar="N", help=f"{about}; default: {default}"
        )
    parser.add_argument("--out", type=Path, metavar="FILE", help="a new .npz file for the draws and figures")
    add_own_parts(parser)
    parser.set_defaults(handler=handler("npdv.reference.run", "reference"))
