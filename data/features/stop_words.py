"""Words that say nothing about a topic: a built-in list, and the user's own."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TypeAlias

from pyro_models.errors import InputError

StopWords: TypeAlias = Iterable[str] | os.PathLike[str]
"""Words, or the Path of a file of them."""

# Common in narrative and news, uninformative about topics, and missing from scikit-learn's list.
_MORE = """
    said say says saying told asked did does doing just like got gets getting going went came come
    let mrs miss shall yes really quite mr ms dr oh ah ok hi im ll ve vs st th
"""
# Two-letter function words of other languages in the Latin script.
_FOREIGN = "af al au ce da di du el en er es et il je ki la le lo na ne ni od op ou po se si te um za zu"
# On scikit-learn's list, but often the very subject of a text.
_MEANINGFUL = """
    amount bill bottom call cry describe detail empty fill fire front interest mill move name serious side
    sincere system thick thin top
"""


@cache
def built_in() -> frozenset[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return frozenset(ENGLISH_STOP_WORDS).union(_MORE.split(), _FOREIGN.split()) - set(_MEANINGFUL.split())


def as_text(given: StopWords) -> str:
    """The user's words, a line each. In a file, a line that starts with # is a comment."""
    if isinstance(given, os.PathLike):
        return "\n".join(
            line for line in _read(Path(given)).splitlines() if not line.lstrip().startswith("#")
        )
    words = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else None
    if words is None or not all(isinstance(word, str) for word in words):
        raise InputError(f"stop_words must be a list of words or the Path of a file, not {given!r:.60}")
    return "\n".join(words)


def _read(path: Path) -> str:
    from pyro_models.data.readers.decoding import TextFile  # The readers import this module.

    try:
        return "".join(TextFile.read(path.expanduser()).lines())
    except OSError as error:
        raise InputError(f"cannot read the stop words in {path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"cannot read the stop words in {path}: {error}") from None
