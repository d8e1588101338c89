"""The Python of the manual's pages, which the tests run."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def python_blocks(page):
    """The code blocks of `page`, a path from the repository's root."""
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def run_page(page, **variables):
    """Run a page's blocks as one program that starts with `variables`, and return its variables."""
    blocks = python_blocks(page)
    assert blocks, f"{page} has no Python"
    exec("\n".join(blocks), variables)
    return variables
