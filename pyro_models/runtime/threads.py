"""Pyro's stack of handlers and torch's random state belong to the process, so threads take turns."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_TURN = threading.RLock()


@contextmanager
def in_turn() -> Iterator[None]:
    """Wait until no other thread is in such a block. It also decorates a function."""
    with _TURN:
        yield
