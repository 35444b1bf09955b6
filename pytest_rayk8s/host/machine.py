"""Which system and processor this is, in Go's words, which are also those of releases and images."""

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
    """Whether there are the file locks and process groups on which our clean-up rests."""
    try:
        import fcntl  # noqa: F401
    except ImportError:
        return False
    return True


def require_posix() -> None:
    if not is_posix():
        raise SetupError(NEEDS_POSIX)
