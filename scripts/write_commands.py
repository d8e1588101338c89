"""Write docs/commands.md from the parsers of `npdv` and `protovae`."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from unittest import mock

from pyro_models.cli import npdv, protovae

PAGE = Path(__file__).parents[1] / "docs/commands.md"
INTRODUCTION = """# Command reference

In a checkout, `python scripts/fit_npdv.py` is `npdv fit`, and `python scripts/fit_protovae.py` is
`protovae fit`. Every command takes `--help`, and `npdv --version` prints the release. Options cannot be
abbreviated. The exit status is 1 for unusable input or a failed fit, 2 for a wrong option, 130 after Ctrl-C.
`python scripts/write_commands.py` writes this page.
"""


def parser_of(program: ModuleType) -> argparse.ArgumentParser:
    """The parser that the program's `main` would run."""
    with mock.patch.object(program, "run") as run:
        program.main([])
    parser: argparse.ArgumentParser = run.call_args.args[0]
    return parser


def commands() -> Iterator[argparse.ArgumentParser]:
    for program in (npdv, protovae):
        for action in parser_of(program)._actions:
            if isinstance(action, argparse._SubParsersAction):
                yield from action.choices.values()


def spelling(action: argparse.Action) -> str:
    value = str(action.metavar or "|".join(map(str, action.choices or [action.dest.upper()])))
    values = [] if action.nargs == 0 else [value, "..."] if action.nargs in ("+", "*") else [value]
    return " ".join([*action.option_strings[-1:], *values])


def synopsis(command: argparse.ArgumentParser) -> str:
    positional = [spelling(action) for action in command._actions if not action.option_strings]
    required = [spelling(action) for action in command._actions if action.option_strings and action.required]
    alternatives = [
        f"({' | '.join(map(spelling, group._group_actions))})"
        for group in command._mutually_exclusive_groups
        if group.required
    ]
    return " ".join([command.prog, *positional, *required, *alternatives, "[options]"])


def section(command: argparse.ArgumentParser) -> str:
    lines = [f"## {command.prog}", "", _sentence(command.description), "", f"`{synopsis(command)}`", ""]
    lines += ["| Option | Meaning |", "|---|---|"]
    for number, group in enumerate(command._action_groups):
        if number > 1:  # The first two are argparse's own.
            lines.append(_row(f"**{_sentence(group.title)[:-1]}**", group.description or ""))
        for action in group._group_actions:
            if not isinstance(action, argparse._HelpAction) and action.help != argparse.SUPPRESS:
                lines.append(_row(f"`{spelling(action)}`", (action.help or "") % vars(action)))
    return "\n".join(lines) + "\n"


def page() -> str:
    return "\n".join([INTRODUCTION, *map(section, commands())])


def _sentence(text: str | None) -> str:
    return f"{text[0].upper()}{text[1:].removesuffix('.')}." if text else ""


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
