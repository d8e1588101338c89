"""Passages that many texts share word for word, such as a footer, and which would outweigh their topics."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set

import numpy as np

RUN = 8
"""A passage is this many tokens in a row, or a whole line that has fewer."""
MIN_TEXTS, MIN_SHARE = 10, 0.01
MIN_LETTERS = 12
"""Less than this is neither a passage nor a text of its own."""
SAMPLE, ENDS = 2000, 2000
"""Passages are looked for in this many texts, within this many characters of either end."""

_DIGITS = re.compile(r"\d+")
_TOKEN = re.compile(r"\S+")
_NOT_LETTERS = re.compile(r"[\W\d_]+")


def shared_passages(texts: Sequence[str]) -> frozenset[str]:
    """Those found in many distinct texts, most of which also say something else. Near-copies do not."""
    distinct = list(dict.fromkeys(texts))
    chosen = np.random.default_rng(0).permutation(len(distinct))[:SAMPLE]
    sample = [_ends(distinct[row]) for row in chosen]
    held = [{key for key, _, _ in _passages(text)} for text in sample]
    needed = max(MIN_TEXTS, MIN_SHARE * len(sample))
    spread = Counter(key for keys in held for key in keys)
    common = _without_fringes({k: n for k, n in spread.items() if n >= needed and _letters(k) >= MIN_LETTERS})
    rest: defaultdict[str, list[int]] = defaultdict(list)
    for text, keys in zip(sample, held, strict=True):
        if found := keys & common:
            letters = _letters(strip(text, found))
            for key in found:
                rest[key].append(letters)
    return frozenset(key for key, letters in rest.items() if np.median(letters) >= MIN_LETTERS)


def strip(text: str, passages: Set[str]) -> str:
    """`text` less the `passages`."""
    if not (spans := _spans(text, passages)):
        return text
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    pieces = (text[start:end].strip() for start, end in zip(edges[::2], edges[1::2], strict=True))
    return "\n".join(filter(None, pieces))


def commonest(texts: Sequence[str], passages: Set[str]) -> str:
    """What `strip` most often takes from these texts, on one line."""
    cut = Counter(" ".join(text[a:b].split()) for text in texts[:SAMPLE] for a, b in _spans(text, passages))
    return cut.most_common(1)[0][0]


def _spans(text: str, passages: Set[str]) -> list[tuple[int, int]]:
    """Ranges of characters, in order and apart."""
    found = sorted((a, b) for key, a, b in _passages(text) if key in passages) if passages else []
    merged: list[list[int]] = []
    for start, end in found:
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    places = [token.span() for token in _TOKEN.finditer(text)] if merged else []
    return [(places[start][0], places[end - 1][1]) for start, end in merged]


def _passages(text: str) -> Iterator[tuple[str, int, int]]:
    """Each passage, with its range of tokens. Case, and numbers such as a date's, make no difference."""
    tokens: list[str] = []
    for line in map(str.split, _DIGITS.sub("0", text).lower().splitlines()):
        if 0 < len(line) < RUN:
            yield " ".join(line), len(tokens), len(tokens) + len(line)
        tokens += line
    for start in range(len(tokens) - RUN + 1):
        yield " ".join(tokens[start : start + RUN]), start, start + RUN


def _without_fringes(spread: dict[str, int]) -> set[str]:
    """A run that reaches from a footer into the text before it is much rarer than the one beside it."""
    overlaps = {key: (key.partition(" ")[2], key.rpartition(" ")[0]) for key in spread if " " in key}
    most: Counter[str] = Counter()
    for key, parts in overlaps.items():
        for part in parts:
            most[part] = max(most[part], spread[key])
    return {key for key in spread if all(2 * spread[key] >= most[part] for part in overlaps.get(key, ()))}


def _ends(text: str) -> str:
    return text if len(text) <= 2 * ENDS else f"{text[:ENDS]}\n{text[-ENDS:]}"


def _letters(text: str) -> int:
    return len(_NOT_LETTERS.sub("", text))
