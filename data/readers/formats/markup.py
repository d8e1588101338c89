"""The words of web pages and of Word documents."""

import zipfile
import zlib
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

from pyro_models.data.readers import limits
from pyro_models.errors import InputError

HTML, WORD = (".html", ".htm"), ".docx"
MARKED_UP = (*HTML, WORD)
_DAMAGE = (
    EOFError,
    LookupError,
    RuntimeError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
    ElementTree.ParseError,
)
_UNSEEN = frozenset({"script", "style", "template"})
_WITHIN_A_WORD = frozenset({"b", "em", "i", "mark", "small", "span", "strong", "sub", "sup", "u", "wbr"})


class _Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.unseen = 0

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.unseen += tag in _UNSEEN
        self.pieces.append(" " * (tag not in _WITHIN_A_WORD))

    def handle_endtag(self, tag: str) -> None:
        self.unseen = max(0, self.unseen - (tag in _UNSEEN))
        self.pieces.append(" " * (tag not in _WITHIN_A_WORD))

    def handle_data(self, data: str) -> None:
        if not self.unseen:
            self.pieces.append(data)


def html_text(source: str) -> str:
    limits.check_markup(len(source))
    page, end = _Page(), source.rfind(">") + 1
    try:
        # Unescaped, each tag that is never closed would be searched to the end of the page.
        page.feed(source[:end] + source[end:].replace("<", "&lt;"))
        page.close()
    except (AssertionError, ValueError):  # How html.parser refuses <![bad]>, and an endless &#999...;
        raise InputError("its HTML cannot be read") from None
    return " ".join("".join(page.pieces).split())


def word_text(path: Path) -> str:
    """The body, tables included, with a line for each paragraph. Word may cut a word into several runs."""
    try:
        with zipfile.ZipFile(path) as archive:
            body = archive.getinfo("word/document.xml")
            limits.check_markup(body.file_size)
            root = ElementTree.fromstring(archive.read(body))
    except InputError:
        raise
    except _DAMAGE:
        raise InputError("it is damaged, or is no Word document") from None
    breaks = {"p": "\n", "br": "\n", "cr": "\n", "tab": " "}
    nodes = ((node.tag.rpartition("}")[2], node.text or "") for node in root.iter())
    return "".join(text if tag == "t" else breaks.get(tag, "") for tag, text in nodes)
