"""A local folder as the archive that Ray unpacks on its nodes."""

from __future__ import annotations

import hashlib
import io
import os
import zipfile
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

from ..errors import BadInput

_NEVER = (".git", "__pycache__", ".venv", "venv", "rayk8s-artifacts")
# The dashboard's own limit on a request.
_MOST_BYTES = 100 * 1024**2


def pack(source: Path, excludes: Sequence[str], as_module: bool) -> tuple[str, bytes]:
    """The archive and a name that follows from its content. A module keeps its folder."""
    if not source.is_dir() and not (as_module and source.is_file()):
        raise BadInput(f"{source.absolute()} is not a folder, so it cannot be sent to Ray")
    source = source.resolve()
    top = source.name if as_module else ""
    files = [source] if source.is_file() else sorted(_files(source, [*_NEVER, *excludes]))
    if (size := sum(file.stat().st_size for file in files)) > _MOST_BYTES:
        raise BadInput(
            f"{source} holds {size >> 20} MiB and Ray takes {_MOST_BYTES >> 20}; "
            "leave files out with runtime_env={'excludes': [...]}"
        )
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for file in files:
            member = zipfile.ZipInfo(Path(top, file.relative_to(source)).as_posix())
            member.external_attr = file.stat().st_mode << 16
            archive.writestr(member, file.read_bytes(), zipfile.ZIP_DEFLATED)
    return f"_ray_pkg_{hashlib.sha256(buffer.getvalue()).hexdigest()[:16]}.zip", buffer.getvalue()


def _files(root: Path, patterns: Sequence[str]) -> Iterator[Path]:
    def wanted(path: Path) -> bool:
        forms = (path.name, path.relative_to(root).as_posix())
        return not any(fnmatch(form, pattern.strip("/")) for form in forms for pattern in patterns)

    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if wanted(Path(folder, name))]
        yield from (path for name in names if (path := Path(folder, name)).is_file() and wanted(path))
