"""Findings as gzipped JSON: in a file of their own, or in base64 inside a page (see assets/page.js)."""

import base64
import gzip
import json
import math
import re
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pyro_models.errors import InputError

FORMAT = 1
FINDINGS_FILE = "findings.json.gz"
_GZIP_MAGIC = b"\x1f\x8b"
_BLOCK = re.compile(rb'<data id="findings" value="([^"]*)"')
_WHOLE_TYPES = ("uint8", "uint16", "int32")


class Precise(np.ndarray):
    """A view of an array that is to be packed in float64."""


def pack(kind: str, findings: Mapping[str, Any]) -> bytes:
    """Gzipped JSON. An array is stored as bytes, in the narrowest type that holds its range."""
    text = json.dumps(_plain({"kind": kind, "format": FORMAT, **findings}), separators=(",", ":"))
    return gzip.compress(text.encode(), compresslevel=5, mtime=0)


def unpack(kind: str, path: Path) -> dict[str, Any]:
    """The findings in a file of `pack`'s bytes, or in a page that embeds them."""
    content = path.read_bytes()
    try:
        if not content.startswith(_GZIP_MAGIC) and (block := _BLOCK.search(content)):
            content = base64.b64decode(block[1])
        findings = json.loads(gzip.decompress(content), object_hook=_restored)
    except (OSError, EOFError, ValueError, zlib.error):
        findings = None
    if not isinstance(findings, dict) or findings.get("kind") != kind:
        raise InputError(f"{path} is damaged, or is not the report of a fit of {kind}")
    if findings.get("format") != FORMAT:
        raise InputError(f"{path} was written by a later release; upgrade pyro-npdv")
    return findings


def _plain(value: Any) -> Any:
    """Strict JSON, which has no NaN."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.ndarray):
        dtype = _narrowest(value)
        content = value.astype(np.dtype(dtype).newbyteorder("<")).tobytes()
        return {"dtype": dtype, "shape": value.shape, "base64": base64.b64encode(content).decode()}
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _narrowest(values: np.ndarray) -> str:
    if values.dtype.kind == "f":
        return (
            "float64"
            if isinstance(values, Precise) or (abs(values) > np.finfo(np.float32).max).any()
            else "float32"
        )
    low, high = values.min(initial=0), values.max(initial=0)
    return next(name for name in _WHOLE_TYPES if np.iinfo(name).min <= low and high <= np.iinfo(name).max)


def _restored(entry: dict[str, Any]) -> Any:
    if entry.keys() != {"dtype", "shape", "base64"}:
        return entry
    dtype = np.dtype(entry["dtype"]).newbyteorder("<")
    return np.frombuffer(base64.b64decode(entry["base64"]), dtype).reshape(entry["shape"])
