"""Names and texts of the user's, as text that any stream or page can hold."""

import re

CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(name: str) -> str:
    """A file's name with any bytes that are not UTF-8 written as escapes, so that it can be shown."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def escape_controls(text: str) -> str:
    """Escape control characters and undecodable bytes, so that a text cannot drive the terminal."""
    return CONTROLS.sub(lambda found: " " if found[0].isspace() else ascii(found[0])[1:-1], text)


def for_terminal(message: object) -> str:
    """As `escape_controls`, for a message that may have several lines."""
    return "\n".join(escape_controls(line) for line in str(message).split("\n"))
