"""This machine's system and processor, named as Go, releases and images name them."""

from __future__ import annotations

import platform
from typing import NamedTuple

from ..errors import SetupError

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
NEEDS_POSIX = "platforms need Linux or macOS; on Windows, run pytest inside WSL"


class Machine(NamedTuple):
    system: str
    architecture: str

    def __str__(self) -> str:
        return f"{self.system}-{self.architecture}"


def this_machine() -> Machine:
    processor = platform.machine().lower()
    return Machine(platform.system().lower(), _ARCHITECTURES.get(processor, processor))


def is_posix() -> bool:
    """Whether this system has the file locks and process groups that our clean-up needs."""
    try:
        import fcntl  # noqa: F401
    except ImportError:
        return False
    return True


def require_posix() -> None:
    if not is_posix():
        raise SetupError(NEEDS_POSIX)
