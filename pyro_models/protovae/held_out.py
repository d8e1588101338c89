"""Images kept from training, which show whether a fit has learnt anything beyond its own images."""

from typing import Any

import numpy as np
import torch
from sklearn.decomposition import PCA
from torch import Tensor

from pyro_models.data.images import ImageSet
from pyro_models.protovae.estimator import ProtoVAE
from pyro_models.protovae.evaluation import reconstruction_errors
from pyro_models.protovae.training.minibatches import read_resized, some_indices

FEWEST, MOST = 4, 512
PCA_PIXELS = 2**24


class Subset(ImageSet):
    def __init__(self, images: ImageSet, indices: Tensor) -> None:
        self.images, self.indices = images, indices
        self.shape, self.description, self.generated = images.shape, images.description, images.generated

    def __len__(self) -> int:
        return len(self.indices)

    def batch(self, indices: Tensor, device: torch.device) -> Tensor:
        return self.images.batch(self.indices[indices], device)


def split(images: ImageSet, share: float) -> tuple[ImageSet, Subset | None]:
    """The images to train on, and the others unless those would be too few. The choice has no seed."""
    count = min(MOST, int(share * len(images)))
    if count < FEWEST:
        return images, None
    order = torch.from_numpy(np.random.default_rng(0).permutation(len(images)))
    return Subset(images, order[count:].sort().values), Subset(images, order[:count].sort().values)


def held_out_scores(model: ProtoVAE, trained_on: ImageSet, held_out: Subset) -> dict[str, Any]:
    """The squared error on unseen images of the model, and of a principal component for each latent."""
    shape, cpu = model.networks_.sizes.image, torch.device("cpu")
    sample = some_indices(trained_on, min(2048, max(64, PCA_PIXELS // int(np.prod(shape)))))
    seen = read_resized(trained_on, sample, shape, cpu).flatten(1).numpy()
    unseen = read_resized(held_out, some_indices(held_out, MOST), shape, cpu).flatten(1).numpy()
    with np.errstate(invalid="ignore"):  # Identical images have no variance to share out.
        linear = PCA(min(model.latent_dim_, *seen.shape), random_state=0).fit(seen)
    copies = linear.inverse_transform(linear.transform(unseen)).clip(0, 1)
    return {
        "held_out": held_out.indices.tolist(),
        "held_out_mse": float(reconstruction_errors(model.networks_, held_out)[:, 1].mean()),
        "held_out_pca_mse": float(np.square(copies - unseen).mean()),
    }


def fit_problems(results: dict[str, Any]) -> list[str]:
    """What to warn of, from the contents of metrics.json."""
    problems = []
    if results.get("active_latents") == 0:
        problems.append(
            "No latent is in use, so the codes say nothing. Train for longer, or lower the KL's weight."
        )
    if results.get("held_out_mse", 0) >= results.get("held_out_pca_mse", np.inf):
        unseen, seen = results["held_out_mse"], results["reconstruction_mse"]
        cause = (
            "It has memorised: give it more images, or fewer --steps"
            if unseen > 2 * seen
            else "Try more --steps"
        )
        problems.append(
            f"On unseen images the fit is no better than PCA: its squared error is {unseen:.2g}, against "
            f"{results['held_out_pca_mse']:.2g}, and {seen:.2g} on its own images. {cause}."
        )
    return problems
