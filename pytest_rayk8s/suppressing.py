"""Going on after an error that need not stop us, without losing the error."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator

from .masking import Redactor, inert

logger = logging.getLogger("pytest_rayk8s")


@contextlib.contextmanager
def logged(attempt: str, *errors: type[Exception]) -> Iterator[None]:
    """Log these errors in place of raising them. `attempt` completes the words "could not"."""
    try:
        yield
    except errors as error:
        logger.info("%s", inert(Redactor().text(f"could not {attempt}: {error}")))
