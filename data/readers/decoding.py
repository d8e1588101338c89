"""Text files in whatever encoding they were saved."""

import codecs
import gzip
import io
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from pyro_models.data.readers import limits
from pyro_models.errors import InputError

_BLOCK = 2**20
# UTF-32 comes first because its little-endian mark begins with UTF-16's.
_MARKS = {
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
    (codecs.BOM_UTF8,): "utf-8-sig",
}
_OTHER_SCRIPTS = ["cp1251", "cp1253", "cp1255", "cp1256", "cp874", "cp932", "cp949", "gb18030", "big5"]
_INVISIBLE = re.compile("\x1b\\[[0-9;]*[A-Za-z]|[\x00-\x08\x0e-\x1f\x7f\ufeff\ud800-\udfff]")


@dataclass(frozen=True)
class TextFile:
    content: bytes
    encoding: str

    @classmethod
    def read(cls, path: Path) -> "TextFile":
        """A plain or gzipped file."""
        if path.suffix.lower() != ".gz":
            content = path.read_bytes()
        else:
            with gzip.open(path) as file:
                while file.read(_BLOCK):
                    limits.check_bytes(file.tell(), "the unpacked file")
                file.seek(0)
                content = file.read()
        return cls(content, _detect_encoding(content))

    def lines(self) -> io.TextIOWrapper:
        """A stream in which every kind of line end reads as \\n."""
        return io.TextIOWrapper(io.BytesIO(self.content), self.encoding)

    @property
    def notes(self) -> list[str]:
        if self.encoding.startswith("utf"):
            return []
        return [f"Not UTF-8, so read as {self.encoding}. If letters look wrong, save it as UTF-8."]


def clean_text(text: str) -> str:
    """Without colour codes, control characters or outer spaces, and with accents composed."""
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).strip()


def _detect_encoding(content: bytes) -> str:
    for marks, encoding in _MARKS.items():
        if content.startswith(marks):
            if not _decodes(content, encoding):
                raise InputError(f"it begins as {encoding}, but is cut short or goes on in another encoding")
            return encoding
    start = content[:4096]
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 20 and min(even, odd) < max(even, odd) / 10:
        encoding = "utf-16-be" if even > odd else "utf-16-le"
        if _decodes(content, encoding):
            return encoding
    if len(re.findall(rb"[\x01-\x08\x0e-\x19]", start)) > len(start) / 50:
        raise InputError("it is not a text file")
    return "utf-8" if _decodes(content, "utf-8") else _legacy_encoding(content)


def _legacy_encoding(content: bytes) -> str:
    sample = b"\n".join(line for line in content[: 16 * _BLOCK].splitlines() if not line.isascii())[:_BLOCK]
    sample = sample.rpartition(b"\n")[0] if len(sample) == _BLOCK else sample
    readable = sample.decode("utf-8", "replace")
    if readable.count("\ufffd") < len(re.findall("[^\x00-\x7f\ufffd]", readable)) / 2:
        try:
            content.decode("utf-8")
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise InputError(f"line {line} is not UTF-8, though the rest is; save it all as UTF-8") from None
    # Western text has an accent here and there. Other scripts have long runs of bytes above 127.
    runs = [len(run) for run in re.findall(rb"[\x80-\xff]+", sample)]
    if sum(run for run in runs if run > 2) <= sum(runs) / 4 and _decodes(content, "cp1252"):
        return "cp1252"
    import charset_normalizer

    for guess in charset_normalizer.from_bytes(sample, cp_isolation=_OTHER_SCRIPTS):
        if _decodes(content, guess.encoding):
            return guess.encoding
    raise InputError("its encoding cannot be told; save it as UTF-8")


def _decodes(content: bytes, encoding: str) -> bool:
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for start in range(0, len(content), _BLOCK):
            decoder.decode(content[start : start + _BLOCK], final=start + _BLOCK >= len(content))
    except UnicodeError:
        return False
    return True
