"""Finding the user's own programs."""

from __future__ import annotations

import re
import shutil
from pathlib import Path

from .processes import environment, run

#: For each program of which some versions are too old: the argument that prints it, and the oldest that fits.
OLDEST = {"go": ("version", (1, 26)), "kind": ("version", (0, 27)), "etcd": ("--version", (3, 4))}


def on_path(name: str) -> Path | None:
    """The program `name`, unless PATH has none or one that is too old."""
    found = shutil.which(name)
    if not found:
        return None
    if name in OLDEST:
        argument, oldest = OLDEST[name]
        if version_of(found, argument) < oldest:
            return None
    return Path(found).absolute()


def version_of(program: str | Path, argument: str) -> tuple[int, ...]:
    """The version that `program` prints when given `argument`; empty if it prints none."""
    # Inside a module, Go would otherwise answer for the version that the module asks for.
    output = run([program, argument], timeout=30, env=environment(GOTOOLCHAIN="local"), check=False).stdout
    match = re.search(r"(\d+)\.(\d+)(?:\.(\d+))?", output)
    if not match:
        return ()
    return tuple(int(part or 0) for part in match.groups())
