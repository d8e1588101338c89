"""Whether clusters of sentences are topics, or only a few documents and the people in them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

import pandas as pd

DOCUMENTS = 3
LEADING_KEYWORDS = 3
CAPITALISED = 0.9

_INSIDE_A_SENTENCE = re.compile(r"(?<=[\w,.] )[^\W\d_]+")


def document_share(documents: pd.Series, clusters: pd.Series) -> pd.Series:
    """For each cluster, the share of its rows that come from its three largest sources."""
    return documents.groupby(clusters).agg(lambda own: own.value_counts(normalize=True)[:DOCUMENTS].sum())


def proper_names(texts: Iterable[str]) -> set[str]:
    """In lower case, the words that nearly always have a capital inside a sentence. Places are among them."""
    uses = Counter(word for text in texts for word in _INSIDE_A_SENTENCE.findall(text))
    margin: defaultdict[str, float] = defaultdict(float)
    for word, count in uses.items():
        margin[word.lower()] += count * (word[0].isupper() - CAPITALISED)
    return {word for word, lead in margin.items() if lead >= 0}


def is_led_by_names(keywords: str, names: set[str]) -> bool:
    """Whether most of the first three keywords, as in clusters.csv, end in one of the `names`."""
    leading = keywords.split(", ")[:LEADING_KEYWORDS]
    return 2 * sum(term.rpartition(" ")[2] in names for term in leading) > len(leading)
