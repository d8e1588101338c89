"""The options of the `protovae` commands. Nothing heavy is imported, so --help is quick."""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path

from pyro_models.cli.command import Parser, add_device_option, add_run_options, handler, run, whole_number

IMAGE_SETS = (
    "dsprites",
    "3dshapes",
    "mpi3d",
    "mpi3d-realistic",
    "mpi3d-toy",
    "celeba",
    "sprites",
    "sprites-xy",
    "sprites-orientation-y",
    "rooms",
)
METHODS = (
    "protovae",
    "local-protovae",
    "vae",
    "beta-vae",
    "annealed-vae",
    "beta-tcvae",
    "factor-vae",
    "groupified-factor-vae",
    "disco",
)
PRESETS = ("paper", "literal", "cpu", "conv", "dsprites", "3dshapes", "mpi3d", "celeba")
PRIORS = ("normal", "circles", "mixtures")
HOLD_OUT = 0.1
FULL_SCORES_FROM = 40_000
"""A run of this many steps is worth the minutes that the full protocol takes."""
GPU_SWITCHES = {
    "resident": "keep all the images on the device, if they fit",
    "fused": "Adam in one kernel",
    "bf16": "run the networks in bfloat16",
    "compile": "pass the networks through torch.compile",
    "graph": "replay each step's gradient as a CUDA graph",
}

_FIT = "Train ProtoVAE or a baseline on images, score it, and draw its figures."


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(prog="protovae", description="Disentangled codes for images, without labels.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_fit_options(commands.add_parser("fit", help="train, score and draw", description=_FIT))
    about = "load a saved model and print its scores as JSON"
    _add_score_options(commands.add_parser("score", help=about, description=about))
    about = "rank fits of several seeds without labels (UDR), and name the best"
    _add_choose_options(commands.add_parser("choose", help=about, description=about))
    about = "run methods x settings x seeds from a TOML file; run it again to continue"
    _add_study_options(commands.add_parser("study", help="compare methods over seeds", description=about))
    return run(parser, argv)


def fit_main(argv: Sequence[str] | None = None) -> int:
    """`protovae fit` without the word `fit`."""
    return run(fit_parser(), argv)


def fit_parser(kind: type[Parser] = Parser) -> Parser:
    parser = kind(description=_FIT)
    _add_fit_options(parser)
    return parser


def _add_data_options(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "--dataset",
        choices=IMAGE_SETS,
        metavar="NAME",
        help=f"{', '.join(IMAGE_SETS)}; sprites* and rooms are generated and need no download",
    )
    source.add_argument(
        "--input",
        type=Path,
        metavar="PATH",
        help="a folder or zip of pictures, or an array in an .npy or .npz file",
    )


def _add_fit_options(parser: argparse.ArgumentParser) -> None:
    _add_data_options(parser)
    parser.add_argument(
        "--method",
        choices=METHODS,
        default="protovae",
        metavar="M",
        help=f"the objective: {', '.join(METHODS)}; default: protovae",
    )
    parser.add_argument(
        "--preset",
        choices=PRESETS,
        default="paper",
        metavar="P",
        help="paper (default: its settings for this data; needs a GPU), literal (the same), "
        "cpu (a few minutes: small networks and the aids), conv (half an hour: narrow convolutions), "
        "or the paper's for dsprites, 3dshapes, mpi3d or celeba",
    )
    parser.add_argument(
        "--prior",
        choices=PRIORS,
        default="normal",
        help="circles lets pairs of latents form rings, and mixtures lets each take a few values; "
        "default: normal",
    )
    _add_factors_option(parser)
    add_run_options(parser)
    parser.add_argument(
        "--hold-out",
        type=_share,
        metavar="SHARE",
        help=f"of images with no known factors, kept from training to test the fit; default: {HOLD_OUT}, "
        "and at most 512",
    )

    changes = parser.add_argument_group("changes to the preset")
    changes.add_argument(
        "--steps", type=whole_number(1), metavar="N", help="training steps; with disco, of each stage"
    )
    changes.add_argument(
        "--latent-dim",
        type=_latent_dim,
        metavar="N",
        help="the number of latents, or auto to choose it from the images, as the cpu preset does",
    )
    changes.add_argument(
        "--batch-size", type=whole_number(3), metavar="N", help="images a step, over all processes"
    )
    changes.add_argument(
        "--learning-rate", type=_not_negative, metavar="X", help="Adam's, for all but the discriminator"
    )
    changes.add_argument(
        "--image-size",
        type=whole_number(4, 512),
        metavar="N",
        help="larger images are shrunk to this many pixels on their longer side",
    )
    changes.add_argument(
        "--set",
        type=_assignment,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a hyperparameter of the method, such as lambda=5, beta=8 or log_ratio=true; repeatable",
    )
    changes.add_argument(
        "--aid",
        type=_assignment,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an aid to any method: pixel_weight, anchor, rotations, cool_down or weight_decay; repeatable",
    )
    changes.add_argument(
        "--pairs",
        type=whole_number(1, 10**7),
        metavar="N",
        help="weak supervision from N pairs of images that differ in one of a --dataset's known factors",
    )
    changes.add_argument(
        "--base", type=Path, metavar="DIR", help="for disco: the trained model to use (default: train a vae)"
    )

    long = parser.add_argument_group("long runs")
    long.add_argument(
        "--resume", action="store_true", help="continue from the checkpoint in the output folder"
    )
    long.add_argument(
        "--checkpoint-seconds",
        type=_not_negative,
        default=60.0,
        metavar="S",
        help="between checkpoints; default: 60",
    )
    long.add_argument(
        "--score-every", type=whole_number(1), metavar="N", help="show the quick DCI and MIG every N steps"
    )
    long.add_argument(
        "--scores",
        choices=("quick", "full"),
        help="the scoring protocol: full is the published one, and takes minutes; "
        f"default: full from {FULL_SCORES_FROM:,} steps",
    )

    gpu = parser.add_argument_group("for a GPU", "All are off by default.")
    for name, about in GPU_SWITCHES.items():
        gpu.add_argument(f"--{name}", action="store_true", help=about)
    gpu.add_argument(
        "--read-every",
        type=whole_number(1, 10_000),
        default=1,
        metavar="N",
        help="steps between two looks at the losses, each of which waits for the device; default: 1",
    )
    parser.set_defaults(handler=handler("protovae.commands", "fit"))


def _add_factors_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--factors",
        action="store_true",
        help="find one number for each factor in the trained latents, without labels, and use those",
    )


def _add_score_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="DIR", help="the output folder of a fit, or its model/")
    _add_data_options(parser)
    _add_factors_option(parser)
    parser.add_argument(
        "--scores",
        choices=("quick", "full"),
        default="full",
        help="the scoring protocol; default: full, the published one, which takes minutes",
    )
    parser.add_argument(
        "--seed",
        type=whole_number(0),
        default=0,
        metavar="N",
        help="of the sample that is scored; default: 0",
    )
    add_device_option(parser)
    parser.set_defaults(handler=handler("protovae.commands", "score"))


def _add_choose_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "models", type=Path, nargs="+", metavar="DIR", help="the output folders of three or more fits"
    )
    _add_data_options(parser)
    add_device_option(parser)
    parser.set_defaults(handler=handler("protovae.commands", "choose"))


def _add_study_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "config", type=Path, metavar="FILE.toml", help="the data sets, seeds, methods and settings"
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="output folder, which studies may share; default: runs/study"
    )
    parser.add_argument(
        "--minutes", type=_not_negative, metavar="M", help="save and stop after this many minutes"
    )
    parser.add_argument(
        "--seeds", type=whole_number(0), nargs="+", metavar="N", help="run these seeds in place of the file's"
    )
    parser.add_argument(
        "--options",
        default="",
        metavar="TEXT",
        help="options of `fit`, added to every run: --options='--steps 10'",
    )
    parser.add_argument(
        "--figures", action="store_true", help="also draw the paper's figures for each row's first seed"
    )
    parser.set_defaults(handler=handler("protovae.study", "study"))


def _latent_dim(text: str) -> int | str:
    return text if text == "auto" else whole_number(2, 256)(text)


def _not_negative(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number of at least 0: {text!r}")


def _share(text: str) -> float:
    if _not_negative(text) > 0.5:
        raise argparse.ArgumentTypeError(f"expected a share from 0 to 0.5: {text!r}")
    return float(text)


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE: {text!r}")
    return name.replace("-", "_"), value
