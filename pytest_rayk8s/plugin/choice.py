"""Which platform a test runs on."""

from __future__ import annotations

import functools
from typing import NamedTuple

FIXTURE = "rayk8s_platform"


class Choice(NamedTuple):
    stack: str
    k8s: str
    #: The test that has the platform to itself.
    only_for: str = ""
    #: The `configure=` of its markers as a JSON list, the closest last.
    configure: str = ""
    #: kind's worker nodes, if a marker asks for some.
    workers: int = 0


@functools.cache
def choice(wanted: Choice) -> Choice:
    """The same object for equal choices, because older pytest compares a fixture's parameters by identity."""
    return wanted
