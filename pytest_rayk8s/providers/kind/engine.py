"""The container engine."""

from __future__ import annotations

import functools
import os
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from ...host.processes import environment, run
from ...kube.connection import is_loopback

#: What decides which engine a command reaches.
_ADDRESS = ("DOCKER_HOST", "DOCKER_CONTEXT", "CONTAINER_HOST", "CONTAINER_CONNECTION")


@dataclass(frozen=True)
class Engine:
    name: str
    address: Mapping[str, str]

    @property
    def env(self) -> dict[str, str]:
        # kind hands proxy variables to its nodes, whose loopback is not ours.
        kept = {name: value for name, value in environment().items() if not _is_loopback_proxy(name, value)}
        kept = {name: value for name, value in kept.items() if name not in _ADDRESS}
        return {**kept, **self.address, "KIND_EXPERIMENTAL_PROVIDER": self.name}

    def run(
        self, *words: str | Path, timeout: float = 60, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        return run([self.name, *words], timeout=timeout, env=self.env, check=check)


def _is_loopback_proxy(name: str, value: str) -> bool:
    host = (
        urlsplit(value if "//" in value else f"//{value}").hostname if name.lower().endswith("_proxy") else ""
    )
    return name.lower() != "no_proxy" and is_loopback(host or "")


@functools.cache
def find_engine() -> Engine | None:
    """Docker or Podman, whichever answers first in that order; KIND_EXPERIMENTAL_PROVIDER names one."""
    address = {name: os.environ[name] for name in _ADDRESS if name in os.environ}
    wanted = os.environ.get("KIND_EXPERIMENTAL_PROVIDER")
    for name in [wanted] if wanted else ["docker", "podman"]:
        engine = Engine(name, address)
        if shutil.which(name) and engine.run("ps", "--quiet", timeout=20, check=False).returncode == 0:
            return engine
    return None
