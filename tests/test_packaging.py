import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
MOVED = ("data", "guides", "kernels")


def test_the_wheel_holds_every_module_and_page_asset_under_one_name(tmp_path):
    source = tmp_path / "source"
    for folder in ("pyro_models", *MOVED):
        shutil.copytree(
            ROOT / folder, source / folder, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    expected = {
        (
            path.relative_to(source) if folder == "pyro_models" else "pyro_models" / path.relative_to(source)
        ).as_posix()
        for folder in ("pyro_models", *MOVED)
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True, capture_output=True
    )
    names = zipfile.ZipFile(next((source / "dist").glob("*.whl"))).namelist()
    assert {name for name in names if ".dist-info/" not in name} == expected
