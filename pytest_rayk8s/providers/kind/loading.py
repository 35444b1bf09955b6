"""Putting an image's archive on a node. `kind load` refuses nodes that are newer than itself."""

from __future__ import annotations

import json
import re
import subprocess
import tarfile
import tempfile
from pathlib import Path

from ...errors import SetupError
from ...host.processes import Child, end_of, tail
from .engine import Engine
from .images import CTR, full_name, listed_on

_TIMEOUT = 1800
#: Where containerd 1 and 2 name the snapshotter that pods use.
_SNAPSHOTTER = re.compile(
    r"""\[plugins\.["']io\.containerd\.(?:grpc\.v1\.cri["']\.containerd|cri\.v1\.images["'])\]"""
    r"""(?:\n(?!\s*\[).*)*?\n\s*snapshotter = ["']([\w-]+)"""
)


def load(engine: Engine, node: str, archive: Path, image: str, *, unpack: bool = True) -> None:
    """Afterwards a pod on the node finds it under the name `image`."""
    options = ["--all-platforms", "--digests", _snapshotter_option(engine, node) if unpack else "--no-unpack"]
    _feed(engine, ["exec", "--privileged", "-i", node, *CTR, "import", *options, "-"], archive)
    names = [full_name(name) for name in _names_in(archive)]
    if names and full_name(image) not in names and "@" not in image:
        # Podman calls what it builds `localhost/…`.
        engine.run("exec", node, *CTR, "tag", "--force", names[0], full_name(image))


def unpack(engine: Engine, node: str, image: str) -> None:
    """Unpack an image that was loaded without that step. Otherwise its first pod would have to."""
    listed = listed_on(engine, node).get(full_name(image))
    if not listed:
        raise SetupError(f"{node} does not have the image {image}")
    command = ["ctr", "--namespace=k8s.io", "snapshots", "unpack", _snapshotter_option(engine, node)]
    engine.run("exec", "--privileged", node, *command, listed.digest, timeout=_TIMEOUT)


def _snapshotter_option(engine: Engine, node: str) -> str:
    configuration = engine.run("exec", node, "containerd", "config", "dump").stdout
    return f"--snapshotter={snapshotter_in(configuration)}"


def snapshotter_in(configuration: str) -> str:
    found = _SNAPSHOTTER.search(configuration)
    return found[1] if found else "overlayfs"


def _feed(engine: Engine, words: list[str], archive: Path) -> None:
    with archive.open("rb") as content, tempfile.NamedTemporaryFile() as output:
        child = Child([engine.name, *words], engine.env, stdin=content, stdout=output, stderr=output)
        try:
            if child.process.wait(_TIMEOUT):
                raise SetupError(f"an image cannot be loaded into a node:\n{tail(end_of(Path(output.name)))}")
        except subprocess.TimeoutExpired:
            raise SetupError(f"an image was not loaded into a node within {_TIMEOUT} s") from None
        finally:
            child.stop()


def _names_in(archive: Path) -> list[str]:
    with tarfile.open(archive) as tar:
        manifest = tar.extractfile("manifest.json")
        return list(json.load(manifest)[0].get("RepoTags") or ()) if manifest else []
