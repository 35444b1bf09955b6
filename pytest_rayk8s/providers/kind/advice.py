"""What to tell a user whose engine answers, but cannot run kind."""

from __future__ import annotations

import re

from ...errors import SetupError
from .engine import Engine

_REMEDIES = (
    (
        r"cgroup v2|Delegate=yes",
        "a rootless engine needs cgroup v2 with delegation: see kind's page on rootless providers",
    ),
    (r"no space left on device", "free some disk space, for instance with `{engine} system prune`"),
    (
        r"too many open files|inotify",
        "raise the sysctls fs.inotify.max_user_instances and fs.inotify.max_user_watches",
    ),
    (
        r"cannot pull it|failed to pull image",
        "pull that image, or name another with --rayk8s-image node=IMAGE",
    ),
    (
        r"validate the identity of the API Server",
        "a worker must find the control plane by its name, for which Podman needs aardvark-dns or dnsname",
    ),
    (
        r"(?i:permission denied|not permitted|privileged)|could not find a log line",
        "the engine must be able to run privileged containers",
    ),
)


def cannot_create(engine: Engine, error: SetupError) -> SetupError:
    remedy = _remedy_for(str(error))
    return SetupError(
        f"{engine.name} answers, but kind cannot make a cluster on it: {error}\n"
        f"  hint: {remedy.format(engine=engine.name)}. "
        "Or use --rayk8s-provider embedded, which needs no engine."
    )


def _remedy_for(message: str) -> str:
    for pattern, remedy in _REMEDIES:
        if re.search(pattern, message):
            return remedy
    return "see whether `kind create cluster` works by itself"
