"""Texts as the vectors of a pretrained sentence-transformers model."""

import importlib.util
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from pyro_models.data.dataset import Dataset, as_strings
from pyro_models.data.features.omissions import Omissions
from pyro_models.errors import InputError

PROBE = "Rivers carry silt from the mountains to the sea."
"""Saved models hold this text's vector, to recognise their embedder by."""
SAME_MODEL = 0.999
BATCH = 32
DOWNLOADED = ["*.json", "*.txt", "*.model", "*.safetensors"]


@dataclass(frozen=True, eq=False)
class Embedder:
    """Unit vectors from the model `name`, on the Hugging Face Hub or in a folder.

    probe: the vector of PROBE. The weights are not saved with a fit, so this tells if they have changed.
    column: the table column that held the texts, if any.
    omissions: the model does not see their passages. Their stop words are for the keywords.
    verbose: whether `transform` shows its progress.
    """

    kind: ClassVar[str] = "embedder"
    name: str
    probe: NDArray[np.float32]
    column: str | None = None
    device: str = "cpu"
    omissions: Omissions = field(default_factory=Omissions)
    verbose: bool = False

    @classmethod
    def load(cls, name: str, device: str = "cpu") -> "Embedder":
        name = str(Path(name).resolve()) if Path(name).is_dir() else name
        return cls(name, _encode(name, device, [PROBE])[0], device=device)

    def transform(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Copies of a text get one vector, to the last bit. A blank text gives zeros."""
        texts = self.omissions.stripped(as_strings(texts))
        probe = _encode(self.name, self.device, [PROBE])[0]
        if probe.shape != self.probe.shape or not probe @ self.probe > SAME_MODEL:
            raise InputError(f"the embedder {self.name} gives other vectors than it did for the fit")
        distinct = list(dict.fromkeys(text for text in texts if text.strip()))
        vectors = np.zeros((len(distinct) + 1, len(probe)), np.float32)
        if distinct:
            vectors[:-1] = self._in_batches(distinct)
        places = {text: place for place, text in enumerate(distinct)}
        return vectors[[places.get(text, -1) for text in texts]]

    def _in_batches(self, texts: list[str]) -> NDArray[np.float32]:
        """Texts of like length share a batch, which then needs little padding."""
        from pyro_models.runtime.training.progress import progress_bar

        order = np.argsort([-len(text) for text in texts], kind="stable")
        batches = np.split(order, range(BATCH, len(texts), BATCH))
        vectors, done = np.empty((len(texts), len(self.probe)), np.float32), 0
        with progress_bar("Embedding", len(batches), show=self.verbose and len(batches) > 1) as advance:
            for turn in np.random.default_rng(0).permutation(len(batches)):  # For a fair time remaining.
                rows = batches[turn]
                vectors[rows] = _encode(self.name, self.device, [texts[row] for row in rows])
                advance(f"{(done := done + len(rows)):,} of {len(texts):,} distinct texts")
        return vectors

    def state(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """A config for JSON, and arrays for safetensors."""
        config = {"kind": self.kind, "name": self.name, "column": self.column}
        return config | self.omissions.config(), {"probe": self.probe}

    @classmethod
    def from_state(cls, config: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> "Embedder":
        omissions = Omissions.from_config(config)
        return cls(str(config["name"]), arrays["probe"], config["column"], omissions=omissions)


def embed_texts(data: Dataset, name: str, device: str = "cpu", *, verbose: bool = False) -> Dataset:
    """`data` with its texts as the unit vectors of a pretrained sentence-transformers model.

    Args:
        data: A data set that has `texts`.
        name: A model on the Hugging Face Hub, or its folder.
        device: Where the model runs.
        verbose: Whether to show a progress bar.

    Returns:
        A copy whose features are the (N, D) embeddings. The word counts stay, for keywords.
    """
    if data.texts is None:
        raise InputError(f"an embedder needs texts, and {data.name} is read as numbers; see --text-column")
    embedder = replace(Embedder.load(name, device), column=getattr(data.featurizer, "column", None))
    omissions = getattr(data.featurizer, "omissions", None) or Omissions.of(data.texts, None)
    embedder = replace(embedder, omissions=omissions)
    features = replace(embedder, verbose=verbose).transform(data.texts)
    notes = [note for note in data.notes if not note.startswith("Features: ")]
    return replace(
        data,
        features=features,
        feature_names=None,
        empty=np.asarray(~features.any(1)),
        featurizer=embedder,
        notes=[*notes, f"Features: {features.shape[1]}-dimensional vectors from {name}."],
    )


def _encode(name: str, device: str, texts: list[str]) -> NDArray[np.float32]:
    vectors = _model(name, device).encode(texts, normalize_embeddings=True, show_progress_bar=False)
    return np.asarray(vectors, np.float32)


@contextmanager
def _outside_the_checkout() -> Iterator[None]:
    """Hide the checkout from sys.path, or transformers would import our kernels/ as its `kernels`."""
    checkout, before = Path(__file__).resolve().parents[2], list(sys.path)
    sys.path[:] = [entry for entry in before if Path(entry).resolve() != checkout]
    try:
        yield
    finally:
        sys.path[:] = before


def _require(package: str, least: tuple[int, ...], advice: str) -> None:
    if importlib.util.find_spec(package) is None:
        raise InputError(advice)
    if tuple(map(int, importlib.import_module(package).__version__.split(".")[: len(least)])) < least:
        raise InputError(advice)


@lru_cache(maxsize=1)
@_outside_the_checkout()
def _model(name: str, device: str) -> Any:
    advice = "an embedder needs one more package: pip install 'sentence-transformers>=6'"
    # Earlier releases run the code in a local model's folder, whatever trust_remote_code says.
    _require("sentence_transformers", (6,), advice)
    import sentence_transformers

    try:
        return sentence_transformers.SentenceTransformer(
            str(_folder(name)), device=device, trust_remote_code=False, model_kwargs={"use_safetensors": True}
        )
    except Exception as error:  # The Hub's client, transformers and the tokenizers share no base class.
        cause = " ".join(str(error).split()).partition(" Please pass the argument")[0][:300]
        raise InputError(
            f"cannot load the embedder {name}; it must be a folder or a model on the Hugging Face Hub, "
            f"with safetensors weights and no code of its own ({cause})"
        ) from None


def _folder(name: str) -> Path:
    """The model's files on this machine. `use_safetensors` covers the transformer, but no later layer."""
    if not (folder := Path(name)).is_dir():
        if folder.is_absolute():
            raise FileNotFoundError("there is no such folder")
        from huggingface_hub import snapshot_download

        repository = name if "/" in name else f"sentence-transformers/{name}"
        folder = Path(snapshot_download(repository, allow_patterns=DOWNLOADED))
    for pickled in folder.rglob("pytorch_model.bin"):
        if not any(pickled.parent.glob("model.safetensors*")):
            raise InputError(f"{pickled.relative_to(folder)} is a pickle")
    return folder
