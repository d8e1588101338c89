"""Texts as rows of numbers: TF-IDF, or sums of word vectors where the texts need context."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from pyro_models.data.dataset import Dataset, Matrix, as_strings
from pyro_models.data.features.embedder import Embedder
from pyro_models.data.features.omissions import Omissions
from pyro_models.data.features.stop_words import StopWords
from pyro_models.data.features.tfidf import inverse_document_frequency, tfidf, unit_rows
from pyro_models.data.features.word_vectors import (
    MANY_DOCUMENTS,
    context_vectors,
    needs_context,
    needs_topics,
    run_length,
    shared_vectors,
    topic_vectors,
)
from pyro_models.data.features.words import Tokens, split_as_first_release, split_tokens
from pyro_models.errors import InputError

TERM_BUDGETS = (1000, 2000, 4000, 8000, 16000)
MAX_VOCABULARY = 50_000
MIN_PHRASE_TEXTS = 3
SPLITTERS = {1: split_as_first_release, 2: split_tokens}


@dataclass(frozen=True, eq=False)
class TextFeaturizer:
    """Unit-length TF-IDF over `terms`, or with `vectors` (terms x D) their TF-IDF-weighted sum.

    column: the table column that held the texts, if any.
    splitter: the key in SPLITTERS of the rule by which the terms were found.
    """

    kind: ClassVar[str] = "text"
    terms: list[str]
    idf: NDArray[np.float32]
    vectors: NDArray[np.float32] | None = None
    column: str | None = None
    omissions: Omissions = field(default_factory=Omissions)
    splitter: int = 2

    def transform(self, texts: Sequence[str]) -> Matrix:
        """Each row depends on its own text alone. A text with no known word gives zeros."""
        tokens = Tokens.of(self.omissions.stripped(as_strings(texts)), SPLITTERS[self.splitter])
        return self.transform_counts(tokens.keeping(self.terms).counts())

    def transform_counts(self, counts: Matrix) -> Matrix:
        weights = tfidf(counts, self.idf)
        return weights.sorted_indices() if self.vectors is None else unit_rows(weights @ self.vectors)

    def state(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """A config for JSON, and arrays for safetensors."""
        arrays = {"idf": self.idf} if self.vectors is None else {"idf": self.idf, "vectors": self.vectors}
        config = {"kind": self.kind, "terms": self.terms, "column": self.column, "splitter": self.splitter}
        return config | self.omissions.config(), arrays

    @classmethod
    def from_state(cls, config: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> "TextFeaturizer":
        if (splitter := config.get("splitter", 1)) not in SPLITTERS:
            raise KeyError(f"splitter {splitter}")
        weights = arrays["idf"], arrays.get("vectors")
        return cls(list(config["terms"]), *weights, config["column"], Omissions.from_config(config), splitter)


def text_dataset(
    name: str,
    texts: Iterable[str | None],
    *,
    documents: ArrayLike | None = None,
    featurizer: TextFeaturizer | Embedder | None = None,
    stop_words: StopWords | None = None,
) -> Dataset:
    """Texts as a `Dataset` of TF-IDF weights or word vectors, chosen by the texts' number, length and order.

    A word is a run of letters and digits, such as x11: two or more in ASCII, and otherwise three. It must
    occur in 5 texts, or 2 in a collection of under 5,000, and 1 under 100. The function words of languages
    other than English are left to the IDF weights. Rows have unit length. docs/data.md lists the features.

    Args:
        name: The data set's name.
        texts: A list or a column of N strings. None or NaN is an empty text.
        documents: (N,) the number or name of the document that each text was cut from, if known.
        featurizer: That of an earlier data set, to give these texts the same features.
        stop_words: Words to leave out besides the built-in ones, or the Path of a file of them, in which a
            line that starts with # is a comment.
    """
    if not (fitted_here := featurizer is None) and stop_words is not None:
        raise InputError("stop_words cannot go with an earlier fit's featurizer, which has its own")
    strings = as_strings(texts)
    sources = None if documents is None else np.unique(np.asarray(documents), return_inverse=True)[1]
    if sources is not None and sources.shape != (len(strings),):
        raise InputError(f"documents has shape {sources.shape}, for {len(strings):,} texts")
    omissions = featurizer.omissions if featurizer else Omissions.of(strings, stop_words)
    stripped = omissions.stripped(strings)
    needed = 5 if len(strings) >= 5000 else 2 if len(strings) >= 100 else 1
    every = Tokens.of(stripped)
    usable = every.without_stop_words(omissions.stop_words)
    tokens = _shared_words(usable, needed)
    counts, vocabulary, notes = tokens.counts(), tokens.words, omissions.notes(strings, stripped)
    if featurizer is not None:
        features, note = featurizer.transform(strings), "those of the saved model"
    elif not vocabulary:
        raise InputError("no text has a usable word: all are stop words, numbers or single letters")
    elif (running := needs_context(counts)) or needs_topics(counts):
        idf = inverse_document_frequency(counts)
        if not running:
            vectors, source = topic_vectors(counts), "the texts that they share"
        elif sources is not None and (many := sources.max() + 1) >= MANY_DOCUMENTS:
            (idf, vectors), source = shared_vectors(counts, sources), f"what {many:,} documents share"
        else:
            vectors, source = context_vectors(counts, sources), f"runs of {run_length(counts)} texts"
        featurizer = TextFeaturizer(vocabulary, idf, vectors)
        features = featurizer.transform_counts(counts)
        note = f"{vectors.shape[1]}-dimensional vectors of {len(vocabulary):,} words, learned from {source}"
    else:
        terms = _commonest_terms(counts)
        idf = inverse_document_frequency(counts)[terms]
        featurizer = TextFeaturizer([vocabulary[term] for term in terms], idf)
        features, note = featurizer.transform_counts(counts[:, terms]), f"TF-IDF of {len(terms):,} words"
    if fitted_here:
        featurizer = replace(featurizer, omissions=omissions)
        own, rare = omissions.stop_words.intersection(every.words), len(usable.words) - len(vocabulary)
        notes.append(_left_out(len(own) if stop_words is not None else None, rare))
    phrase_counts, phrases = tokens.phrases(max(needed, MIN_PHRASE_TEXTS))
    names = (
        featurizer.terms if isinstance(featurizer, TextFeaturizer) and featurizer.vectors is None else None
    )
    return Dataset(
        name,
        features,
        texts=strings,
        feature_names=names,
        empty=np.asarray(abs(features).sum(axis=1)).ravel() == 0,
        term_counts=sparse.hstack([counts, phrase_counts], "csr"),
        vocabulary=vocabulary + phrases,
        featurizer=featurizer,
        notes=[f"Features: {note}.", *notes],
    )


def _left_out(own: int | None, rare: int) -> str:
    kinds = ["numbers", "single letters", "English stop words"]
    kinds += [] if own is None else [f"{own:,} of your own"]
    kinds += [f"{rare:,} words that too few texts share"] if rare else []
    return f"Not counted as words: {', '.join(kinds[:-1])} and {kinds[-1]}."


def _shared_words(tokens: Tokens, needed: int) -> Tokens:
    """With the words found in `needed` texts, if there are any."""
    counts, words = tokens.counts(), tokens.words
    spread = counts.getnnz(axis=0)
    kept = _most_widespread(counts, min(MAX_VOCABULARY, int(np.sum(spread >= needed)) or len(words)))
    return tokens.keeping([words[index] for index in kept])


def _commonest_terms(counts: Matrix) -> NDArray[np.intp]:
    """The smallest budget of terms that leaves 98% of the texts three words, or all the words they have."""
    wanted = np.minimum(counts.getnnz(axis=1), 3)
    for budget in TERM_BUDGETS:
        terms = _most_widespread(counts, budget)
        if np.mean(counts[:, terms].getnnz(axis=1) >= wanted) >= 0.98:
            break
    return terms


def _most_widespread(counts: Matrix, how_many: int) -> NDArray[np.intp]:
    return np.sort(np.argsort(-counts.getnnz(axis=0), kind="stable")[:how_many])
