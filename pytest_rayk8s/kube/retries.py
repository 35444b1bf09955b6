"""Which failures are worth another attempt, and how long to pause before it."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeVar

import tenacity
import urllib3

from ..errors import Rejected, Unreachable
from . import deadline
from .tunnel import ProxyRefused

SHORTEST_ATTEMPT = 0.05
_DAY = 86400
# The second is how urllib3 1 puts it.
_BAD_CERTIFICATE = re.compile(r"CERTIFICATE_VERIFY_FAILED|hostname '.*' doesn't match")
_BACK_OFF = tenacity.wait_exponential(multiplier=0.04, max=1)
T = TypeVar("T")


class Busy(Rejected):
    """A refusal with a Retry-After of this many seconds."""

    seconds = 0.0


def is_transient(error: BaseException) -> bool:
    """Whether the same request may succeed a moment later."""
    if isinstance(error, Rejected):
        # A manifest that does not fit its schema is a 500 too, and will not fit next time either.
        mistyped = "failed to create typed" in str(error)
        return error.status == 429 or (error.status >= 500 and not mistyped)
    if isinstance(error, ProxyRefused):
        return False
    return isinstance(error, Unreachable) and not _BAD_CERTIFICATE.search(str(error))


def with_retry_after(refusal: Rejected, retry_after: str | None) -> Rejected:
    """Turn a transient refusal into a `Busy`, if `retry_after` holds seconds or a date."""
    if not retry_after or not is_transient(refusal):
        return refusal
    try:
        seconds = urllib3.Retry().parse_retry_after(retry_after)
    except (urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        return refusal
    busy = Busy(refusal.args[0], refusal.status, refusal.reason, refusal.conflicts)
    busy.seconds = min(seconds, _DAY)
    return busy


def asked_pause(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return error.seconds if isinstance(error, Busy) else 0.0


def until_deadline(attempt: Callable[[], T], after: Callable[[BaseException], bool]) -> T:
    """Call `attempt` again after each failure that `after` accepts, until the deadline is near."""

    def pause(state: tenacity.RetryCallState) -> float:
        return max(_BACK_OFF(state), asked_pause(state))

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(after),
        stop=lambda state: deadline.left() < pause(state) + SHORTEST_ATTEMPT,
        wait=pause,
        reraise=True,
    )
    return retrying(attempt)
