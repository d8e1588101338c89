"""Texts as rows of numbers: TF-IDF, or sums of word vectors where the texts need context."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from pyro_models.data.dataset import Dataset, Matrix, as_strings
from pyro_models.data.features.embedder import Embedder
from pyro_models.data.features.tfidf import inverse_document_frequency, tfidf, unit_rows
from pyro_models.data.features.word_vectors import (
    context_vectors,
    needs_context,
    needs_topics,
    run_length,
    topic_vectors,
)
from pyro_models.data.features.words import count_words
from pyro_models.errors import InputError

TERM_BUDGETS = (1000, 2000, 4000, 8000, 16000)
MAX_VOCABULARY = 50_000


@dataclass(frozen=True, eq=False)
class TextFeaturizer:
    """Unit-length TF-IDF over `terms`, or with `vectors` (terms x D) their TF-IDF-weighted sum.

    column: the table column that held the texts, if any.
    """

    kind: ClassVar[str] = "text"
    terms: list[str]
    idf: NDArray[np.float32]
    vectors: NDArray[np.float32] | None = None
    column: str | None = None

    def transform(self, texts: Sequence[str]) -> Matrix:
        """Each row depends on its own text alone. A text with no known word gives zeros."""
        return self.transform_counts(count_words(as_strings(texts), self.terms)[0])

    def transform_counts(self, counts: Matrix) -> Matrix:
        weights = tfidf(counts, self.idf)
        return weights.sorted_indices() if self.vectors is None else unit_rows(weights @ self.vectors)

    def state(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """A config for JSON, and arrays for safetensors."""
        arrays = {"idf": self.idf} if self.vectors is None else {"idf": self.idf, "vectors": self.vectors}
        return {"kind": self.kind, "terms": self.terms, "column": self.column}, arrays

    @classmethod
    def from_state(cls, config: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> "TextFeaturizer":
        return cls(list(config["terms"]), arrays["idf"], arrays.get("vectors"), config["column"])


def text_dataset(
    name: str,
    texts: Iterable[str | None],
    *,
    documents: NDArray[np.intp] | None = None,
    featurizer: TextFeaturizer | Embedder | None = None,
) -> Dataset:
    """Texts as a `Dataset` of TF-IDF weights or word vectors, chosen by the texts' number, length and order.

    Args:
        name: The data set's name.
        texts: A list or a column of N strings. None or NaN is an empty text.
        documents: (N,) the document that each text was cut from, if known.
        featurizer: That of an earlier data set, to give these texts the same features.
    """
    strings = as_strings(texts)
    counts, vocabulary = _shared_words(strings)
    if featurizer is not None:
        features, note = featurizer.transform(strings), "those of the saved model"
    elif not vocabulary:
        raise InputError("no text has a usable word: all are stop words, numbers or under three letters")
    elif (running := needs_context(counts)) or needs_topics(counts):
        vectors = context_vectors(counts, documents) if running else topic_vectors(counts)
        featurizer = TextFeaturizer(vocabulary, inverse_document_frequency(counts), vectors)
        features = featurizer.transform_counts(counts)
        source = f"runs of {run_length(counts)} texts" if running else "the texts that they share"
        note = f"{vectors.shape[1]}-dimensional vectors of {len(vocabulary):,} words, learned from {source}"
    else:
        terms = _commonest_terms(counts)
        idf = inverse_document_frequency(counts)[terms]
        featurizer = TextFeaturizer([vocabulary[term] for term in terms], idf)
        features, note = featurizer.transform_counts(counts[:, terms]), f"TF-IDF of {len(terms):,} words"
    names = (
        featurizer.terms if isinstance(featurizer, TextFeaturizer) and featurizer.vectors is None else None
    )
    return Dataset(
        name,
        features,
        texts=strings,
        feature_names=names,
        empty=np.asarray(abs(features).sum(axis=1)).ravel() == 0,
        term_counts=counts,
        vocabulary=vocabulary,
        featurizer=featurizer,
        notes=[f"Features: {note}."],
    )


def _shared_words(texts: list[str]) -> tuple[Matrix, list[str]]:
    """Counts of the words found in at least 5 texts. In a small collection 2 will do, or else 1."""
    counts, words = count_words(texts)
    spread = counts.getnnz(axis=0)
    needed = 5 if len(texts) >= 5000 else 2 if len(texts) >= 100 else 1
    kept = _most_widespread(counts, min(MAX_VOCABULARY, int(np.sum(spread >= needed)) or len(words)))
    return counts[:, kept], [words[index] for index in kept]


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
