"""What bubblewrap is told, and whether it works on this machine."""

from __future__ import annotations

import functools
import sys
from pathlib import Path
from typing import NamedTuple

from ....errors import SetupError
from ....host.machine import this_machine
from ....host.processes import run
from ....host.programs import program

_PYTHON = str(Path(sys.executable).resolve())
#: Isolated from the user's settings and packages, which also makes it start sooner.
PYTHON_COMMAND = (_PYTHON, "-I", "-S")
_USE_KIND = "use --rayk8s-provider kind"
#: Settings of the kernel that forbid user namespaces: the value that does, and one that allows them.
_KERNEL_SETTINGS = {
    "kernel.apparmor_restrict_unprivileged_userns": ("1", "0"),
    "kernel.unprivileged_userns_clone": ("0", "1"),
    "user.max_user_namespaces": ("0", "15000"),
}


class Obstacle(NamedTuple):
    """Why operators cannot be isolated here."""

    reason: str
    remedy: str


def command(bubblewrap: str | Path, user: int = 65532) -> list[str]:
    """The start of a command that runs a program with none of the user's files, processes or network."""
    words = [str(bubblewrap), "--unshare-user", "--unshare-net", "--unshare-pid", "--unshare-ipc"]
    words += ["--unshare-uts", "--uid", str(user), "--gid", str(user), "--cap-drop", "ALL"]
    words += ["--as-pid-1", "--die-with-parent"]
    words += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    for folder in _system_folders():
        words += ["--ro-bind-try", folder, folder]
    return words


def _system_folders() -> list[str]:
    """What a program needs in order to start: shared libraries, and this Python for `inside.py`."""
    prefixes = ["/", "/usr", sys.base_prefix, str(Path(_PYTHON).parent.parent)]
    folders = [str(Path(prefix, name)) for prefix in prefixes for name in ("bin", "sbin", "lib", "lib64")]
    folders += ["/etc/ld.so.cache", "/etc/alternatives", "/usr/share/zoneinfo", "/nix/store"]
    # An operator may be a script of this virtual environment.
    folders += [str(Path(sys.prefix, name)) for name in ("bin", "lib", "lib64", "pyvenv.cfg")]
    return list(dict.fromkeys(folders))


@functools.cache
def obstacle() -> Obstacle | None:
    """Found by trying. It fetches bubblewrap if this machine has none."""
    if this_machine().system != "linux":
        return _NOT_LINUX
    try:
        bubblewrap = program("bwrap")
    except SetupError as error:
        return Obstacle(str(error), f"install bubblewrap, or {_USE_KIND}")
    result = run([*command(bubblewrap), *PYTHON_COMMAND, "-c", "import socket"], timeout=30, check=False)
    if not result.returncode:
        return None
    said = " ".join(result.stderr.split())
    known = known_obstacle()
    if known:
        return Obstacle(f"{known.reason} ({said})", known.remedy)
    return Obstacle(
        f"bubblewrap cannot make user namespaces here ({said})",
        f"allow user namespaces (a container needs --privileged for that), or {_USE_KIND}",
    )


def known_obstacle() -> Obstacle | None:
    """What can be told without bubblewrap."""
    if this_machine().system != "linux":
        return _NOT_LINUX
    for name, (forbidding, allowing) in _KERNEL_SETTINGS.items():
        setting = Path("/proc/sys", *name.split("."))
        if setting.exists() and setting.read_text().strip() == forbidding:
            return Obstacle(
                f"user namespaces are forbidden here by {name}={forbidding}",
                f"run `sudo sysctl {name}={allowing}`, or {_USE_KIND}",
            )
    return None


_NOT_LINUX = Obstacle("bubblewrap and user namespaces exist only on Linux", _USE_KIND)
