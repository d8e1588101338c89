"""From texts in any script to counts of words and phrases."""

import html
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass
from itertools import count

import numpy as np
import regex
from numpy.typing import NDArray
from scipy import sparse

from pyro_models.data.dataset import Matrix
from pyro_models.data.features import stop_words

# Korean has spaces, but joins particles to its words, so it too is better served by pairs of characters.
_UNSPACED = "".join(
    rf"\p{{Script_Extensions={script}}}"
    for script in ["Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar"]
)
_LETTER = r"[\p{L}\p{M}]"
_RUN = rf"[{_LETTER}&&[{_UNSPACED}]]+"
_TOKEN_OR_RUN = regex.compile(rf"(?V1)({_RUN})|([[{_LETTER}0-9]--[{_UNSPACED}]]+|[^\s\-])")
_ASCII_TOKEN = re.compile(r"[a-z0-9]+|[^\s-]")
_FIRST_WORD_OR_RUN = regex.compile(rf"(?V1)({_RUN})|([{_LETTER}--[{_UNSPACED}]]{{3,}})")
_IS_RUN = regex.compile(rf"(?V1){_RUN}")
_NUMBER = re.compile(r"\d+(?:st|nd|rd|th|s)?")
_ADDRESS = re.compile(r"(?:https?://|www\.)[!-~]+|(?<![a-z0-9_.+-])[a-z0-9_.+-]+@[a-z0-9.-]+")
_MARKUP = re.compile(r"</?[a-z][a-z0-9]*(?: [^<>=]{0,40}=[^<>]{0,500})? ?/?>")
_NEGATION = re.compile(r"(?<![a-z])[a-z]+n['\u2019]t\b")

PHRASE_LIFT = 5
"""Two words are a phrase if one follows the other this many times as often as by chance."""
MAX_PHRASES = 20_000

Splitter = Callable[[str], list[str]]


def split_tokens(text: str) -> list[str]:
    """Lower-case words, numbers and marks, less HTML, web addresses and words such as "didn't".

    Scripts written without spaces give overlapping pairs of characters, with a mark after each.
    """
    text = _plain(text, " . ")
    if text.isascii():
        return _ASCII_TOKEN.findall(text)
    tokens = []
    for run, token in _TOKEN_OR_RUN.findall(text):
        tokens += [part for pair in _pairs(run) for part in (pair, ".")] if run else [token]
    return tokens


def is_word(token: str) -> bool:
    """Three characters, or two in ASCII, and no number such as "1961" or "19th"; or an unspaced script's."""
    if len(token) >= (2 if token.isascii() else 3):
        return not _NUMBER.fullmatch(token)
    return not token.isascii() and bool(_IS_RUN.match(token))


def split_words(text: str) -> list[str]:
    return list(filter(is_word, split_tokens(text)))


def split_as_first_release(text: str) -> list[str]:
    """Runs of three letters or more, so that "mp3player" gives "player". Its featurizers depend on this."""
    found = _FIRST_WORD_OR_RUN.findall(_plain(text, " "))
    return [word for run, token in found for word in (_pairs(run) if run else [token])]


@dataclass(frozen=True, eq=False)
class Tokens:
    """All the tokens of N texts in a row: token t is `words[numbers[t]]`, or no word if that number is -1.

    Text n has those from `starts[n]` to `starts[n + 1]`, and the last of them is no word.
    """

    words: list[str]
    numbers: NDArray[np.int32]
    starts: NDArray[np.intp]

    @classmethod
    def of(cls, texts: Iterable[str], split: Splitter = split_tokens) -> "Tokens":
        """Every token is a word, until `keeping` chooses."""
        seen = defaultdict(count().__next__, {"": -1})
        rows = [np.array([*map(seen.__getitem__, split(text)), -1], np.int32) for text in texts]
        starts = np.cumsum([0, *map(len, rows)])
        return cls(list(seen)[1:], np.concatenate([np.zeros(0, np.int32), *rows]), starts)

    def keeping(self, words: Sequence[str]) -> "Tokens":
        """With these words only, numbered in this order."""
        places = {word: place for place, word in enumerate(words)}
        numbers = np.array([*(places.get(word, -1) for word in self.words), -1], np.int32)
        return Tokens(list(words), numbers[self.numbers], self.starts)

    def without_stop_words(self, own: Set[str] = frozenset()) -> "Tokens":
        """With the words in alphabetical order."""
        return self.keeping(sorted(filter(is_word, set(self.words) - stop_words.built_in() - own)))

    def counts(self) -> Matrix:
        """CSR, (N, words)."""
        places = np.flatnonzero(self.numbers >= 0)
        return self._by_text(places, self.numbers[places], len(self.words))

    def phrases(self, min_texts: int) -> tuple[Matrix, list[str]]:
        """CSR counts of the pairs of adjacent words that are phrases, and those phrases."""
        first, second, size = self.numbers[:-1].astype(np.int64), self.numbers[1:], max(1, len(self.words))
        places = np.flatnonzero((first >= 0) & (second >= 0) & (first != second))
        pairs, numbers, totals = np.unique(
            first[places] * size + second[places], return_inverse=True, return_counts=True
        )
        counts, (left, right) = self._by_text(places, numbers, len(pairs)), np.divmod(pairs, size)
        alone = np.bincount(self.numbers[self.numbers >= 0], minlength=size).astype(float)
        lift = totals * len(self.numbers) / (alone[left] * alone[right])
        spread = counts.getnnz(axis=0) * (lift >= PHRASE_LIFT)
        kept = np.sort(np.argsort(-spread, kind="stable")[: min(MAX_PHRASES, np.sum(spread >= min_texts))])
        return counts[:, kept], [f"{self.words[left[k]]} {self.words[right[k]]}" for k in kept]

    def _by_text(self, places: NDArray[np.intp], columns: NDArray[np.integer], width: int) -> Matrix:
        rows, shape = np.searchsorted(self.starts, places, "right") - 1, (len(self.starts) - 1, width)
        return sparse.csr_matrix((np.ones(len(rows), np.int32), (rows, columns)), shape)


def _plain(text: str, gap: str) -> str:
    text = _MARKUP.sub(gap, unicodedata.normalize("NFKC", html.unescape(text)).lower())
    if "@" in text or "://" in text or "www." in text:
        text = _ADDRESS.sub(gap, text)
    return _NEGATION.sub(gap, text) if "n't" in text or "n\u2019t" in text else text


def _pairs(run: str) -> list[str]:
    characters = regex.findall(r"\X", run)
    return ["".join(characters[i : i + 2]) for i in range(max(1, len(characters) - 1))]
