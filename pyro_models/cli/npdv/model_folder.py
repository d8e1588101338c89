"""A fit's model/ folder: the model, and the featurizer that turns new files into its features."""

import argparse
from pathlib import Path

import torch

from pyro_models.cli.npdv.parts import NAMES, build_part, build_priors, find_part
from pyro_models.cli.output_folder import model_folder
from pyro_models.data.features.featurizers import Featurizer, restore_featurizer
from pyro_models.errors import InputError
from pyro_models.npdv import NPDV
from pyro_models.runtime.storage import load_folder, save_folder

_KIND = "featurizer"
_MARK = "featurizer.txt"
"""Marks a model that has a featurizer, so that a copy without that subfolder is refused."""


def save_model(folder: Path, model: NPDV, featurizer: Featurizer | None) -> None:
    model.save(folder)
    (folder / _MARK).write_text(f"This model reads its input through {_KIND}/. Keep the two together.\n")
    # Written even when there is none, so that an earlier run's is never taken for this model's.
    config, arrays = featurizer.state() if featurizer else ({}, {})
    save_folder(folder / _KIND, _KIND, config, {name: torch.tensor(array) for name, array in arrays.items()})


def load_model(path: Path, args: argparse.Namespace) -> NPDV:
    own = {}
    for role in (role for role in (*NAMES, "components") if getattr(args, role)):
        kind, _ = find_part(role, getattr(args, role))
        called = getattr(args, role).strip().endswith(")")
        own[role] = build_part(role, getattr(args, role)) if called or role == "kernel" else kind
    if args.components and not isinstance(own.get("prior", type), type):
        own["prior"] = build_priors([args.prior], args.components)[args.prior]
    return NPDV.load(model_folder(path), getattr(args, "device", "cpu"), **own)


def load_featurizer(path: Path) -> Featurizer | None:
    if not (folder := model_folder(path) / _KIND).exists():
        if (folder.parent / _MARK).exists():
            raise InputError(f"{folder.parent} is incomplete: its folder {_KIND}/ is missing")
        return None
    config, tensors = load_folder(folder, _KIND)
    return restore_featurizer(config, {name: t.numpy() for name, t in tensors.items()}) if config else None
