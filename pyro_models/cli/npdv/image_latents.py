"""`--protovae`: images as the rows of a map, through the latents of a ProtoVAE run."""

import argparse
import warnings

import numpy as np
import torch

from pyro_models.cli.npdv.options import table_options
from pyro_models.cli.output_folder import model_folder
from pyro_models.cli.protovae.choices import DATASETS, choose_images
from pyro_models.data.dataset import PicturedDataset
from pyro_models.data.images.collection import folder_labels
from pyro_models.data.images.image_set import conform, shrunk
from pyro_models.errors import InputError
from pyro_models.protovae import ProtoVAE
from pyro_models.protovae.objectives.divergence import ACTIVE_KL

DEFAULT_ROWS, THUMBNAIL = 10_000, 32


@torch.no_grad()
def read_latents(args: argparse.Namespace) -> PicturedDataset:
    if args.corpus or (args.dataset and args.dataset not in DATASETS):
        raise InputError(f"--protovae needs images: --input, or a --dataset of {', '.join(DATASETS)}")
    if args.embedder or args.unit or table_options(args):
        raise InputError("--protovae reads images, so it goes with no option for texts or columns")
    if args.pictures and not args.input:
        raise InputError("--pictures applies only to a folder given with --input")
    model = ProtoVAE.load(model_folder(args.protovae), args.device)
    vae, images = model.networks_, choose_images(args, model.image_size)

    count = min(args.limit or DEFAULT_ROWS, len(images))
    rows = np.sort(np.random.default_rng(args.seed).choice(len(images), count, replace=False))
    codes, pictures = [], []
    for piece in images.batches(vae.device, torch.from_numpy(rows)):
        codes.append(vae.codes(piece).cpu())
        small = conform(piece, (3, *shrunk(images.shape, THUMBNAIL)[1:]))
        pictures.append((255 * small).round().byte().movedim(1, -1).cpu())

    # Inactive latents (low KL) are noise. DisCo's codes have no KL, so all are kept.
    active = int((model.latent_kl_ > ACTIVE_KL).sum()) if vae.disco is None else model.latent_dim_
    if active < 2:
        warnings.warn(f"ProtoVAE uses only {active} of its latents, so the map is partly noise", stacklevel=2)
    used = np.sort(np.argsort(-model.latent_kl_)[: max(2, active)])
    names = images.names
    return PicturedDataset(
        args.dataset or args.input.absolute().stem,
        torch.cat(codes).numpy()[:, used],
        ids=[names[row] if names else str(row) for row in rows],
        labels=folder_labels([names[row] for row in rows]) if names else None,
        feature_names=[f"z{k}" for k in used],
        notes=[
            f"Encoded {count:,} of {len(images):,} images ({images.description}), "
            f"keeping {len(used)} of ProtoVAE's {len(model.latent_kl_)} latents."
        ],
        pictures=torch.cat(pictures).numpy(),
    )
