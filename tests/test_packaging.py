"""The wheel, built from the sdist as a release is."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
MOVED = ("data", "guides", "kernels")
# One process for both commands, which import the same libraries.
BOTH_COMMANDS = """
import sys
from importlib.metadata import Distribution
from pathlib import Path

site = Path(sys.argv[1])
scripts = Distribution.at(next(site.glob("*.dist-info"))).entry_points
for name, options in [
    ("npdv", "--dataset digits --limit 40 --max-clusters 12 --warm-up 2 --rounds 0"),
    ("protovae", "--input images.npy --preset cpu --steps 2"),
]:
    assert scripts[name].load()(["fit", *options.split(), "--out", name]) == 0
ours = [module for name, module in sys.modules.items() if name.startswith("pyro_models")]
assert all(Path(module.__file__).is_relative_to(site) for module in ours)
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    for folder in ("pyro_models", *MOVED):
        shutil.copytree(
            ROOT / folder, source / folder, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    return source


@pytest.fixture(scope="module")
def wheel(source):
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", source], check=True)
    with zipfile.ZipFile(next((source / "dist").glob("*.whl"))) as archive:
        yield archive


def test_the_wheel_holds_every_module_and_page_asset_under_one_name(source, wheel):
    expected = {
        Path(
            "pyro_models", path.relative_to(source / folder if folder == "pyro_models" else source)
        ).as_posix()
        for folder in ("pyro_models", *MOVED)
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    assert "pyro_models/reports/assets/npdv/report.html" in expected
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


def test_both_commands_run_from_the_wheel_outside_the_checkout(wheel, tmp_path):
    wheel.extractall(site := tmp_path / "site")
    np.save(
        tmp_path / "images.npy", np.random.default_rng(0).integers(256, size=(32, 16, 16), dtype=np.uint8)
    )
    kept = {
        name: value for name, value in os.environ.items() if name not in ("PYRO_MODELS_DATA", "NLTK_DATA")
    }
    command = [sys.executable, "-c", BOTH_COMMANDS, site]
    subprocess.run(command, cwd=tmp_path, env=kept | {"PYTHONPATH": str(site)}, check=True)
    for name, picture in (("npdv", "map.png"), ("protovae", "traversals.png")):
        assert {picture, "report.html", "metrics.json", "model"} <= {
            p.name for p in (tmp_path / name).iterdir()
        }
