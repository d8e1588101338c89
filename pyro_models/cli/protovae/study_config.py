"""A study's TOML file: data sets x settings x methods x seeds, each run as options of `protovae fit`."""

import argparse
import re
import shlex
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NoReturn

from pyro_models.cli.command import Parser
from pyro_models.cli.protovae import fit_parser
from pyro_models.data.readers.decoding import TextFile
from pyro_models.errors import InputError

_KEYS: dict[str, tuple[type, type, str]] = {
    "datasets": (list, str, "a list of names"),
    "seeds": (list, int, "a list of whole numbers"),
    "methods": (dict, str, 'a table of lines like "FactorVAE" = "--method factor-vae"'),
    "settings": (dict, str, 'a table of lines like "longer" = "--steps 9000"'),
    "options": (str, str, "options of `protovae fit`, in quotation marks"),
}
_NOT_IN_A_STUDY = ("out", "base", "resume", "score_every")


@dataclass(frozen=True)
class StudyRun:
    dataset: str
    setting: str
    method: str
    seed: int
    command: str
    """The `protovae fit` that trains the same model."""
    args: argparse.Namespace

    @property
    def folder(self) -> Path:
        return Path(self.dataset, _slug(self.setting), _slug(self.method), f"seed{self.seed}")


class _RunParser(Parser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def read_study(path: Path, seeds: Sequence[int] | None = None, options: str = "") -> list[StudyRun]:
    """The runs, seed by seed, so that a study cut short has every row. Later options override earlier."""
    config, parser, runs = _read(path), fit_parser(_RunParser), []
    axes = (seeds or config["seeds"], config["datasets"], config["settings"], config["methods"])
    for seed, dataset, setting, method in product(*axes):
        texts = (config["options"], config["methods"][method], config["settings"][setting], options)
        try:
            words = ["--dataset", dataset, *shlex.split(" ".join(texts)), "--seed", str(seed)]
            args = parser.parse_args(words)
            if given := [name for name in _NOT_IN_A_STUDY if getattr(args, name)]:
                raise InputError(f"a study takes no --{given[0].replace('_', '-')}")
            if args.dataset != dataset:
                raise InputError("name data sets under `datasets`, not with --dataset")
        except ValueError as error:
            raise InputError(f"{path}, method {method!r}, setting {setting!r}: {error}") from None
        runs.append(StudyRun(dataset, setting, method, seed, f"protovae fit {shlex.join(words)}", args))
    if len({run.folder for run in runs}) < len(runs):
        raise InputError(f"{path}: a seed or a name is repeated; names must differ in a letter or digit")
    return runs


def _read(path: Path) -> dict[str, Any]:
    try:
        config = tomllib.loads("".join(TextFile.read(path).lines()))
    except (tomllib.TOMLDecodeError, InputError) as error:
        raise InputError(f"{path} is not TOML: {error}") from None
    config = {"options": "", "settings": {"default": ""}} | config
    if unknown := config.keys() - _KEYS.keys():
        raise InputError(f"{path}: unknown key {min(unknown)!r}; the keys are {', '.join(_KEYS)}")
    for key, (outer, inner, wanted) in _KEYS.items():
        value: Any = config.get(key)
        items = value.values() if isinstance(value, dict) else value
        if type(value) is not outer or any(type(item) is not inner for item in items):
            raise InputError(f"{path}: `{key}` must be {wanted}")
        if not value and key != "options":
            raise InputError(f"{path}: `{key}` is empty")
    return config


def _slug(name: str) -> str:
    return re.sub(r"[^\w.]+", "-", name.lower()).strip("-.") or "unnamed"
