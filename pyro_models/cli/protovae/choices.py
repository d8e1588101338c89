"""The data sets, presets and methods that the options of `protovae` name."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from pyro_models import protovae
from pyro_models.data import images
from pyro_models.errors import InputError
from pyro_models.protovae import Aids, DisCo, Objective, ProtoVAE, presets
from pyro_models.protovae.evaluation import supervising_pairs
from pyro_models.protovae.presets import Preset


class Dataset(NamedTuple):
    load: Callable[[], images.ImageSet]
    paper: Preset


DATASETS = {
    "dsprites": Dataset(images.load_dsprites, presets.DSPRITES),
    "3dshapes": Dataset(images.load_3dshapes, presets.SHAPES3D),
    "mpi3d": Dataset(images.load_mpi3d, presets.MPI3D),
    "mpi3d-realistic": Dataset(partial(images.load_mpi3d, variant="realistic"), presets.MPI3D),
    "mpi3d-toy": Dataset(partial(images.load_mpi3d, variant="toy"), presets.MPI3D),
    "celeba": Dataset(images.load_celeba, presets.CELEBA),
    "sprites": Dataset(images.Sprites, presets.DSPRITES),
    "sprites-xy": Dataset(images.sprites_xy, presets.TWO_FACTORS),
    "sprites-orientation-y": Dataset(images.sprites_orientation_y, presets.TWO_FACTORS),
    "rooms": Dataset(images.Rooms, presets.SHAPES3D),
}

OBJECTIVES: dict[str, Objective] = {
    "local-protovae": protovae.LocalPrototypical(),
    "vae": protovae.PlainVAE(),
    "beta-vae": protovae.BetaVAE(),
    "annealed-vae": protovae.AnnealedVAE(),
    "beta-tcvae": protovae.BetaTCVAE(),
    "factor-vae": protovae.FactorVAE(),
    "groupified-factor-vae": protovae.GroupifiedFactorVAE(),
}

PRIORS = {"circles": protovae.CircularLatents, "mixtures": protovae.LatentMixtures}

Settings = TypeVar("Settings", Objective, DisCo, Aids)


def choose_images(args: argparse.Namespace, side: int) -> images.ImageSet:
    return DATASETS[args.dataset].load() if args.dataset else images.read_images(args.input, side)


def choose_pairs(args: argparse.Namespace, data: images.ImageSet) -> NDArray[np.int64] | None:
    if not args.pairs:
        return None
    if data.grid is None:
        raise InputError(f"--pairs draws on known factors, and there are none for {data.description}")
    return supervising_pairs(data.grid, args.pairs)


def choose_stages(args: argparse.Namespace) -> tuple[ProtoVAE, DisCo | None]:
    """The unfitted estimator, and the second stage if the method has one."""
    preset, disco = _choose_preset(args), None
    if args.method == "disco":
        if args.factors:
            raise InputError("--factors reads the VAE's latents, which DisCo's codes replace")
        disco = _assigned(replace(preset.disco, steps=args.steps or preset.disco.steps), args.set)
        objective = OBJECTIVES["vae"]
    else:
        objective = OBJECTIVES.get(args.method, preset.objective)
        if isinstance(objective, protovae.FactorVAE):
            # A baseline's discriminator has to keep pace with the same networks as ProtoVAE's.
            rate = min(preset.learning_rate, presets.CPU.objective.discriminator_learning_rate)
            objective = replace(objective, discriminator_learning_rate=rate)
        objective = _assigned(objective, args.set)
    changes = {
        name: getattr(args, name) for name in ("latent_dim", "batch_size", "learning_rate", "image_size")
    }
    changes = {name: value for name, value in changes.items() if value is not None}
    if args.prior in PRIORS:
        changes["prior"] = PRIORS[args.prior]()
    if args.base and (disco is None or changes or args.score_every or args.aid or args.pairs):
        raise InputError("--base goes with --method disco, and with no option that sets up a first stage")
    changes["aids"] = _assigned(preset.aids, args.aid, "--aid", "the aids are")
    if args.steps:
        changes["max_steps"] = args.steps
    options = {field.name: getattr(args, field.name) for field in fields(protovae.Acceleration)}
    changes["acceleration"] = protovae.Acceleration(**options)
    return preset.estimator(
        objective, **changes, device=args.device, random_state=args.seed, verbose=True
    ), disco


def _choose_preset(args: argparse.Namespace) -> Preset:
    # Of the paper's data, photographs of faces are the nearest to a user's own pictures.
    dataset = DATASETS[args.dataset or "celeba"]
    relative = {"paper": dataset.paper, "literal": dataset.paper, "cpu": presets.CPU, "conv": presets.CONV}
    return relative.get(args.preset) or DATASETS[args.preset].paper


def _assigned(
    settings: Settings,
    assignments: Sequence[tuple[str, str]],
    flag: str = "--set",
    known_are: str = "this method has",
) -> Settings:
    known = {field.name.rstrip("_"): field for field in fields(settings)}
    for name, text in assignments:
        if (field := known.get(name.rstrip("_"))) is None:
            raise InputError(f"{flag} {name}: {known_are} {', '.join(known) or 'no hyperparameters'}")
        kind: type[Any] = type(field.default)
        try:
            value = {"true": True, "false": False}[text.lower()] if kind is bool else kind(text)
        except (KeyError, ValueError):
            wanted = {"bool": "true or false", "int": "a whole number"}.get(kind.__name__, "a number")
            raise InputError(f"{flag} {name}: expected {wanted}, not {text!r}") from None
        settings = replace(settings, **{field.name: value})
    return settings
