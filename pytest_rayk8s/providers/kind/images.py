"""Images as archives: saved from the engine, or made from one program."""

from __future__ import annotations

import hashlib
import io
import json
import tarfile
from pathlib import Path

from ...errors import SetupError
from ...host import elf
from ...host.golang import ARCHITECTURE
from .engine import Engine

CTR = ("ctr", "--namespace=k8s.io", "images")
_SOURCE = "rayk8s.dev/source"


def id_in(engine: Engine, image: str) -> str:
    """Empty if the engine does not hold it."""
    result = engine.run("image", "inspect", "--format", "{{.Id}}", "--", image, check=False)
    return "" if result.returncode else result.stdout.strip().removeprefix("sha256:")


def save(engine: Engine, image: str, archive: Path) -> None:
    # Docker's containerd store would list platforms whose layers it lacks. Older engines have no such flag.
    one_platform = ["--platform", f"linux/{ARCHITECTURE}"]
    if engine.run("save", *one_platform, "-o", archive, "--", image, timeout=1800, check=False).returncode:
        engine.run("save", "-o", archive, "--", image, timeout=1800)


def listed_on(engine: Engine, node: str) -> dict[str, list[str]]:
    """By full name, the cells of each image's row in containerd's list."""
    listing = map(str.split, engine.run("exec", node, *CTR, "list").stdout.splitlines())
    return {cells[0]: cells for cells in listing if len(cells) > 2}


def can_take_images(engine: Engine, node: str) -> bool:
    """Whether the node's container runs, and containerd in it answers."""
    return engine.run("exec", node, "ctr", "version", check=False).returncode == 0


def is_on(engine: Engine, node: str, image: str, id: str) -> bool:
    """Whether the node has this very image under this name."""
    rows = listed_on(engine, node)
    row = rows.get(full_name(image))
    if not row:
        return False
    # Docker's id is the digest of the configuration in its old store, and of the manifest in its new one.
    same = {f"sha256:{id}", *rows.get(f"sha256:{id}", [])[2:3]}
    return row[2] in same or f"{_SOURCE}={id}" in row[-1]


def mark(engine: Engine, node: str, image: str, id: str) -> None:
    """Saving one platform of several gives another digest, so the source's id is noted on the copy."""
    engine.run("exec", node, *CTR, "label", full_name(image), f"{_SOURCE}={id}", check=False)


def full_name(image: str) -> str:
    """As containerd lists it."""
    first, slash, _ = image.partition("/")
    if not slash:
        image = f"docker.io/library/{image}"
    elif "." not in first and ":" not in first and first != "localhost":
        image = f"docker.io/{image}"
    return image if ":" in image.rpartition("/")[2] else f"{image}:latest"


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
    described = {"config.json": configuration, "manifest.json": manifest}
    archive.write_bytes(
        _tar({"layer.tar": layer, **{file: json.dumps(v).encode() for file, v in described.items()}})
    )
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
