"""Which platform a test runs on."""

from __future__ import annotations

import functools
from typing import NamedTuple

FIXTURE = "rayk8s_platform"


class Choice(NamedTuple):
    stack: str
    k8s: str
    #: For a dedicated platform, the node ID of the one test that uses it.
    only_for: str = ""
    #: The `configure=` arguments of the test's markers, as a JSON list with the closest marker last.
    configure: str = ""
    #: kind's worker nodes, if a marker asks for some.
    workers: int = 0


@functools.cache
def interned(choice: Choice) -> Choice:
    """The same object for equal choices, because older pytest compares a fixture's parameters by identity."""
    return choice
