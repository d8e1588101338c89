"""The Brown corpus (Francis and Kucera 1964) as readable sentences, through NLTK."""

import os
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

from pyro_models.data.downloads import RemoteFile, data_folders, fetch
from pyro_models.errors import InputError

# Copied, because NLTK refuses conda's own files: they are hard links that the group may write to.
CONDA_COMMANDS = (
    "micromamba create -y -p ~/nltk-env -c conda-forge --no-deps nltk_data"
    " && mkdir -p ~/nltk_data/corpora"
    " && cp -R ~/nltk-env/lib/nltk_data/corpora/brown ~/nltk_data/corpora"
    " && chmod -R go-w ~/nltk_data"
)
ARCHIVE = RemoteFile(
    "nltk_data/corpora/brown.zip",
    "https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages/corpora/brown.zip",
    "md5:a0a8630959d3d937873b1265b0a05497",
    advice=f"Or, where only conda-forge can be reached, run: {CONDA_COMMANDS}",
)

_COPY_NAMES = ("brown", "brown.zip")
_TAG = re.compile(r"/[^/\s]*(?!\S)")
_DOUBLED_MARK = re.compile(r"([;:?!])((?: ''| \))?) \1")
_TIGHT_SPACE = re.compile(r" (?=(?:[,.;:?!)\]]|'')(?: |$))|(?<=[(\[]) |(?<=``) ")


@dataclass(frozen=True)
class Document:
    name: str
    genre: str
    paragraphs: list[list[str]]


def read_documents() -> list[Document]:
    """All 500 texts, from a local copy or else a download."""
    import nltk.data

    # NLTK opens only files under its search path, so our folders join it for the time of the call.
    *chosen, cache = (str(folder / "nltk_data") for folder in data_folders())
    original = list(nltk.data.path)
    nltk.data.path[:] = [*chosen, *original, cache]
    try:
        return _read(_local_copy(nltk.data.path) or fetch(ARCHIVE))
    finally:
        nltk.data.path[:] = original


def parse_paragraphs(tagged: str) -> list[list[str]]:
    """Sentences as they were printed, from lines of word/tag with blank lines between paragraphs.

    NLTK's own `paras` gives the same division, but takes ten times as long.
    """
    blocks = re.split(r"\n\s*\n", _TAG.sub("", tagged).strip())
    return [[_detokenise(line) for line in block.splitlines()] for block in blocks]


def _detokenise(line: str) -> str:
    # The corpus repeats a semicolon, colon, question or exclamation mark that ends a sentence.
    text = _DOUBLED_MARK.sub(r"\1\2", " ".join(line.split()))
    return _TIGHT_SPACE.sub("", text).replace("``", '"').replace("''", '"')


def _local_copy(folders: list[str]) -> Path | None:
    copies = (Path(folder).expanduser() / "corpora" / name for folder in folders for name in _COPY_NAMES)
    return next(filter(os.path.exists, copies), None)


def _read(copy: Path) -> list[Document]:
    from nltk.corpus.reader import CategorizedTaggedCorpusReader
    from nltk.data import ZipFilePathPointer

    try:
        root = str(copy) if copy.is_dir() else ZipFilePathPointer(str(copy), "brown/")
        corpus = CategorizedTaggedCorpusReader(root, r"c[a-z]\d\d", cat_file="cats.txt", encoding="ascii")
        documents = [
            Document(name, corpus.categories(name)[0], parse_paragraphs(corpus.raw(name)))
            for name in corpus.fileids()
        ]
        if not documents:
            raise ValueError("it holds no texts")
    except (OSError, ValueError, LookupError, zipfile.BadZipFile) as error:
        cause = " ".join(str(error).split())
        raise InputError(
            f"NLTK cannot read the Brown corpus at {copy} ({cause}). "
            "Replace it with a whole copy that is no link and that only you may write to, or remove it."
        ) from None
    return documents
