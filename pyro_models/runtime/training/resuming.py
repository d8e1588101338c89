"""Saved work is carried on only under the settings that began it."""

import os
from collections.abc import Mapping
from typing import Any

from pyro_models.errors import InputError


def changed_setting(saved: Mapping[str, Any], now: Mapping[str, Any]) -> str | None:
    """The first of `now` that differs, as "NAME was A, and is now B". Both are as JSON gives them."""
    for name, value in now.items():
        if (before := saved.get(name)) != value:
            nested = isinstance(before, dict) and isinstance(value, dict) and changed_setting(before, value)
            return f"{name}.{nested}" if nested else f"{name} was {before}, and is now {value}"
    return None


def check_resumable(folder: str | os.PathLike[str], saved: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    if change := changed_setting(saved, now):
        raise InputError(f"cannot resume {folder}: its {change}; delete it to start afresh")
