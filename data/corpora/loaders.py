"""The built-in text collections."""

import re
import tarfile
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from pyro_models.data.corpora import brown
from pyro_models.data.dataset import Dataset
from pyro_models.data.downloads import RemoteFile, fetch
from pyro_models.data.features.stop_words import StopWords
from pyro_models.data.features.text_features import text_dataset
from pyro_models.errors import InputError

BROWN_UNITS = ("sentence", "paragraph", "document")
NEWSGROUPS = RemoteFile(
    "20newsgroups/20news-bydate.tar.gz",
    "https://ndownloader.figshare.com/files/5975967",
    "sha256:8f1b2514ca22a5ade8fbb9cfa5727df95fa587f4c87b786e15c759fa66d95610",
)


def load_brown(
    unit: str = "sentence", limit: int | None = None, seed: int = 0, *, stop_words: StopWords | None = None
) -> Dataset:
    """The Brown corpus, labelled by genre. Id "ca01:12" is the twelfth unit of text ca01.

    The features are learned from the whole corpus, whatever the limit.

    Args:
        unit: What a row is: "sentence", "paragraph" or "document".
        limit: Keep at most this many rows, drawn at random and left in order.
        seed: Seeds that draw.
        stop_words: As in `text_dataset`.
    """
    if unit not in BROWN_UNITS:
        raise InputError(f"unit must be one of {', '.join(BROWN_UNITS)}, not {unit!r}")
    documents = brown.read_documents()
    texts, ids, sources = [], [], []
    for index, document in enumerate(documents):
        for number, text in enumerate(_cut(document.paragraphs, unit), start=1):
            texts.append(text)
            ids.append(document.name if unit == "document" else f"{document.name}:{number}")
            sources.append(index)
    genres = np.array([document.genre for document in documents])
    data = text_dataset("brown", texts, documents=np.array(sources), stop_words=stop_words)
    note = (
        f"Brown corpus (Francis and Kucera 1964): {len(texts):,} {unit}s "
        f"from {len(documents)} texts in {len(set(genres))} genres."
    )
    return replace(data, ids=ids, labels=genres[sources], notes=[note, *data.notes]).sample(limit, seed)


def load_20newsgroups(
    limit: int | None = None, seed: int = 0, *, stop_words: StopWords | None = None
) -> Dataset:
    """The posts of 20 Newsgroups without their headers, which name the group, in six parent classes.

    Args:
        limit: Keep at most this many rows, drawn at random and left in order.
        seed: Seeds that draw.
        stop_words: As in `text_dataset`.
    """
    posts = _read_posts(fetch(NEWSGROUPS))
    ids = sorted(posts)
    data = text_dataset("20newsgroups", [posts[name] for name in ids], stop_words=stop_words)
    labels = np.array([_parent(name.split("/")[1]) for name in ids])
    note = f"20 Newsgroups (Lang 1995): {len(ids):,} posts, headers removed."
    return replace(data, ids=ids, labels=labels, notes=[note, *data.notes]).sample(limit, seed)


def _cut(paragraphs: list[list[str]], unit: str) -> list[str]:
    if unit == "sentence":
        return [sentence for paragraph in paragraphs for sentence in paragraph]
    joined = [" ".join(paragraph) for paragraph in paragraphs]
    return joined if unit == "paragraph" else ["\n".join(joined)]


def _read_posts(path: Path) -> dict[str, str]:
    """Bodies by "train/sci.med/58061". Nothing is unpacked to disk."""
    posts = {}
    try:
        with tarfile.open(path, "r:gz") as archive:
            for member in archive:
                name = re.search(r"((?:train|test)/[^/]+/\d+)$", member.name)
                if name and member.isfile() and (file := archive.extractfile(member)):
                    posts[name[1]] = file.read().decode("latin-1").partition("\n\n")[2].strip()
        if not posts:
            raise EOFError("it holds no posts")
    except (OSError, EOFError, tarfile.TarError, zlib.error) as error:
        raise InputError(f"{path} is damaged ({error}); remove it to download it again") from None
    return posts


def _parent(group: str) -> str:
    if group.startswith("talk.politics"):
        return "politics"
    return "religion" if "religion" in group or group == "alt.atheism" else group.partition(".")[0]
