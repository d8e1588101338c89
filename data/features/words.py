"""From texts in any script to word counts."""

import html
import re
import unicodedata
from collections.abc import Sequence
from functools import cache

import numpy as np
import regex
from scipy import sparse

from pyro_models.data.dataset import Matrix

# Korean has spaces, but joins particles to its words, so it too is better served by pairs of characters.
_UNSPACED = "".join(
    rf"\p{{Script_Extensions={script}}}"
    for script in ["Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar"]
)
_LETTER = r"[\p{L}\p{M}]"
_WORD_OR_RUN = regex.compile(rf"(?V1)([{_LETTER}--[{_UNSPACED}]]{{3,}})|([{_LETTER}&&[{_UNSPACED}]]+)")
_ASCII_WORD = re.compile("[a-z]{3,}")
_ADDRESS = re.compile(r"(?:https?://|www\.)[!-~]+|(?<![a-z0-9_.+-])[a-z0-9_.+-]+@[a-z0-9.-]+")
_MARKUP = re.compile(r"</?[a-z][a-z0-9]*(?: [^<>=]{0,40}=[^<>]{0,500})? ?/?>")
_NEGATION = re.compile(r"(?<![a-z])[a-z]+n['\u2019]t\b")

# Common in narrative and news, uninformative about topics, and missing from scikit-learn's list.
_MORE_STOP_WORDS = """
    said say says saying told asked did does doing just like got gets getting going went came come
    let mrs miss shall yes really quite
"""


@cache
def stop_words() -> frozenset[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return frozenset(ENGLISH_STOP_WORDS).union(_MORE_STOP_WORDS.split())


def split_words(text: str) -> list[str]:
    """Lower-case words of three letters or more, less HTML, web addresses and words such as "didn't".

    Scripts written without spaces give overlapping pairs of characters.
    """
    text = _MARKUP.sub(" ", unicodedata.normalize("NFKC", html.unescape(text)).lower())
    if "@" in text or "://" in text or "www." in text:
        text = _ADDRESS.sub(" ", text)
    if "n't" in text or "n\u2019t" in text:
        text = _NEGATION.sub(" ", text)
    if text.isascii():
        return _ASCII_WORD.findall(text)
    words = []
    for word, run in _WORD_OR_RUN.findall(text):
        if word:
            words.append(word)
        else:
            characters = regex.findall(r"\X", run)
            words += ["".join(characters[i : i + 2]) for i in range(max(1, len(characters) - 1))]
    return words


def count_words(texts: Sequence[str], vocabulary: Sequence[str] | None = None) -> tuple[Matrix, list[str]]:
    """CSR counts (texts x words) and the words: those given, or else all but stop words, sorted."""
    from sklearn.feature_extraction.text import CountVectorizer

    ignored = stop_words() if vocabulary is None else frozenset()
    counter = CountVectorizer(
        analyzer=lambda text: [word for word in split_words(text) if word not in ignored],
        vocabulary=vocabulary,
        dtype=np.int32,
    )
    try:
        counts = counter.fit_transform(texts)
    except ValueError:  # Its only complaint about a list of strings: no text has a word.
        return sparse.csr_matrix((len(texts), 0), dtype=np.int32), []
    return sparse.csr_matrix(counts).sorted_indices(), counter.get_feature_names_out().tolist()
