"""The options of `npdv inspect`."""

from typing import Any


def add_command(commands: Any) -> None:
    """`commands` is the main parser's subparsers."""
