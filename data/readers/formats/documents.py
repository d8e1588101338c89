"""Plain text: a file with a document a line, or a folder with a document a file."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from pyro_models.data.dataset import Dataset
from pyro_models.data.features.text_features import text_dataset
from pyro_models.data.readers import limits
from pyro_models.data.readers.decoding import TextFile, clean_text
from pyro_models.data.readers.formats.markup import HTML, MARKED_UP, WORD, html_text, word_text
from pyro_models.data.readers.request import Request, listed
from pyro_models.errors import InputError

TEXT_SUFFIXES = ("", ".txt", ".text", ".md", ".rst", *MARKED_UP)


def read_lines(file: TextFile, request: Request) -> Dataset:
    """An empty line between documents is an empty document, unless there are so many that they are spacing.

    The ids are line numbers, from 1. For an earlier fit they are spacing only if every document has its own.
    """
    request.refuse_columns("a text file of one document a line")
    limits.check_shape(sum(1 for _ in islice(file.lines(), limits.MAX_ROWS + 1)), 1)
    lines = [clean_text(line) for line in file.lines()]
    worded = [index for index, line in enumerate(lines) if line]
    if not worded:
        raise InputError("it is empty")
    span = range(0 if request.featurizer else worded[0], worded[-1] + 1)
    adjacent = request.featurizer and (len(worded) < 3 or min(np.diff(worded)) == 1)
    kept = span if adjacent or len(worded) > 0.75 * len(span) else worded
    data = text_dataset(
        request.name,
        [lines[index] for index in kept],
        featurizer=request.text_featurizer(),
        stop_words=request.stop_words,
    )
    notes = [f"Read {len(kept):,} texts, one a line.", *file.notes]
    if len(kept) < len(span):
        notes.append(f"Empty lines skipped as spacing: {len(span) - len(kept):,}.")
    return replace(data, ids=[str(index + 1) for index in kept], notes=[*notes, *data.notes])


def read_folder(request: Request) -> Dataset:
    """The ids are paths within the folder. If most files lie in subfolders, their names are the labels."""
    request.refuse_columns("a folder of text files")
    paths, skipped, size = {}, [], 0
    for path in folder_files(request.path):
        # A name that is not valid Unicode could not be written out again.
        name = path.relative_to(request.path).as_posix().encode(errors="replace").decode()
        if path.suffix.lower() in TEXT_SUFFIXES and path.is_file():
            paths[name] = path
            size += path.stat().st_size
            limits.check_bytes(size, "the folder")
            limits.check_shape(len(paths), 1)
        else:
            skipped.append(name)

    ids, texts, legacy, unpacked = [], [], [], 0
    for name in sorted(paths, key=natural_order):
        try:
            text, encoding = _document(paths[name], request.encoding)
        except (InputError, OSError) as error:
            skipped.insert(0, f"{name} ({error.strerror if isinstance(error, OSError) else error})")
            continue
        ids.append(name)
        texts.append(clean_text(text))
        legacy += [f"{name} ({encoding})"] if encoding else []
        limits.check_bytes(unpacked := unpacked + len(text), "the folder's text")
    pdfs = any(name.lower().endswith(".pdf") for name in skipped)
    advice = "; turn PDF files into .txt first, as pdftotext does" if pdfs else ""
    if not texts:
        raise InputError(f"it holds no text files{f', only {listed(skipped, 3)}' if skipped else ''}{advice}")

    data = text_dataset(
        request.name, texts, featurizer=request.text_featurizer(), stop_words=request.stop_words
    )
    notes, labels = [f"Read {len(texts):,} text files."], None
    if skipped:
        notes.append(f"Skipped, as not readable text: {listed(skipped, width=200)}{advice}.")
    if legacy:
        notes.append(f"Not UTF-8, so read in another encoding: {listed(legacy, 3)}; --encoding chooses.")
    folders = [name.partition("/")[0] if "/" in name else "" for name in ids]
    if folders.count("") < len(ids) / 2 and len(classes := set(folders) - {""}) > 1:
        labels = np.array(folders)
        notes.append(f"Labels, for scoring only: the {len(classes):,} subfolders.")
    return replace(data, ids=ids, labels=labels, notes=[*notes, *data.notes])


def _document(path: Path, encoding: str | None) -> tuple[str, str | None]:
    """Its text, and its encoding unless that is Unicode's."""
    if path.suffix.lower() == WORD:
        return word_text(path), None
    file = TextFile.read(path, encoding)
    source = "".join(file.lines())
    text = html_text(source) if path.suffix.lower() in HTML else source
    return text, file.encoding if file.is_legacy else None


def folder_files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "~$")) or path.name == "__MACOSX":  # ~$ marks Word's lock files.
            continue
        if path.is_dir() and not path.is_symlink():
            yield from folder_files(path)
        else:
            yield path


def natural_order(name: str) -> list[str]:
    """So that 2.txt comes before 10.txt."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]
