"""The user's handle on ProtoVAE and its baselines."""

import math
import os
import warnings
from copy import deepcopy
from dataclasses import asdict
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from pyro_models.data.images import ImageSet
from pyro_models.data.images.arrays import ArrayImages, PixelFormat
from pyro_models.data.images.image_set import Shape, conform, shrunk
from pyro_models.errors import InputError
from pyro_models.protovae import settings
from pyro_models.protovae.aids.anchors import Landmarks
from pyro_models.protovae.aids.guidance import guidance_for
from pyro_models.protovae.aids.known_pairs import describe_pairs
from pyro_models.protovae.aids.options import Aids
from pyro_models.protovae.autoencoder import MIXTURE_COMPONENTS, Autoencoder, Parts, to_device
from pyro_models.protovae.factors.dials import Dials, find_dials
from pyro_models.protovae.guide import AmortisedGuide, VAEGuide
from pyro_models.protovae.model import VAEModel
from pyro_models.protovae.networks.architecture import Architecture
from pyro_models.protovae.objectives.base import Objective, Sizes
from pyro_models.protovae.objectives.disco import DisCo, DisCoNetworks
from pyro_models.protovae.objectives.interventions import MIN_BATCH
from pyro_models.protovae.training.acceleration import Acceleration
from pyro_models.protovae.training.checkpoints import Checkpoints
from pyro_models.protovae.training.health import HealthCheck
from pyro_models.protovae.training.minibatches import Minibatches, fingerprint, read_resized, some_indices
from pyro_models.protovae.training.plans import DisCoPlan, VAEPlan
from pyro_models.protovae.training.stages import vae_stage
from pyro_models.protovae.training.trainer import Monitor, Trainer
from pyro_models.runtime.devices import resolve_device, usual_defaults
from pyro_models.runtime.distributed import joined, writes
from pyro_models.runtime.memory import memory_advice
from pyro_models.runtime.options import check_not_negative, check_whole
from pyro_models.runtime.seeding import seeded
from pyro_models.runtime.storage import load_folder, save_folder
from pyro_models.runtime.training.history import History

Images = ImageSet | ArrayLike | Tensor
MAX_LATENTS, MAX_SIDE, MAX_BATCH = 256, 512, 8192
FACTOR_IMAGES = 10_000
SIZES = "batch_size (--batch-size), or else image_size (--image-size) or latent_dim (--latent-dim)"


class ProtoVAE(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Learn a code for images in which each latent follows one factor of variation, without labels.

    The defaults are the paper's for dSprites, and need a GPU; `presets.cpu()` does not. Below, N is the
    number of images, B the batch size and d the number of latents.

    Args:
        latent_dim: d. "auto" takes a latent for each coordinate of the images' spectral embedding, or 12
            if that explains under 90% of the pixels' variance.
        max_steps: The number of gradient steps.
        objective: `Prototypical()` unless a baseline or an `Objective` of your own is given.
        architecture: The widths of the default networks; by default the paper's.
        encoder: A module from images (B, C, H, W) to a mean and a standard deviation, each (B, d).
        decoder: A module from latents (B, d) to Bernoulli logits (B, C, H, W). Groupified FactorVAE passes
            it 2d inputs.
        prior: One of `pyro_models.priors`, or a module whose call returns a distribution with event
            shape (d,). The default is a standard normal.
        guide: An `AmortisedGuide`, in place of the encoder and its diagonal normal.
        batch_size: B, over all processes under torchrun.
        learning_rate: Adam's step size, for all but the discriminator.
        image_size: Images with a longer side than this are shrunk in proportion.
        aids: Aids to optimisation; by default none.
        acceleration: Options for a GPU; by default none. They are not saved with the model.
        device: "auto" (CUDA when present), "cpu", "cuda" or "cuda:N".
        random_state: The seed of the initial weights, the minibatches and every draw.
        verbose: Show a progress bar.

    Attributes:
        latent_kl_: Each latent's mean KL in nats, (d,), over up to 1,024 training images.
        history_: The steps recorded, and each weighted loss term at those steps, by name.
        monitored_: The same for the scores that a `Monitor` returned.
    """

    def __init__(
        self,
        latent_dim: int | Literal["auto"] = 10,
        max_steps: int = 288_000,
        *,
        objective: Objective | None = None,
        architecture: Architecture | None = None,
        encoder: nn.Module | None = None,
        decoder: nn.Module | None = None,
        prior: nn.Module | None = None,
        guide: AmortisedGuide | None = None,
        batch_size: int = 128,
        learning_rate: float = 1e-4,
        image_size: int = 64,
        aids: Aids | None = None,
        acceleration: Acceleration | None = None,
        device: str | torch.device = "auto",
        random_state: int = 0,
        verbose: bool = False,
    ) -> None:
        self.latent_dim, self.max_steps, self.aids = latent_dim, max_steps, aids
        self.objective, self.architecture, self.acceleration = objective, architecture, acceleration
        self.encoder, self.decoder, self.prior, self.guide = encoder, decoder, prior, guide
        self.batch_size, self.learning_rate, self.image_size = batch_size, learning_rate, image_size
        self.device, self.random_state, self.verbose = device, random_state, verbose

    @memory_advice(SIZES)
    @usual_defaults()
    def fit(
        self,
        images: Images,
        y: object = None,
        *,
        pairs: ArrayLike | None = None,
        checkpoints: Checkpoints | None = None,
        monitor: Monitor | None = None,
    ) -> Self:
        """Train on the images, and return the estimator. Under torchrun, every rank calls this.

        Args:
            images: An `ImageSet`, or an array (N, H, W), (N, H, W, C) or (N, C, H, W).
            y: Ignored.
            pairs: Indices (P, 2) of images known to differ in one factor, for weak supervision.
            checkpoints: Where to save the run as it goes, and whether to resume it.
            monitor: Scores to take during training.
        """
        data = images if isinstance(images, ImageSet) else ArrayImages(images)
        if len(data) < MIN_BATCH:
            raise InputError(f"training needs at least {MIN_BATCH} images, and there are {len(data)}")
        self._check()
        earlier = checkpoints.resumed_settings() if checkpoints else None
        settings.warn_of_former_defaults(self, earlier)
        resolved = settings.options_of(self, earlier)
        seed, objective, steps = self.random_state, resolved["objective"], int(resolved["max_steps"])
        aids, device = self.aids or Aids(), resolve_device(self.device)
        shape = shrunk(data.shape, int(self.image_size))
        landmarks: Landmarks | None
        former = settings.has_former_defaults(earlier)
        if self.latent_dim == "auto":
            landmarks = Landmarks(data, shape, MAX_LATENTS, device, former)
            dim = landmarks.latent_dim()
        else:
            dim = int(self.latent_dim)
            landmarks = Landmarks(data, shape, dim, device, former) if aids.anchor else None
        vae = self._build(objective, shape, dim)
        sample = _sample(data, vae)
        if (sample == sample[0]).all():
            message = f"all {len(sample)} images that were checked are identical"
            warnings.warn(f"{message}, so there is no code to learn", stacklevel=2)
        vae.centre_on(sample)
        guidance = guidance_for(data, shape, aids, pairs, landmarks)
        described = settings.describe(self, earlier) | {"pairs": describe_pairs(pairs)}
        decisive = {name: value for name, value in described.items() if name != "max_steps"}
        with vae_stage(self.acceleration, objective, device, bool(guidance)) as runner:
            options = runner.options
            batches = Minibatches(data, shape, self.batch_size, seed, device, options.resident)
            plan = VAEPlan(vae, batches, steps, self.learning_rate, runner, aids, guidance)
            health = HealthCheck(vae, objective, sample)
            trainer = Trainer(
                vae, seed, self.verbose, checkpoints, monitor, runner.ranks, options.read_every, health
            )
            run = trainer.train(plan, "Training", {"data": fingerprint(data), **decisive})

        with torch.no_grad(), seeded(self.random_state, vae.device):
            self.latent_kl_ = vae.latent_kl(sample).cpu().numpy()
        self.networks_, self.settings_, self.input_shape_ = vae, described, data.shape
        self.history_, self.monitored_ = run.history, run.monitored
        self.disco_history_: History = {}
        self.pixel_format_ = data.format if isinstance(data, ArrayImages) else PixelFormat("float32", 1.0, 3)
        return self

    @memory_advice("DisCo's queries (--set queries=N)")
    @usual_defaults()
    def fit_disco(self, images: Images, disco: DisCo, *, checkpoints: Checkpoints | None = None) -> Self:
        """Train DisCo on the fitted, frozen decoder. From then on `transform` gives its encoder's output.

        Args:
            images: As for `fit`. Their posteriors supply the latents from which shifts start.
            disco: The stage's settings.
            checkpoints: As for `fit`, with a folder of its own.
        """
        data, vae = self._as_set(images), deepcopy(self.networks_)
        vae.disco = vae.dials = None
        weights = sum(weight.double().sum().item() for weight in vae.state_dict().values())
        decisive = {"data": fingerprint(data), "decoder": f"{weights:.6g}", "seed": int(self.random_state)}
        networks = self._add_disco(vae, disco)
        batches = Minibatches(data, vae.sizes.image, 4 * disco.queries, self.random_state, vae.device)
        plan = DisCoPlan(vae, networks, batches)
        with joined(vae.device) as ranks:
            trainer = Trainer(vae, self.random_state, self.verbose, checkpoints, ranks=ranks)
            run = trainer.train(plan, "DisCo", decisive | asdict(disco) | {"steps": None})

        with torch.no_grad():
            sample = _sample(data, vae)
            networks.calibrate(vae.codes(sample), vae.latents(sample))
        self.networks_, self.disco_history_ = vae, run.history
        return self

    @usual_defaults()
    def fit_factors(self, images: Images) -> Self:
        """Find one number for each factor in the fitted latents, with no labels and no retraining.

        It needs 50 images, and finds at most 32 factors, of which the last may hold little. A closed curve
        that lies in no plane of the latents is not found.

        Args:
            images: As for `fit`; up to 10,000 of them are used.
        """
        data, vae = self._as_set(images), self.networks_
        if vae.disco is not None:
            raise InputError("factors are read from the VAE's latents, which DisCo's codes have replaced")
        with torch.no_grad():
            pieces = data.batches(vae.device, some_indices(data, FACTOR_IMAGES))
            z = torch.cat([vae.latents(piece).cpu() for piece in pieces])
        with seeded(int(self.random_state), z.device):
            vae.dials = find_dials(z, torch.from_numpy(self.latent_kl_)).to(vae.device)
        return self

    @torch.no_grad()
    @usual_defaults()
    def factors(self, images: Images) -> NDArray[np.float32]:
        """After `fit_factors`, each image's factors (N, k), from 0 to 1. The first `n_rings_` go round.

        Args:
            images: As for `transform`.
        """
        dials = self._dials()
        latents = torch.as_tensor(self.transform(images), device=self.networks_.device)
        return np.asarray(dials(latents).cpu().numpy())

    @torch.no_grad()
    @usual_defaults()
    def from_factors(self, factors: ArrayLike) -> NDArray[np.float32]:
        """Decode factors to images, as `inverse_transform` decodes codes.

        Args:
            factors: (N, k). A ring's value wraps round; any other is clipped to [0, 1], and its outer
                2.5% is blurred.
        """
        dials = self._dials()
        values = _checked_rows(factors, dials.count, "factors").to(self.networks_.device)
        return self.inverse_transform(dials.latents(values).cpu().numpy())

    @property
    def n_rings_(self) -> int:
        """How many of the `factors` are circular."""
        return len(self._dials().planes)

    @torch.no_grad()
    @usual_defaults()
    def transform(self, images: Images) -> NDArray[np.float32]:
        """The codes (N, d): each image's posterior mean.

        Args:
            images: An `ImageSet` or an array, as for `fit`. The images may have any size.
        """
        data, vae = self._as_set(images), self.networks_
        return torch.cat([vae.codes(piece).cpu() for piece in data.batches(vae.device)]).numpy()

    @torch.no_grad()
    @usual_defaults()
    def inverse_transform(self, codes: ArrayLike) -> NDArray[np.float32]:
        """Decode codes to images in [0, 1], with the size and layout of the training images.

        Args:
            codes: (N, d). DisCo's codes are first mapped to the VAE's latents by least squares.
        """
        check_is_fitted(self)
        vae = self.networks_
        z = _checked_rows(codes, vae.sizes.latent_dim, "codes").to(vae.device)
        z = z if vae.disco is None else vae.disco.latents(z)
        images = torch.cat([conform(vae.decode(piece), self.input_shape_).cpu() for piece in z.split(256)])
        return self.pixel_format_.arrange(images).numpy()

    @property
    def latent_dim_(self) -> int:
        """The number of latents."""
        return self.networks_.sizes.latent_dim

    @property
    def model_(self) -> VAEModel:
        """The Pyro model, which takes a `Batch`."""
        return self.networks_.model

    @property
    def guide_(self) -> VAEGuide:
        """The Pyro guide, which takes a `Batch`."""
        return self.networks_.guide

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the weights and every setting to a folder. Under torchrun only rank 0 writes."""
        check_is_fitted(self)
        vae, disco = self.networks_, self.networks_.disco
        config = {
            "settings": self.settings_,
            "networks": {
                "image": vae.sizes.image,
                "latent_dim": self.latent_dim_,
                "components": vae.components,
            },
            "disco": None if disco is None else asdict(disco.settings),
            "dials": None if vae.dials is None else vae.dials.sizes,
            "input_shape": self.input_shape_,
            "pixel_format": asdict(self.pixel_format_),
            "latent_kl": self.latent_kl_.tolist(),
            "history": self.history_,
            "monitored": self.monitored_,
            "disco_history": self.disco_history_,
        }
        if writes():
            save_folder(folder, "ProtoVAE", config, vae.state_dict())

    @classmethod
    @usual_defaults()
    def load(cls, folder: str | os.PathLike[str], device: str | torch.device = "auto", **own: Any) -> Self:
        """Read a saved model.

        Args:
            folder: The folder that `save` wrote.
            device: Where to put the networks.
            **own: Any `objective`, `encoder`, `decoder`, `prior` or `guide` of your own that the model was
                fitted with, untrained: `prior=MyPrior()`.
        """
        config, weights = load_folder(folder, "ProtoVAE")
        try:
            self = cls(**settings.rebuild(config["settings"], own), device=device)
            self.settings_, self.input_shape_ = config["settings"], tuple(config["input_shape"])
            self.pixel_format_ = PixelFormat(**config["pixel_format"])
            self.latent_kl_ = np.array(config["latent_kl"], dtype=np.float32)
            self.history_, self.monitored_ = config["history"], config["monitored"]
            self.disco_history_, sizes = config["disco_history"], config["networks"]
            self._check()
            objective, shape = settings.options_of(self)["objective"], tuple(sizes["image"])
            self.networks_ = self._build(objective, shape, sizes["latent_dim"], sizes["components"])
            if config["disco"]:
                self._add_disco(self.networks_, DisCo(**config["disco"]))
            if config.get("dials"):
                with seeded(0, torch.device("cpu")):
                    self.networks_.dials = Dials(*config["dials"]).to(self.networks_.device)
            self.networks_.load_state_dict(weights)
        except (KeyError, TypeError, RuntimeError) as error:
            raise InputError(f"{folder} does not describe a model that can be built: {error!r}") from None
        return self

    def _check(self) -> None:
        if self.latent_dim != "auto":
            check_whole("latent_dim", self.latent_dim, 1, MAX_LATENTS)
        check_whole("max_steps", self.max_steps, 1)
        check_whole("batch_size", self.batch_size, MIN_BATCH, MAX_BATCH)
        check_whole("image_size", self.image_size, 1, MAX_SIDE)
        check_whole("random_state", self.random_state, 0, 2**32 - 1)
        check_not_negative("learning_rate", self.learning_rate)
        kinds = {"objective": Objective, "architecture": Architecture, "guide": AmortisedGuide, "aids": Aids}
        kinds["acceleration"] = Acceleration
        for name, kind in (dict.fromkeys(Parts._fields, nn.Module) | kinds).items():
            if not isinstance(value := getattr(self, name), kind | None):
                raise InputError(f"{name} must be an instance of {kind.__name__} or None, not {value!r}")

    def _build(
        self, objective: Objective, shape: Shape, dim: int, components: int = MIXTURE_COMPONENTS
    ) -> Autoencoder:
        options, device = settings.options_of(self), resolve_device(self.device)
        sizes = Sizes(shape, dim, options["architecture"])
        parts = Parts(self.encoder, self.decoder, self.prior, self.guide)
        with seeded(int(self.random_state), device):
            return Autoencoder(sizes, objective, parts, device, components)

    def _add_disco(self, vae: Autoencoder, disco: DisCo) -> DisCoNetworks:
        with seeded(int(self.random_state), vae.device):
            vae.disco = DisCoNetworks(disco, vae.sizes)
        to_device(vae.disco, vae.device).eval()
        return vae.disco

    def _dials(self) -> Dials:
        check_is_fitted(self)
        if self.networks_.dials is None:
            raise InputError("this model has no factors yet; call fit_factors(images) first")
        return self.networks_.dials

    def _as_set(self, images: Images) -> ImageSet:
        check_is_fitted(self)
        return images if isinstance(images, ImageSet) else ArrayImages(images, like=self.pixel_format_)


def _checked_rows(values: ArrayLike, width: int, name: str) -> Tensor:
    array = np.array(values, dtype=np.float32)
    if array.ndim != 2 or array.shape[1] != width or not len(array):
        raise InputError(f"{name} must have shape (N, {width}), not {array.shape}")
    if not np.isfinite(array).all():
        raise InputError(f"the {name[:-1]} in row {np.argwhere(~np.isfinite(array))[0, 0]} is not finite")
    return torch.from_numpy(array)


def _sample(images: ImageSet, vae: Autoencoder) -> Tensor:
    """1,024 images, or fewer large ones, since they are encoded as one batch."""
    count = min(1024, max(32, 2**22 // math.prod(vae.sizes.image[1:])))
    return read_resized(images, some_indices(images, count), vae.sizes.image, vae.device)
