"""pyproject.toml declares what the library imports, and nothing that it does not."""

import ast
import re
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
IMPORT_NAMES = {"pillow": "PIL", "pyro-ppl": "pyro", "scikit-learn": "sklearn"}
READ_AS_FILES = {"plotly"}  # The reports embed its JavaScript.
USERS_EXTRAS = ("anndata", "arviz", "embedder", "vision")


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def test_the_imported_packages_are_the_declared_ones():
    extras = [line for extra in USERS_EXTRAS for line in PROJECT["optional-dependencies"][extra]]
    names = [re.match(r"[\w-]+", line)[0] for line in PROJECT["dependencies"] + extras]
    files = [f for top in ("pyro_models", "data", "guides", "kernels") for f in (ROOT / top).rglob("*.py")]
    used = {module.partition(".")[0] for file in files for module in imported(file)}
    declared = {IMPORT_NAMES.get(name, name.replace("-", "_")) for name in names}
    assert used - sys.stdlib_module_names - {"pyro_models"} == declared - READ_AS_FILES
