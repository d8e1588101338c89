"""The code of docs/parts.md, in Python and from the command line."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyro
import pytest

from pyro_models.cli.npdv import main
from pyro_models.cli.npdv.parts import FAMILIES, NAMES, build_part
from pyro_models.contracts import check_part
from pyro_models.errors import InputError
from tests.manual import ROOT, python_blocks

MANUAL = (ROOT / "docs/parts.md").read_text("utf-8")
BLOCKS = python_blocks("docs/parts.md")


@pytest.fixture
def _in_a_folder_with_my_parts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my_parts.py").write_text("\n".join(BLOCKS[:2]), "utf-8")


pytestmark = pytest.mark.usefixtures("_in_a_folder_with_my_parts")


def test_the_examples_run():
    names = {"__name__": __name__}
    with pyro.get_param_store().scope():
        exec("\n".join(BLOCKS), names)
    assert len(BLOCKS[0].splitlines()) < 30
    assert names["loaded"].prior.share == 0.3
    assert np.array_equal(names["loaded"].embedding_, names["model"].embedding_)
    assert names["posterior"]["x"].shape == (5, 149, 4)
    check_part(names["GeometricSticks"]())
    check_part(names["LaplaceGuide"]())


def test_the_table_has_every_name():
    assert all(f"`{name}`" in MANUAL for names in (*NAMES.values(), FAMILIES) for name in names)


def test_fit_and_apply_with_parts_from_a_file(blobs, capsys):
    np.save("rows.npy", blobs)
    np.save("new.npy", blobs[:6] + 0.05)
    fit = ["fit", "--input", "rows.npy", "--out", "run", "--likelihood", "gaussian(n_inducing=12)"]
    guide = ["--guide", "my_parts.py:LaplaceGuide"]
    assert main([*fit, "--prior", "my_parts.py:GeometricSticks(share=0.4)", *guide]) == 0
    apply = ["apply", "run", "--input", "new.npy", "--out", "new.csv", *guide]
    assert main(apply) == 1
    assert "--prior FILE.py:GeometricSticks" in capsys.readouterr().err
    assert main([*apply, "--prior", "my_parts.py:GeometricSticks"]) == 0
    fitted = pd.read_csv("run/points.csv")["cluster"]
    assert fitted.nunique() == 3
    assert pd.read_csv("new.csv")["cluster"].equals(fitted[:6])


@pytest.mark.parametrize("family", ["normal-wishart(dof=2)", "my_parts.py:LaplaceComponents(scale=0.3)"])
def test_fit_and_apply_with_other_components(family, blobs, capsys):
    np.save("rows.npy", blobs)
    fit = "fit --input rows.npy --out run --warm-up 10 --rounds 0 --visualization none --components"
    assert main([*fit.split(), family, "--prior", "normal"]) == 1
    assert "needs a mixture as the prior" in capsys.readouterr().err
    assert main([*fit.split(), family]) == 0
    apply = ["apply", "run", "--input", "rows.npy", "--out", "new.csv"]
    if ".py" in family:
        assert main(apply) == 1
        assert "--components FILE.py:LaplaceComponents" in capsys.readouterr().err
        apply += ["--components", "my_parts.py:LaplaceComponents"]
    assert main(apply) == 0
    assert pd.read_csv("new.csv")["cluster"].equals(pd.read_csv("run/points.csv")["cluster"])
    assert pd.read_csv("new.csv")["cluster"].nunique() == 3


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("dirichlet", "must be one of dp, "),
        ("absent.py:Mine", "no file"),
        ("my_parts.py:Absent", "defines no class Absent"),
        ("my_parts.py:LaplaceGuide", "must derive from Prior"),
        ("pitman-yor(discount=2)", "discount must be below 1"),
        ("dp(alpha=2)", "alpha"),
        ("dp(2)", "by name"),
    ],
)
def test_a_bad_name_is_explained(text, reason):
    with pytest.raises(InputError, match=reason):
        build_part("prior", text)


def test_a_kernel_option_that_gpytorch_would_ignore_is_refused():
    assert build_part("kernel", "matern(nu=1.5, active_dims=[0])").options["nu"] == 1.5
    with pytest.raises(InputError, match="RBFKernel has no option lengthscale"):
        build_part("kernel", "rbf(lengthscale=2)")


def test_a_file_imports_its_neighbours_and_its_error_has_a_line(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("lab").mkdir()
    Path("lab/lab_constants.py").write_text("SHARE = 0.2")
    Path("lab/broken.py").write_text("from lab_constants import SHARE\n\nSHARE.shape")
    with pytest.raises(InputError, match="at line 3: AttributeError"):
        build_part("prior", "lab/broken.py:Mine")
