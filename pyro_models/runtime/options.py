"""Checks on numeric options, whose errors name the option."""

import math
from numbers import Integral, Real

from pyro_models.errors import InputError


def check_whole(name: str, value: object, minimum: int, maximum: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not minimum <= int(value) <= maximum:
        span = f"of at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"
        raise InputError(f"{name} must be a whole number {span}, not {value!r}")


def check_not_negative(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a finite number of at least 0, not {value!r}")


def check_positive(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a finite number above 0, not {value!r}")
