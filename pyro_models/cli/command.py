"""What every command shares: one-line errors, and the options of a fit."""

import argparse
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from pyro_models.errors import InputError, TrainingError


class Parser(argparse.ArgumentParser):
    """Reports a bad option in one line. Abbreviations are off, so a new option breaks no script."""

    def __init__(self, **settings: object) -> None:
        super().__init__(**{**settings, "allow_abbrev": False})  # type: ignore[arg-type]

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see --help)\n")


def whole_number(minimum: int, maximum: int = 2**32 - 1) -> Callable[[str], int]:
    """An argparse type for integers in a range."""

    def parse(text: str) -> int:
        if not text.removeprefix("-").isdecimal() or not minimum <= int(text) <= maximum:
            raise argparse.ArgumentTypeError(f"expected a whole number from {minimum} to {maximum}: {text!r}")
        return int(text)

    return parse


def add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", help="output folder (default: under runs/)")
    parser.add_argument("--seed", type=whole_number(0), default=0, metavar="N", help="default: 0")
    parser.add_argument("--device", default="auto", metavar="D", help="auto (default), cpu, cuda or cuda:N")


def handler(module: str, function: str) -> Callable[[argparse.Namespace], None]:
    """The function is imported only when its command runs, which keeps --help quick."""
    return lambda args: getattr(import_module(f"pyro_models.cli.{module}"), function)(args)


def run(parser: argparse.ArgumentParser, argv: Sequence[str] | None) -> int:
    """Call the `handler` that the parser selects, and return the exit status."""
    args = parser.parse_args(argv)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
        try:
            args.handler(args)
        except (InputError, TrainingError, OSError) as error:
            print(f"error: {error}", file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            print("interrupted", file=sys.stderr)
            return 130
    return 0
