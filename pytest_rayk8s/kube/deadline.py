"""One deadline for all the requests that a call makes, however deep they lie."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Iterator
from contextvars import ContextVar

_deadline: ContextVar[float] = ContextVar("rayk8s_deadline", default=math.inf)


def left(at_most: float = math.inf) -> float:
    """Return the seconds until the current deadline, or 0 once it has passed."""
    return max(0.0, min(at_most, _deadline.get() - time.monotonic()))


@contextlib.contextmanager
def within(seconds: float | None) -> Iterator[None]:
    """End the block's requests after `seconds`, or at an earlier deadline that is already set."""
    with afresh(left(math.inf if seconds is None else seconds)):
        yield


@contextlib.contextmanager
def afresh(seconds: float) -> Iterator[None]:
    """Give the block's requests `seconds`, even if an earlier deadline has passed."""
    token = _deadline.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)
