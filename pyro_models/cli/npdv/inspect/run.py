"""`npdv inspect`. It reads the findings file that the fit wrote, which needs no torch."""

import argparse
import json
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from pyro_models.cli.npdv.inspect import terminal
from pyro_models.errors import InputError
from pyro_models.reports.npdv.answers import Answer, Answers
from pyro_models.reports.packing import FINDINGS_FILE, unpack


def inspect(args: argparse.Namespace) -> None:
    answers = Answers(_findings(args.folder, args))
    show: Callable[[Answer], None]
    if args.cluster is not None:
        answer, show = answers.cluster(args.cluster), terminal.show_cluster
    elif args.point is not None:
        answer, show = answers.point(args.point), terminal.show_point
    elif args.uncertain:
        answer, show = answers.uncertain(args.uncertain), terminal.show_uncertain
    else:
        answer, show = answers.overview(), terminal.show_overview
    if args.json:
        print(json.dumps(answer, indent=1, allow_nan=False))
    else:
        show(answer)


def _findings(folder: Path, args: argparse.Namespace) -> dict[str, Any]:
    # The first release wrote no findings file, and kept the same data inside its page.
    for path in (folder, folder / FINDINGS_FILE, folder / "report.html"):
        if path.is_file():
            return unpack("NPDV", path)
    if not any((folder / name).is_file() for name in ("model.json", "model/model.json")):
        cause = f"holds neither {FINDINGS_FILE} nor a saved model" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {cause}; name the --out of `npdv fit`")
    return _from_model(folder, args)


def _from_model(folder: Path, args: argparse.Namespace) -> dict[str, Any]:
    from pyro_models.cli.npdv.model_folder import load_model
    from pyro_models.data.dataset import Dataset
    from pyro_models.reports.npdv.findings import findings

    model = load_model(folder, args)
    warnings.warn(
        f"{folder} has no {FINDINGS_FILE}, so ids are row numbers and there are no texts", stacklevel=2
    )
    rows = Dataset(folder.absolute().name, np.zeros((len(model.labels_), 1)), empty=model.empty_)
    return findings(rows, model)
