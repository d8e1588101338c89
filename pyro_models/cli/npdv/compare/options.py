"""The options of `npdv compare`."""

from typing import Any

from pyro_models.cli.command import add_run_options, handler, whole_number
from pyro_models.cli.npdv.options import add_components, add_data_options, positive
from pyro_models.cli.npdv.parts import NAMES, PRESETS

ABOUT = "Fit every pair of some priors and guides to one data set, and set the results side by side."
SHARED = ("kernel", "likelihood", "visualization")


def add_compare(commands: Any) -> None:
    """`commands` is the main parser's subparsers."""
    parser = commands.add_parser("compare", help=ABOUT, description=ABOUT)
    add_data_options(parser)
    add_run_options(parser)
    compared = parser.add_argument_group(
        "what is compared", "Names, or FILE.py:CLASS. Either may take options: 'dp(concentration=5)'."
    )
    for role, default in (("prior", ["dp", "pitman-yor", "normal"]), ("guide", ["gaussian"])):
        choices = f"{', '.join(NAMES[role])}; default: {' '.join(default)}"
        compared.add_argument(f"--{role}s", nargs="+", default=default, metavar="PART", help=choices)
    compared.add_argument(
        "--vary",
        nargs="+",
        metavar=("OPTION", "VALUE"),
        help="fit at each value of a prior's option, as in: concentration 0.1 1 10; "
        "or of another part's, as in: clustering.strength 1 6",
    )
    compared.add_argument(
        "--seeds",
        nargs="+",
        type=whole_number(0),
        metavar="N",
        help="fit with each of these seeds; default: --seed, which alone chooses the rows",
    )
    shared = parser.add_argument_group("what all fits share, as in npdv fit")
    shared.add_argument("--preset", choices=PRESETS, help="a published model: the prior decides its clusters")
    for role in SHARED:
        shared.add_argument(f"--{role}", metavar="PART", help=", ".join(NAMES[role]))
    add_components(shared)
    shared.add_argument("--max-clusters", type=whole_number(1, 1000), metavar="K", help="the truncation")
    shared.add_argument("--latent-dim", type=whole_number(1, 1024), metavar="Q", help="before pruning")
    shared.add_argument(
        "--held-out", type=positive, default=0.2, metavar="SHARE", help="default: 0.2, and at most 2,000 rows"
    )
    parser.set_defaults(handler=handler("npdv.compare.run", "compare"))
