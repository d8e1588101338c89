"""The words of web pages and of Word documents."""

import zipfile
from pathlib import Path

import mammoth
from lxml import etree

from pyro_models.data.readers import limits
from pyro_models.errors import InputError

HTML, WORD = (".html", ".htm"), ".docx"
MARKED_UP = (*HTML, WORD)
_WITHIN_A_WORD = ("b", "em", "i", "mark", "small", "span", "strong", "sub", "sup", "u", "wbr")


def html_text(source: str, between: str = " ") -> str:
    """between: what parts the paragraphs, cells and other blocks."""
    limits.check_bytes(len(source), "its markup", limits.MAX_MARKUP_BYTES, "it as .txt")
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True, remove_pis=True)
    page = etree.fromstring(source.encode(errors="replace"), parser)
    if parser.error_log.filter_from_fatals():
        raise InputError("its HTML cannot be read to the end")
    if page is None:
        return ""
    roots = [page, *page.itersiblings()]  # What follows </html> is a tree of its own.
    for root in roots:
        etree.strip_elements(root, "script", "style", "template", with_tail=False)
        etree.strip_tags(root, *_WITHIN_A_WORD)
    return between.join(
        " ".join(words) for root in roots for text in root.itertext() if (words := text.split())
    )


def word_text(path: Path) -> str:
    """The body with its tables, text boxes and footnotes."""
    try:
        with zipfile.ZipFile(path) as archive, path.open("rb") as file:
            size = sum(
                part.file_size for part in archive.infolist() if part.filename.endswith((".xml", ".rels"))
            )
            limits.check_bytes(size, "its markup", limits.MAX_MARKUP_BYTES / 4, "it as .txt")
            page = mammoth.convert_to_html(file, convert_image=lambda _: [], include_embedded_style_map=False)
    except InputError:
        raise
    except Exception:  # mammoth has no error of its own, and passes on whatever a broken part causes.
        raise InputError("it is damaged, or is no Word document") from None
    return html_text(page.value, "\n")
