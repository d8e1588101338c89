"""The command reference is current, and every command in the manual is one that the parsers accept."""

import re
import shlex
from pathlib import Path

import pytest
import write_commands

from pyro_models import __version__
from pyro_models.cli import npdv, protovae

ROOT = Path(__file__).parents[2]
PARSERS = {"npdv": write_commands.parser_of(npdv), "protovae": write_commands.parser_of(protovae)}
FLAGS = {command.prog: set(command._option_string_actions) for command in write_commands.commands()}
COMMAND = re.compile(
    r"(?:^|&& |\$ )(?:\w+=\S+ +)*"
    r"(?:(?:\S*/)?(npdv|protovae) |(?:\S*python|torchrun) .*?scripts/fit_(\w+)\.py)(.*)"
)


def words_of(line):
    """The line as a call of `npdv` or `protovae`, up to any pipe or redirection; or None."""
    if not (found := COMMAND.search(line.strip())):
        return None
    words = shlex.split(found[3], comments=True)
    end = next((place for place, word in enumerate(words) if word in ("|", ">", "&&", ";")), None)
    return ([found[1]] if found[1] else [found[2], "fit"]) + words[:end]


def found_in_the_manual(pattern, without=r"\Z"):
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))):
        text = re.sub(without, "", page.read_text("utf-8"), flags=re.DOTALL)
        for code in re.findall(pattern, text, re.DOTALL) if page != write_commands.PAGE else ():
            yield from filter(None, map(words_of, code.replace("\\\n", " ").splitlines()))


def test_the_reference_is_current():
    page = write_commands.PAGE.read_text("utf-8")
    assert page == write_commands.page(), "run python scripts/write_commands.py"
    assert all(f"`{flag}" in page for flags in FLAGS.values() for flag in flags - {"-h"})


def test_the_commands_in_code_blocks_parse():
    commands = list(found_in_the_manual(r"```(?:sh|bash|shell|console)\n(.*?)```"))
    assert {words[0] for words in commands} == PARSERS.keys()
    for program, *words in commands:
        if words[-1] not in ("--help", "--version"):
            assert PARSERS[program].parse_args(words).handler


def test_the_commands_in_running_text_have_their_options():
    """These may leave out what is required."""
    commands = [words for words in found_in_the_manual("`([^`]+)`", "```.*?```") if words[1][0] != "-"]
    assert commands
    for program, command, *words in commands:
        flags = {word.partition("=")[0] for word in words if word.startswith("--")}
        assert flags <= FLAGS[f"{program} {command}"]


@pytest.mark.parametrize("program", [npdv, protovae])
def test_the_version_is_shown(program, capsys):
    with pytest.raises(SystemExit, match="0"):
        program.main(["--version"])
    assert capsys.readouterr().out == f"pyro-npdv {__version__}\n"
