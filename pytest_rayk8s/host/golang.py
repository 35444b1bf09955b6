"""Operators from their Go modules, which Go checks against its checksum database."""

from __future__ import annotations

import json
import platform
import shutil
import sys
import tempfile
from pathlib import Path

from ..errors import SetupError
from .cache import cached, progress
from .processes import environment, run, tail
from .programs import program

_FLAGS = ("-mod=mod", "-trimpath", "-buildvcs=false", "-gcflags=all=-dwarf=false", "-ldflags=-s -w")
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())


def _go_environment(**extra: str) -> dict[str, str]:
    # GOROOT belongs to whichever Go is on PATH, and a workspace would swap the module's dependencies.
    return environment(GOROOT="", GOWORK="off", GOFLAGS="", CGO_ENABLED="0", **extra)


def _download(module: str, version: str) -> Path:
    with tempfile.TemporaryDirectory() as outside_any_module:
        command: list[str | Path] = [program("go"), "mod", "download", "-json", f"{module}@{version}"]
        result = run(command, timeout=900, env=_go_environment(), cwd=Path(outside_any_module), check=False)
    answer = json.loads(result.stdout) if result.stdout.startswith("{") else {}
    if "Dir" not in answer:
        cause = tail(answer.get("Error") or result.stderr, 6)
        raise SetupError(f"the Go module {module}@{version} cannot be fetched:\n{cause}")
    return Path(answer["Dir"])


def _copy(source: Path, target: Path) -> None:
    """Go keeps its modules read-only, which a copy must not inherit."""
    target.mkdir(exist_ok=True)
    for path in sorted(source.rglob("*")):
        copy = target / path.relative_to(source)
        if path.is_dir():
            copy.mkdir()
        else:
            shutil.copyfile(path, copy)


def module_config(module: str, version: str) -> Path:
    """A folder that holds the module's `config` folder."""

    def fill(folder: Path) -> None:
        source = _download(module, version) / "config"
        if not source.is_dir():
            raise SetupError(f"the Go module {module}@{version} has no config folder")
        _copy(source, folder / "config")

    return cached("modules", f"{module}@{version}", fill)


def build(module: str, version: str, package: str, system: str = sys.platform) -> Path:
    def fill(folder: Path) -> None:
        progress.info("building %s@%s (once; it takes 2 to 5 minutes on 2 cores)", module, version)
        source = folder / "source"
        # A module with `replace` directives builds only as the main module.
        _copy(_download(module, version), source)
        command: list[str | Path] = [program("go"), "build", *_FLAGS, "-o", folder / "manager", package]
        run(command, timeout=3600, env=_go_environment(GOOS=system, GOARCH=ARCHITECTURE), cwd=source)
        shutil.rmtree(source)

    return cached("operators", f"{module}@{version}-{package}-{system}-{ARCHITECTURE}", fill) / "manager"
