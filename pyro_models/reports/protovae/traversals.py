"""Originals, reconstructions and traversals (the paper's figure 2), as a still and as an animation."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from torch import Tensor

from pyro_models.data.images import ImageSet
from pyro_models.data.images.image_set import conform, shrunk
from pyro_models.protovae import ProtoVAE
from pyro_models.protovae.autoencoder import Autoencoder
from pyro_models.protovae.factors.dials import Dials
from pyro_models.protovae.objectives.divergence import ACTIVE_KL
from pyro_models.protovae.training.minibatches import read_resized, some_indices

Pictures = NDArray[np.uint8]
"""(..., H, W, 3)"""

REACH, COLUMNS, FRAMES, ANIMATED = 2.0, 11, 21, 4
MAX_ROWS, MAX_SIDE = 32, 128


@dataclass(frozen=True)
class Moves:
    """The first originals, with each latent or each factor moved over `span`."""

    of: str
    span: tuple[float, float]
    labels: list[str]
    frames: Pictures
    """(example, latent or factor, position, H, W, 3)"""
    in_use: int
    rings: int = 0
    """Those in use come first, and the rings first of all."""


@dataclass(frozen=True)
class Traversals:
    originals: Pictures
    reconstructions: Pictures
    moves: Moves
    unseen: tuple[Pictures, ...] = ()
    """Held-out images and their reconstructions, if there are any."""


@torch.no_grad()
def traverse(model: ProtoVAE, images: ImageSet, held_out: ImageSet | None = None) -> Traversals:
    vae = model.networks_
    candidates = read_resized(images, some_indices(images, 64), vae.sizes.image, vae.device)
    z = vae.latents(candidates)
    # Start from the most central example: from one at an edge, a traversal soon leaves the data.
    offsets = z if vae.dials is None else vae.dials(z)[:, model.n_rings_ :] - 0.5
    central = int(offsets.norm(dim=1).argmin())
    order = [central, *(i for i in range(len(z)) if i != central)][:COLUMNS]
    originals, z = candidates[order], z[order]
    moves = (
        _move_latents(model, z[:ANIMATED]) if vae.dials is None else _turn_dials(vae, vae.dials, z[:ANIMATED])
    )
    unseen: tuple[Pictures, ...] = ()
    if held_out:
        new = read_resized(held_out, some_indices(held_out, COLUMNS), vae.sizes.image, vae.device)
        unseen = _pictures(new), _pictures(vae.decode(vae.latents(new)))
    return Traversals(_pictures(originals), _pictures(vae.decode(z)), moves, unseen)


def _move_latents(model: ProtoVAE, starts: Tensor) -> Moves:
    """Highest KL first. After DisCo the moves follow its directions, each with the KL of its latents."""
    vae = model.networks_
    axes = torch.eye(starts.shape[1], device=vae.device) if vae.disco is None else vae.disco.directions
    kl = axes.square().cpu().numpy() @ model.latent_kl_
    ranking = np.argsort(-kl, kind="stable")[:MAX_ROWS].tolist()
    positions = torch.linspace(-REACH, REACH, FRAMES, device=vae.device)[:, None]
    frames = [
        [_pictures(vae.decode(start + (positions - start @ axes[k]) * axes[k])) for k in ranking]
        for start in starts
    ]
    name = "z" if vae.disco is None else "dir "
    labels = [f"{name}{k}\nKL {kl[k]:.2f}" for k in ranking]
    return Moves("latent", (-REACH, REACH), labels, np.array(frames), int((kl[ranking] > ACTIVE_KL).sum()))


def _turn_dials(vae: Autoencoder, dials: Dials, starts: Tensor) -> Moves:
    """A ring goes once round. Any other dial stops short of its ends, which are single outlying images."""
    rings, axes = len(dials.planes), torch.eye(dials.count, device=vae.device).bool()[:MAX_ROWS]
    positions = torch.linspace(0, 1, FRAMES, device=vae.device)[:, None].repeat(1, dials.count)
    positions[:, rings:].clamp_(0.025, 0.975)
    frames = [
        [_pictures(vae.decode(dials.latents(torch.where(axis, positions, start)))) for axis in axes]
        for start in dials(starts)
    ]
    labels = [f"f{k}\n{'ring' if k < rings else 'line'}" for k in range(len(axes))]
    return Moves("factor", (0, 1), labels, np.array(frames), len(axes), rings)


def traversal_figure(traversals: Traversals, title: str) -> Figure:
    moves = traversals.moves
    rows = [
        traversals.originals,
        traversals.reconstructions,
        *traversals.unseen,
        *moves.frames[0, :, :: FRAMES // (COLUMNS - 1)],
    ]
    above = 2 + len(traversals.unseen)
    labels = [*["original", "reconstruction", "held out", "reconstruction"][:above], *moves.labels]
    height, width = traversals.originals.shape[1:3]
    aspect = max(0.45, (height + 1) / (width + 1))  # a flatter row has no room for its label
    figure = Figure(figsize=(10.2, 1.1 + 0.8 * min(aspect, 2) * len(rows)), layout="constrained")
    top, bottom = figure.subplots(2, height_ratios=[above, len(rows) - above])
    for ax, part in ((top, slice(above)), (bottom, slice(above, None))):
        shown = rows[part]
        ax.imshow(_mosaic(shown, COLUMNS), extent=(0, COLUMNS, len(shown), 0), interpolation="nearest")
        ax.set_aspect(aspect)
        ax.set_yticks(np.arange(len(shown)) + 0.5, labels[part])
        ax.tick_params(length=0)
        ax.set_frame_on(False)
    top.set_xticks([])
    bottom.set_xticks(np.arange(COLUMNS) + 0.5, [f"{x:.1f}" for x in np.linspace(*moves.span, COLUMNS)])
    bottom.set_xlabel(f"value of the {moves.of}, starting from the first image")
    figure.suptitle(title, parse_math=False)
    return figure


def save_animation(traversals: Traversals, path: Path) -> None:
    """A column for each latent and a row for each example, swinging to and fro or going round."""
    moves = traversals.moves
    height, width = traversals.originals.shape[1:3]
    zoom, count = max(1, -(-64 // width)) if height <= 4 * width else 1, len(moves.labels)
    stills = []
    for tick, swing in enumerate([*range(FRAMES), *range(FRAMES - 2, 0, -1)]):
        positions = np.where(np.arange(count) < moves.rings, tick % (FRAMES - 1), swing)
        tiles = moves.frames[:, np.arange(count), positions]
        mosaic = _mosaic(list(tiles), count).repeat(zoom, 0).repeat(zoom, 1)
        still = Image.fromarray(np.pad(mosaic, ((30, 0), (0, 0), (0, 0)), constant_values=255))
        for k, label in enumerate(moves.labels):
            ImageDraw.Draw(still).text((k * (width + 1) * zoom + 2, 0), label, fill="black")
        stills.append(still)
    stills[0].save(path, save_all=True, append_images=stills[1:], duration=80, loop=0)


def _pictures(images: Tensor) -> Pictures:
    _, channels, height, width = images.shape
    images = conform(images, shrunk((channels, height, width), MAX_SIDE))
    return (255 * images).round().byte().expand(-1, 3, -1, -1).movedim(1, -1).cpu().numpy()


def _mosaic(rows: list[Pictures], columns: int) -> Pictures:
    """Tiles with a white line below and to the right of each; a short row is filled with white."""
    padded = [
        np.pad(row, ((0, columns - len(row)), (0, 1), (0, 1), (0, 0)), constant_values=255) for row in rows
    ]
    return np.vstack([np.hstack(list(row)) for row in padded])
