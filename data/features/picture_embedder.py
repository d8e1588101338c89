"""Pictures as the vectors of a pretrained vision model, loaded by transformers."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pyro_models.data.features.embedder import DOWNLOADED, SAME_MODEL, _outside_the_checkout, _require
from pyro_models.errors import InputError


@dataclass(frozen=True, eq=False)
class PictureEmbedder:
    """Unit vectors from the vision model `name`, on the Hugging Face Hub or in a folder.

    probe: the vector of a test pattern. The weights are not saved with a fit, so this tells if they changed.
    """

    kind: ClassVar[str] = "picture-embedder"
    name: str
    probe: NDArray[np.float32]
    device: str = "cpu"

    @classmethod
    def load(cls, name: str, device: str = "cpu") -> "PictureEmbedder":
        """Download the model if need be. Only safetensors weights are read, and none of its code is run.

        Args:
            name: A vision model on the Hugging Face Hub, such as "facebook/dinov2-small", or its folder.
            device: Where the model runs.
        """
        name = str(Path(name).resolve()) if Path(name).is_dir() else name
        return cls(name, _network(name, device).probe, device)

    @property
    def description(self) -> str:
        return f"{len(self.probe)}-dimensional vectors from {self.name}"

    def transform(self, pictures: Sequence[Image.Image]) -> NDArray[np.float32]:
        """(N, D) for one batch of pictures, which are brought to the size that the model takes."""
        network = _network(self.name, self.device)
        if network.probe.shape != self.probe.shape or not network.probe @ self.probe > SAME_MODEL:
            raise InputError(f"the embedder {self.name} gives other vectors than it did for the fit")
        return network(pictures)

    def state(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """A config for JSON, and arrays for safetensors."""
        return {"kind": self.kind, "name": self.name}, {"probe": self.probe}

    @classmethod
    def from_state(cls, config: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> "PictureEmbedder":
        return cls(str(config["name"]), arrays["probe"])


class _Network:
    """A model with its preprocessing."""

    def __init__(self, folder: Path, device: str) -> None:
        import torch
        from transformers import AutoImageProcessor, AutoModel

        if not any(folder.glob("*processor_config.json")):
            raise InputError(
                "it has no preprocessor_config.json, so it is no transformers model for pictures"
            )
        if (folder / "adapter_config.json").exists():  # It would name further weights, anywhere.
            raise InputError("it is an adapter; merge it into its base model first")
        safely = {"trust_remote_code": False, "local_files_only": True}
        with torch.random.fork_rng(devices=[]):  # Layers without saved weights are drawn at random.
            model, report = AutoModel.from_pretrained(
                folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **safely
            )
        if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
            raise InputError(f"its weights lack {missing[0]}")
        # A classifier, such as ViT's, reads the class token and is saved without the pooling layer.
        self.pools = not report["missing_keys"]
        self.model, self.prepare = model.to(device), AutoImageProcessor.from_pretrained(folder, **safely)
        crop = getattr(self.prepare, "do_center_crop", False) and self.prepare.crop_size["height"]
        # The usual recipe also cuts a margin off the shorter side, and with it parts of the subject.
        self.sizing = (
            {"size": {"shortest_edge": crop}} if crop and "shortest_edge" in self.prepare.size else {}
        )
        self.probe = self([_test_pattern()])[0]

    def __call__(self, pictures: Sequence[Image.Image]) -> NDArray[np.float32]:
        import torch

        colour = [_without_extreme_shape(picture).convert("RGB") for picture in pictures]
        inputs = self.prepare(colour, return_tensors="pt", **self.sizing).to(self.model.device)
        with torch.inference_mode():
            # Models of both pictures and texts, such as CLIP, have a method for each.
            output = getattr(self.model, "get_image_features", self.model)(**inputs)
        vectors = output.get("pooler_output") if self.pools else output.last_hidden_state[:, 0]
        if vectors is None:
            raise InputError("it gives no single vector for a picture")
        return np.asarray(torch.nn.functional.normalize(vectors.flatten(1)).cpu(), np.float32)


def _without_extreme_shape(picture: Image.Image) -> Image.Image:
    """Preprocessing enlarges the shorter side, which would make a thin strip enormous."""
    width, height = (min(side, 8 * min(picture.size)) for side in picture.size)
    return picture.resize((width, height))


def _test_pattern() -> Image.Image:
    """Saved models hold its vector, so it must never change."""
    y, x = np.mgrid[:64, :64]
    return Image.fromarray(np.dstack([4 * x, 4 * y, 255 * ((x // 8 + y // 16) % 2)]).astype(np.uint8))


@lru_cache(maxsize=1)
@_outside_the_checkout()
def _network(name: str, device: str) -> _Network:
    advice = "an embedder for pictures needs one more package: pip install 'transformers>=5.27'"
    # Earlier releases differ in what they return, and some need torchvision.
    _require("transformers", (5, 27), advice)
    import transformers

    try:
        folder = _folder(name)
        with _quietly(transformers.logging):
            return _Network(folder, device)
    except Exception as error:  # The Hub's client and transformers share no base class.
        cause = " ".join(str(error).split()).partition(" You can inspect")[0][:300]
        raise InputError(
            f"cannot load the embedder {name}; it must be a vision model in a folder or on the Hugging Face "
            f"Hub, with safetensors weights and no code of its own ({cause})"
        ) from None


def _folder(name: str) -> Path:
    if (folder := Path(name)).is_dir():
        return folder
    if folder.is_absolute() or name.startswith("."):
        raise FileNotFoundError("there is no such folder")
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(name, allow_patterns=DOWNLOADED))


@contextmanager
def _quietly(logging: Any) -> Iterator[None]:
    """Without transformers' table of unused and missing weights, which `_Network` judges itself."""
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
