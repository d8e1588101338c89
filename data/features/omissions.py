"""What is left out of a collection's texts, beyond the built-in stop words. It is saved with a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pyro_models.data.features import boilerplate
from pyro_models.data.features.stop_words import StopWords, as_text
from pyro_models.data.features.words import split_words
from pyro_models.errors import InputError

SHOWN = 60


@dataclass(frozen=True)
class Omissions:
    """The user's `stop_words`, and the `passages` that the fitted texts shared."""

    stop_words: frozenset[str] = frozenset()
    passages: frozenset[str] = frozenset()

    @classmethod
    def of(cls, texts: Sequence[str], stop_words: StopWords | None) -> "Omissions":
        words = frozenset(() if stop_words is None else split_words(as_text(stop_words)))
        if not words and hasattr(stop_words, "__fspath__"):
            raise InputError(f"{stop_words} holds no stop words")
        return cls(words, boilerplate.shared_passages(texts))

    def stripped(self, texts: Sequence[str]) -> list[str]:
        return [boilerplate.strip(text, self.passages) for text in texts]

    def notes(self, texts: Sequence[str], stripped: Sequence[str]) -> list[str]:
        if not (changed := [text for text, rest in zip(texts, stripped, strict=True) if rest != text]):
            return []
        example = boilerplate.commonest(changed, self.passages)
        example = example[:SHOWN] + "..." * (len(example) > SHOWN)
        return [f"Left out of {len(changed):,} texts: passages that many share, such as {example!r}."]

    def config(self) -> dict[str, list[str]]:
        return {"stop_words": sorted(self.stop_words), "passages": sorted(self.passages)}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "Omissions":
        """The first release had neither."""
        return cls(frozenset(config.get("stop_words", ())), frozenset(config.get("passages", ())))
