"""The reference is current, the manual uses only public names, and what was released still works."""

import ast
import inspect
import json
import re

import pytest
import write_api

from tests.fixtures import interface
from tests.manual import ROOT, python_blocks

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RELEASED = json.loads(interface.RELEASED.read_text("utf-8"))
PUBLIC = {package.__name__: dict(write_api.public(package)) for package in write_api.packages()}


def test_the_reference_is_current():
    assert write_api.PAGE.read_text("utf-8") == write_api.page(), "run python scripts/write_api.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_imports_only_public_names_and_its_links_lead_somewhere(page):
    text = page.read_text("utf-8")
    code = ast.parse("\n".join(python_blocks(page)))
    for node in ast.walk(code):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("pyro_models"):
            assert {alias.name for alias in node.names} <= PUBLIC.get(node.module, {}).keys(), node.module
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", text, flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def test_every_released_name_still_takes_its_released_arguments():
    now = interface.names()
    for name, call in RELEASED.items():
        if ":" in name:
            assert name in now
        if ":" in name and call:
            signature, (in_order, by_name, required) = inspect.Signature(now[name]), call
            bound = signature.bind_partial(*in_order, **dict.fromkeys(by_name)).arguments
            assert [bound.get(argument) for argument in in_order] == in_order, name
            signature.bind(**dict.fromkeys(required))


def test_every_released_command_still_has_its_flags():
    now = interface.flags()
    released = {name: flags for name, flags in RELEASED.items() if ":" not in name}
    assert "--corpus" in released["npdv fit"]
    for command, flags in released.items():
        assert set(flags) <= set(now[command]), command
