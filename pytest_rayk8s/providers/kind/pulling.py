"""Pulling with the user's engine, which has their logins, mirrors and CAs, and keeps what it pulls."""

from __future__ import annotations

import hashlib
import re
import subprocess
import tempfile
import time
from pathlib import Path

import filelock
import tenacity

from ...errors import SetupError
from ...host.cache import progress, state_folder
from ...host.processes import Child, end_of
from .engine import Engine
from .images import full_name, id_in

_TIMEOUT = 3600
_REPORT_EVERY = 15
_ATTEMPTS = 4
_TRANSIENT = re.compile(
    r"\b50[0234]\b|Bad Gateway|Service Unavailable|connection reset|unexpected EOF|: EOF|handshake timeout"
)


class PullFailed(SetupError):
    """The engine could not get an image."""


def ensure_held(engine: Engine, image: str) -> str:
    """The image's id in the engine. A registry is asked only if the engine lacks it."""
    held = id_in(engine, image)
    if held:
        return held
    if image.startswith("localhost/"):
        raise PullFailed(f"{engine.name} does not hold the image {image}; build it first")
    locks = state_folder() / "locks"
    locks.mkdir(parents=True, exist_ok=True)
    # Workers of one run ask for the same image at the same time.
    with filelock.FileLock(locks / f"pull-{hashlib.sha256(image.encode()).hexdigest()[:16]}"):
        if not id_in(engine, image):
            progress.info("pulling %s with %s (once)", image, engine.name)
            _pull(engine, image)
    return id_in(engine, image)


def held_or_left_to_nodes(engine: Engine, image: str) -> str:
    """Like `ensure_held`, but empty if the engine cannot pull. A node may have a mirror or a pull secret."""
    if "@" in image:
        # A saved copy has another digest, so a pod that names one could not use it.
        return id_in(engine, image)
    try:
        return ensure_held(engine, image)
    except PullFailed as failure:
        progress.info("%s; the nodes will try", failure)
        return ""


def _is_transient(error: BaseException) -> bool:
    if not isinstance(error, PullFailed):
        return False
    # Only the engine's own words count, since an image may well be called `app:500`.
    _, _, cause = str(error).partition("pull it:")
    return bool(_TRANSIENT.search(cause))


@tenacity.retry(
    retry=tenacity.retry_if_exception(_is_transient),
    stop=tenacity.stop_after_attempt(_ATTEMPTS),
    wait=tenacity.wait_exponential(),
    reraise=True,
)
def _pull(engine: Engine, image: str) -> None:
    with tempfile.NamedTemporaryFile() as output:
        # Podman would ask which registry a short name means. To a node it means Docker Hub.
        command = [engine.name, "pull", "--", full_name(image)]
        child = Child(command, engine.users_env, stdout=output, stderr=subprocess.STDOUT)
        try:
            code = _follow(child, image, Path(output.name))
        finally:
            child.stop()
        if code != 0:
            cause = f"no end after {_TIMEOUT} s" if code is None else _last_line(Path(output.name))
            raise PullFailed(f"{engine.name} does not hold the image {image}, and cannot pull it: {cause}")


def _follow(child: Child, image: str, output: Path) -> int | None:
    """Report on a pull until it ends, and give its exit code. None if it never does."""
    began = time.monotonic()
    while time.monotonic() - began < _TIMEOUT:
        try:
            return child.process.wait(_REPORT_EVERY)
        except subprocess.TimeoutExpired:
            progress.info(
                "still pulling %s after %.0f s: %s", image, time.monotonic() - began, _last_line(output)
            )
    return None


def _last_line(output: Path) -> str:
    _, _, line = end_of(output).strip().rpartition("\n")
    # The query of a blob's address holds a signature, which must not reach a log.
    without_queries = re.sub(r"\?[^\s\"]+", "", line)
    return without_queries[:500]
