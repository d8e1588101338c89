"""The prototype space, the latent-by-factor matrix and the loss terms; and writing every figure of a fit."""

import math
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.decomposition import PCA

from pyro_models.data.images import ImageSet
from pyro_models.data.images.image_set import conform
from pyro_models.errors import InputError
from pyro_models.metrics import knn_accuracy
from pyro_models.metrics.disentanglement import sample_codes
from pyro_models.metrics.information import information_matrix
from pyro_models.protovae import ProtoVAE
from pyro_models.protovae.evaluation import encoder_of, grid_of, one_factor_pairs
from pyro_models.protovae.objectives.prototypical import PrototypicalPenalty
from pyro_models.reports.protovae.traversals import save_animation, traversal_figure, traverse

FIGURES = ("traversals.png", "traversals.gif", "losses.png", "latent_factors.png", "prototypes.png")


def save_figures(
    model: ProtoVAE, images: ImageSet, folder: Path, title: str, held_out: ImageSet | None = None
) -> list[str]:
    """Write those of `FIGURES` that the model and the data allow, and return their names."""
    traversals = traverse(model, images, held_out)
    figures = {"traversals.png": traversal_figure(traversals, title), "losses.png": loss_figure(model)}
    if images.grid is not None:
        figures["latent_factors.png"] = latent_factor_figure(model, images)
        if isinstance(model.model_.penalty, PrototypicalPenalty):
            figures["prototypes.png"] = prototype_figure(model, images)
    for name, figure in figures.items():
        figure.savefig(folder / name, dpi=100, bbox_inches="tight")
    save_animation(traversals, folder / "traversals.gif")
    return [*figures, "traversals.gif"]


@torch.no_grad()
def embed_pairs(model: ProtoVAE, images: ImageSet, count: int = 200) -> NDArray[np.float32]:
    """(k, count, m): where the pair network puts pairs of the set's images that differ in one factor."""
    vae, grid, penalty = model.networks_, grid_of(images), model.model_.penalty
    if not isinstance(penalty, PrototypicalPenalty):
        raise InputError("only the Prototypical objective has a prototype space")
    embedded = []
    for sides in zip(*one_factor_pairs(grid, count), strict=True):
        pair = (conform(images.batch(grid.index(side), vae.device), vae.sizes.image) for side in sides)
        embedded.append(penalty.pairs(*pair)[0])
    return torch.stack(embedded).cpu().numpy()


def prototype_plane(model: ProtoVAE, images: ImageSet) -> tuple[NDArray[np.float32], str]:
    """`embed_pairs` in at most two dimensions, through PCA if need be; and what an axis is called."""
    embedded = embed_pairs(model, images)
    factors, count, dim = embedded.shape
    if dim <= 2:
        return embedded, "embedding"
    plane = PCA(2).fit_transform(embedded.reshape(-1, dim))
    return plane.reshape(factors, count, 2), f"principal component (of {dim})"


def prototype_figure(model: ProtoVAE, images: ImageSet) -> Figure:
    """The paper's figure 3. One dimension is drawn as histograms."""
    embedded, axis = prototype_plane(model, images)
    figure = Figure(figsize=(7, 5), layout="constrained")
    ax, names = figure.subplots(), grid_of(images).names
    if embedded.shape[2] == 1:
        for points, name in zip(embedded, names, strict=True):
            ax.hist(points[:, 0], np.histogram_bin_edges(embedded, 50).tolist(), alpha=0.6, label=name)
        ax.set(xlabel="embedding", ylabel="pairs")
    else:
        for points, name in zip(embedded, names, strict=True):
            ax.scatter(points[:, 0], points[:, 1], s=10, alpha=0.6, linewidths=0, label=name)
        ax.set(xlabel=f"first {axis}", ylabel=f"second {axis}")
    changed = np.repeat(np.arange(len(names)), embedded.shape[1])
    accuracy = knn_accuracy(np.concatenate(list(embedded)), changed)
    ax.set_title(
        "Prototype space: pairs of images that differ in one factor\n"
        f"10-NN accuracy of the changed factor: {accuracy:.2f} (chance: {1 / len(names):.2f})"
    )
    figure.legend(title="changed factor", loc="outside right center", markerscale=2, frameon=False)
    return figure


def latent_factors(model: ProtoVAE, images: ImageSet) -> tuple[list[str], NDArray[np.float64]]:
    """The mutual information behind MIG, with a named row for each latent, highest KL first."""
    vae, grid = model.networks_, grid_of(images)
    matrix = information_matrix(*sample_codes(encoder_of(vae, images), grid.sizes, 10_000))
    if vae.dials is not None:
        return [f"f{j}" for j in range(vae.dials.count)], matrix[: vae.dials.count]
    if vae.disco is not None:
        return [f"code {j}" for j in range(len(matrix))], matrix
    order = np.argsort(-model.latent_kl_, kind="stable")
    return [f"z{j}  (KL {model.latent_kl_[j]:.2f})" for j in order], matrix[order]


def latent_factor_figure(model: ProtoVAE, images: ImageSet) -> Figure:
    """A disentangled code has one dark cell in each row and column."""
    (labels, matrix), grid = latent_factors(model, images), grid_of(images)
    figure = Figure(figsize=(3.6 + 0.7 * len(grid.sizes), 2 + 0.4 * len(matrix)), layout="constrained")
    ax = figure.subplots()
    figure.colorbar(ax.imshow(matrix, cmap="Blues", vmin=0, vmax=1, aspect="auto"))
    for (row, column), share in np.ndenumerate(matrix):
        ax.text(
            column, row, f"{share:.2f}", ha="center", va="center", color="white" if share > 0.6 else "black"
        )
    ax.set_xticks(range(len(grid.names)), grid.names, rotation=30, ha="right")
    ax.set_yticks(range(len(matrix)), labels)
    figure.suptitle("Mutual information / the factor's entropy")
    return figure


def curves(model: ProtoVAE) -> list[tuple[str, list[float], NDArray[np.float64]]]:
    """The name, steps and values of each weighted term per image, and of any scores taken in training."""
    stages = (("", model.history_), ("DisCo ", model.disco_history_), ("", model.monitored_))
    return [
        (prefix + name, history["step"], np.array(values))
        for prefix, history in stages
        for name, values in history.items()
        if name != "step"
    ]


def loss_figure(model: ProtoVAE) -> Figure:
    """Each of `curves`, with a running mean."""
    terms = curves(model)
    rows = math.ceil(len(terms) / 4)
    figure = Figure(figsize=(12, 2.4 * rows), layout="constrained")
    for index, (name, steps, values) in enumerate(terms, start=1):
        ax, window = figure.add_subplot(rows, 4, index), max(1, len(values) // 50)
        ax.plot(steps, values, color="C0", alpha=0.25, linewidth=0.6)
        means = [np.convolve(series, np.full(window, 1 / window), "valid") for series in (steps, values)]
        ax.plot(*means, color="C0", marker="." if len(values) < 30 else "")
        if values.min() > 0 and means[1].max() > 10 * means[1].min():
            ax.set_yscale("log")
        ax.set(title=name.replace("_", " "), xlabel="step")
    return figure
