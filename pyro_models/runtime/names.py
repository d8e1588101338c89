"""Names from the file system, as text that any stream or page can hold."""


def printable(name: str) -> str:
    """A file's name with any bytes that are not UTF-8 written as escapes, so that it can be shown."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
