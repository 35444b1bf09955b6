"""Finding a program: on PATH if a fitting one is there, otherwise from conda-forge."""

from __future__ import annotations

import re
import shutil
import sys
from pathlib import Path

from ..errors import SetupError
from .cache import cache_folder, cached, progress
from .processes import run, tail

DEFAULT_KUBERNETES = "1.34.3"
#: The control planes that conda-forge has.
EMBEDDED_VERSIONS = ("1.34.3", "1.33.4", "1.32.3", "1.31.4", "1.30.3")
CONTROL_PLANE = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
_PACKAGES = {
    "etcd": "etcd>=3.4.16,<3.7",
    "kubectl": f"kubernetes-client={DEFAULT_KUBERNETES}",
    "kind": "kubernetes-kind=0.31.0",
    "helm": "kubernetes-helm",
    "go": "go-nocgo>=1.26",
}
# Go 1.21 and later can fetch the toolchain that a module asks for, but may be told not to.
_OLDEST = {"go": ("version", (1, 26)), "kind": ("version", (0, 27)), "etcd": ("--version", (3, 4))}


def program(name: str) -> Path:
    return on_path(name) or from_conda_forge(_PACKAGES[name]) / name


def on_path(name: str) -> Path | None:
    found = shutil.which(name)
    if found and name in _OLDEST:
        flag, oldest = _OLDEST[name]
        if _version_of(found, flag) < oldest:
            return None
    return Path(found).absolute() if found else None


def control_plane(version: str) -> dict[str, Path]:
    """The control plane's programs, of this version or, given none, of any."""
    found = {name: Path(path).absolute() for name in CONTROL_PLANE if (path := shutil.which(name))}
    wanted = tuple(map(int, version.split("."))) if version else ()
    if (
        len(found) == len(CONTROL_PLANE)
        and _version_of(found["kube-apiserver"], "--version")[: len(wanted)] == wanted
    ):
        return found
    if f"{DEFAULT_KUBERNETES}.".startswith(f"{version}.") or not version:
        version = DEFAULT_KUBERNETES
    folder = from_conda_forge(f"kubernetes-server={version}")
    return {name: folder / name for name in CONTROL_PLANE}


def _version_of(path: str | Path, flag: str) -> tuple[int, ...]:
    match = re.search(r"(\d+)\.(\d+)(?:\.(\d+))?", run([path, flag], timeout=30, check=False).stdout)
    return tuple(int(part or 0) for part in match.groups()) if match else ()


def from_conda_forge(spec: str) -> Path:
    def install(prefix: Path) -> None:
        progress.info("fetching %s from conda-forge (once)", spec)
        # In a process of its own, so that an interruption ends its threads and it needs no event loop.
        command = [
            sys.executable,
            "-m",
            f"{__package__}.conda",
            spec,
            str(prefix),
            str(cache_folder() / "packages"),
        ]
        result = run(command, timeout=1800, check=False)
        if result.returncode:
            raise SetupError(f"{spec} cannot be fetched from conda-forge:\n{tail(result.stderr, 8)}")

    return cached("programs", spec, install) / "bin"
