"""What every command shares: one-line errors, and the options of a fit."""

import argparse
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stderr, redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from pyro_models import __version__
from pyro_models.errors import InputError, TrainingError
from pyro_models.runtime.names import for_terminal


class Parser(argparse.ArgumentParser):
    """Reports a bad option in one line. Abbreviations are off, so a new option breaks no script."""

    def __init__(self, **settings: object) -> None:
        super().__init__(**{**settings, "allow_abbrev": False})  # type: ignore[arg-type]

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {for_terminal(message)} (see --help)\n")


def whole_number(minimum: int, maximum: int = 2**32 - 1) -> Callable[[str], int]:
    """An argparse type for integers in a range."""

    def parse(text: str) -> int:
        if not text.removeprefix("-").isdecimal() or not minimum <= int(text) <= maximum:
            raise argparse.ArgumentTypeError(f"expected a whole number from {minimum} to {maximum}: {text!r}")
        return int(text)

    return parse


def add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", help="output folder (default: under runs/)")
    parser.add_argument(
        "--seed", type=whole_number(0), default=0, metavar="N", help="the random seed; default: 0"
    )
    add_device_option(parser)


def add_device_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", metavar="D", help="auto (default), cpu, cuda or cuda:N")


def handler(module: str, function: str) -> Callable[[argparse.Namespace], None]:
    """The function is imported only when its command runs, which keeps --help quick.

    Under torchrun only a `fit` runs. It must leave writing files to the rank for which `writes()` holds.
    """

    def call(args: argparse.Namespace) -> None:
        prints = True
        if "TORCHELASTIC_RUN_ID" in os.environ:  # Otherwise some commands never import torch.
            from pyro_models.runtime.distributed import world_size, writes

            if function != "fit" and world_size() > 1:
                raise InputError("only fit is shared among processes; run this command without torchrun")
            prints = writes()
        with nullcontext() if prints else _silence():
            getattr(import_module(f"pyro_models.cli.{module}"), function)(args)

    return call


@contextmanager
def _silence() -> Iterator[None]:
    """Discard a rank's output. An error still shows after the block, as it may be this rank's alone."""
    with Path(os.devnull).open("w", encoding="utf-8") as sink, redirect_stdout(sink), redirect_stderr(sink):
        yield


def _limit_openmp_spinning() -> None:
    """Idle OpenMP threads spin for long by default, which starves the working ones on a busy machine."""
    if "torch" not in sys.modules and "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")


@contextmanager
def _terminated_as_interrupted() -> Iterator[None]:
    """SIGTERM then cleans up and saves as Ctrl-C does."""
    takes_over = threading.current_thread() is threading.main_thread()
    if takes_over := takes_over and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        if takes_over:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def say(message: str) -> None:
    """Print to standard error a message that may hold the user's names or texts."""
    print(for_terminal(message), file=sys.stderr, flush=True)


def run(parser: argparse.ArgumentParser, argv: Sequence[str] | None) -> int:
    """Call the `handler` that the parser selects, and return the exit status."""
    parser.add_argument("--version", action="version", version=f"pyro-npdv {__version__}")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # On Windows a redirected stream has a small code page.
            stream.reconfigure(errors="backslashreplace")
    args = parser.parse_args(argv)
    _limit_openmp_spinning()
    with warnings.catch_warnings(), _terminated_as_interrupted():
        warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
        try:
            args.handler(args)
        except (InputError, TrainingError, OSError) as error:
            say(f"error: {error}")
            return 1
        except KeyboardInterrupt:
            print("interrupted", file=sys.stderr)
            return 130
    return 0
