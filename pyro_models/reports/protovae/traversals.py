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
from pyro_models.protovae.training.minibatches import some_indices

Pictures = NDArray[np.uint8]
"""(..., H, W, 3)"""

REACH, COLUMNS, FRAMES, ANIMATED = 2.0, 11, 21, 4
MAX_ROWS, MAX_SIDE = 32, 128


@dataclass(frozen=True)
class Traversals:
    originals: Pictures
    reconstructions: Pictures
    labels: list[str]
    """One for each latent, highest KL first."""
    frames: Pictures
    """(example, latent, position, H, W, 3): the first originals, each latent moved from -2 to 2."""
    kl: NDArray[np.float64]


@torch.no_grad()
def traverse(model: ProtoVAE, images: ImageSet) -> Traversals:
    """After DisCo the moves follow its directions, each with the KL of the latents it is made of."""
    vae = model.networks_
    candidates = torch.cat(
        [conform(x, vae.sizes.image) for x in images.batches(vae.device, some_indices(images, 64))]
    )
    z = vae.latents(candidates)
    # Start from the most central example: from one at an edge, a traversal soon leaves the data.
    central = int(z.norm(dim=1).argmin())
    order = [central, *(i for i in range(len(z)) if i != central)][:COLUMNS]
    originals, z = candidates[order], z[order]

    axes = torch.eye(z.shape[1], device=vae.device) if vae.disco is None else vae.disco.directions
    kl = axes.square().cpu().numpy() @ model.latent_kl_
    ranking = np.argsort(-kl, kind="stable")[:MAX_ROWS].tolist()
    positions = torch.linspace(-REACH, REACH, FRAMES, device=vae.device)[:, None]
    frames = [
        [_pictures(vae.decode(start + (positions - start @ axes[k]) * axes[k])) for k in ranking]
        for start in z[:ANIMATED]
    ]
    name = "z" if vae.disco is None else "dir "
    labels = [f"{name}{k}\nKL {kl[k]:.2f}" for k in ranking]
    return Traversals(_pictures(originals), _pictures(vae.decode(z)), labels, np.array(frames), kl[ranking])


def traversal_figure(traversals: Traversals, title: str) -> Figure:
    rows = [
        traversals.originals,
        traversals.reconstructions,
        *traversals.frames[0, :, :: FRAMES // (COLUMNS - 1)],
    ]
    labels = ["original", "reconstruction", *traversals.labels]
    height, width = traversals.originals.shape[1:3]
    aspect = max(0.45, (height + 1) / (width + 1))  # a flatter row has no room for its label
    figure = Figure(figsize=(10.2, 1.1 + 0.8 * min(aspect, 2) * len(rows)), layout="constrained")
    top, bottom = figure.subplots(2, height_ratios=[2, len(rows) - 2])
    for ax, part in ((top, slice(2)), (bottom, slice(2, None))):
        shown = rows[part]
        ax.imshow(_mosaic(shown, COLUMNS), extent=(0, COLUMNS, len(shown), 0), interpolation="nearest")
        ax.set_aspect(aspect)
        ax.set_yticks(np.arange(len(shown)) + 0.5, labels[part])
        ax.tick_params(length=0)
        ax.set_frame_on(False)
    top.set_xticks([])
    bottom.set_xticks(np.arange(COLUMNS) + 0.5, [f"{x:.1f}" for x in np.linspace(-REACH, REACH, COLUMNS)])
    bottom.set_xlabel("value of the latent, starting from the first image")
    figure.suptitle(title, parse_math=False)
    return figure


def save_animation(traversals: Traversals, path: Path) -> None:
    """A column for each latent and a row for each example, swinging from -2 to 2 and back."""
    height, width = traversals.originals.shape[1:3]
    zoom, count = max(1, -(-64 // width)) if height <= 4 * width else 1, len(traversals.labels)
    stills = []
    for position in [*range(FRAMES), *range(FRAMES - 2, 0, -1)]:
        mosaic = _mosaic(list(traversals.frames[:, :, position]), count).repeat(zoom, 0).repeat(zoom, 1)
        still = Image.fromarray(np.pad(mosaic, ((30, 0), (0, 0), (0, 0)), constant_values=255))
        for k, label in enumerate(traversals.labels):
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
