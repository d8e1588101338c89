"""Text files in whatever encoding they were saved."""

import gzip
import io
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import chardet

from pyro_models.data.readers import limits
from pyro_models.errors import InputError

# Colour codes and the end mark of DOS are ordinary in text, but chardet counts them as signs of binary data.
_AS_SPACES = bytes.maketrans(b"\x1a\x1b", b"  ")
_INVISIBLE = re.compile("\x1b\\[[0-9;]*[A-Za-z]|[\x00-\x08\x0e-\x1f\x7f\ufeff\ud800-\udfff]")


@dataclass(frozen=True)
class TextFile:
    content: bytes
    encoding: str

    @classmethod
    def read(cls, path: Path, encoding: str | None = None) -> "TextFile":
        """A plain or gzipped file, in the given encoding or else in the one that chardet finds."""
        if path.suffix.lower() != ".gz":
            content = path.read_bytes()
        else:
            with gzip.open(path) as file:
                while file.read(2**20):
                    limits.check_bytes(file.tell(), "the unpacked file")
                file.seek(0)
                content = file.read()
        # Among all the encodings that it knows, chardet misreads twice as many short Western files.
        encoding = encoding or chardet.detect(
            content.translate(_AS_SPACES),
            encoding_era=chardet.EncodingEra.MODERN_WEB,
            max_bytes=len(content) + 1,
            compat_names=False,
        ).get("encoding")
        if encoding is None:
            raise InputError("it is not a text file")
        return cls(content, encoding)

    def lines(self) -> Iterator[str]:
        """Every kind of line end reads as \\n."""
        try:
            stream = io.TextIOWrapper(io.BytesIO(self.content), self.encoding)
            if first := stream.readline().removeprefix("\ufeff"):
                yield first
            yield from stream
        except UnicodeDecodeError as error:
            place = error.object[max(0, error.start - 20) : error.end]
            raise InputError(
                f"it is cut short, or is not {self.encoding}, at {place!r}; give its --encoding"
            ) from None

    @property
    def is_legacy(self) -> bool:
        return not self.encoding.startswith(("utf", "ascii"))

    @property
    def notes(self) -> list[str]:
        """With a word by which to check the encoding."""
        if not self.is_legacy:
            return []
        words = (word for line in self.lines() if not line.isascii() for word in re.split(r"[\s,;|]", line))
        example = next((f", as in {word[:30]!r}" for word in words if not word.isascii()), "")
        return [f"Read as {self.encoding}{example}. If letters look wrong, give --encoding."]


def clean_text(text: str) -> str:
    """Without colour codes, control characters or outer spaces, and with accents composed."""
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).strip()
