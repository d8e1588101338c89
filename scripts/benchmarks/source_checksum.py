"""Checksums of code, so that a cached result is never older than the code that made it."""

import ast
import hashlib
from collections.abc import Iterable
from pathlib import Path


def source_checksum(paths: Iterable[str | Path]) -> str:
    """One checksum of Python files and folders of them. Comments, docstrings and layout do not count."""
    digest = hashlib.sha256()
    for path in map(Path, paths):
        for file in sorted(path.rglob("*.py")) if path.is_dir() else [path]:
            tree = ast.parse(file.read_bytes())
            for node in ast.walk(tree):
                match node:
                    case ast.Expr(value=ast.Constant(value=str()) as docstring):
                        docstring.value = ""
            digest.update(f"{file.relative_to(path.parent)}\n{ast.dump(tree)}".encode())
    return digest.hexdigest()[:16]
