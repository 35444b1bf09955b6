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


# Older pytest compares a fixture's parameters by identity.
choice = functools.cache(Choice)
