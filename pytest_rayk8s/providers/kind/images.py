"""Images as archives: saved from the engine, or made from one program."""

from __future__ import annotations

import hashlib
import io
import json
import tarfile
from pathlib import Path
from typing import NamedTuple

from ...errors import SetupError
from ...host import elf
from ...host.golang import ARCHITECTURE
from .engine import Engine

CTR = ("ctr", "--namespace=k8s.io", "images")
_SOURCE = "rayk8s.dev/source"


def id_in(engine: Engine, image: str) -> str:
    """The image's id in the engine. Empty if the engine does not hold it."""
    result = engine.run("image", "inspect", "--format", "{{.Id}}", "--", image, check=False)
    if result.returncode != 0:
        return ""
    return result.stdout.strip().removeprefix("sha256:")


def save(engine: Engine, image: str, archive: Path) -> None:
    # Docker's containerd store would list platforms whose layers it lacks. Older engines have no such flag.
    one_platform = ["--platform", f"linux/{ARCHITECTURE}"]
    result = engine.run("save", *one_platform, "-o", archive, "--", image, timeout=1800, check=False)
    if result.returncode != 0:
        engine.run("save", "-o", archive, "--", image, timeout=1800)


class Listed(NamedTuple):
    digest: str
    labels: str


def listed_on(engine: Engine, node: str) -> dict[str, Listed]:
    """The images that containerd on the node has, by their full names."""
    listed = {}
    for row in engine.run("exec", node, *CTR, "list").stdout.splitlines():
        cells = row.split()
        if len(cells) > 2:
            listed[cells[0]] = Listed(digest=cells[2], labels=cells[-1])
    return listed


def can_take_images(engine: Engine, node: str) -> bool:
    """Whether the node's container runs, and containerd in it answers."""
    return engine.run("exec", node, "ctr", "version", check=False).returncode == 0


def is_on(engine: Engine, node: str, image: str, id: str) -> bool:
    """Whether the node has this very image under this name."""
    listed = listed_on(engine, node)
    by_name = listed.get(full_name(image))
    if not by_name:
        return False
    if f"{_SOURCE}={id}" in by_name.labels:
        return True
    # In Docker's containerd store, the id is the digest of the manifest.
    if by_name.digest == f"sha256:{id}":
        return True
    # In its classic store, the id is the digest of the configuration, which the node lists as another name.
    by_id = listed.get(f"sha256:{id}")
    return by_id is not None and by_id.digest == by_name.digest


def mark(engine: Engine, node: str, image: str, id: str) -> None:
    """Saving one platform of several gives another digest, so the source's id is noted on the copy."""
    engine.run("exec", node, *CTR, "label", full_name(image), f"{_SOURCE}={id}", check=False)


def full_name(image: str) -> str:
    """The name with its registry and tag, as containerd lists it."""
    first, slash, _ = image.partition("/")
    if not slash:
        image = f"docker.io/library/{image}"
    elif "." not in first and ":" not in first and first != "localhost":
        image = f"docker.io/{image}"
    has_tag = ":" in image.rpartition("/")[2]
    return image if has_tag else f"{image}:latest"


def from_program(name: str, program: Path, archive: Path) -> str:
    """Write an image that holds only `/manager` and an empty `/tmp`, and give its name."""
    _check_static(program)
    layer = _tar({"manager": program.read_bytes(), "tmp/": b""})
    digest = hashlib.sha256(layer).hexdigest()
    configuration = {
        "architecture": ARCHITECTURE,
        "os": "linux",
        "config": {"Entrypoint": ["/manager"], "User": "65532:65532", "WorkingDir": "/"},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
    }
    image = f"localhost/rayk8s/{name}:{digest[:12]}"
    manifest = [{"Config": "config.json", "RepoTags": [image], "Layers": ["layer.tar"]}]
    files = {
        "layer.tar": layer,
        "config.json": json.dumps(configuration).encode(),
        "manifest.json": json.dumps(manifest).encode(),
    }
    archive.write_bytes(_tar(files))
    return image


def _tar(files: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(content), 0o755
            if name.endswith("/"):
                member.type, member.mode = tarfile.DIRTYPE, 0o1777
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def _check_static(program: Path) -> None:
    advice = "build it with CGO_ENABLED=0 GOOS=linux"
    described = elf.describe(program)
    if not described:
        raise SetupError(f"{program} is not a 64-bit Linux program; {advice}")
    if described.needs_libraries:
        raise SetupError(f"{program} needs shared libraries, and its image has none; {advice}")
