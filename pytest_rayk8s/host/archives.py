"""Unpacking what was downloaded."""

from __future__ import annotations

import gzip
import io
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

#: What reading a damaged archive raises.
DAMAGED = (EOFError, zlib.error, gzip.BadGzipFile, tarfile.TarError, zipfile.BadZipFile)


class Member(NamedTuple):
    #: Its path below the archive's one top folder.
    parts: tuple[str, ...]
    content: bytes
    executable: bool

    def write_under(self, folder: Path) -> None:
        target = folder.joinpath(*self.parts)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(self.content)
        if self.executable:
            target.chmod(0o755)


def members(archive: bytes) -> Iterator[Member]:
    """Yield the plain files of a zip or tar.gz archive. Any that would land outside its folder is skipped."""
    read = _in_zip if archive.startswith(b"PK") else _in_tar
    for member in read(archive):
        if member.parts and ".." not in member.parts:
            yield member


def _in_tar(archive: bytes) -> Iterator[Member]:
    # Unpacked whole, because only gzip's last bytes prove that none are missing.
    with tarfile.open(fileobj=io.BytesIO(gzip.decompress(archive))) as tar:
        for member in tar:
            content = tar.extractfile(member) if member.isfile() else None
            if content:
                yield Member(_below_top(member.name), content.read(), bool(member.mode & 0o100))


def _in_zip(archive: bytes) -> Iterator[Member]:
    with zipfile.ZipFile(io.BytesIO(archive)) as zipped:
        for member in zipped.infolist():
            if not member.is_dir():
                mode = member.external_attr >> 16
                yield Member(_below_top(member.filename), zipped.read(member), bool(mode & 0o100))


def _below_top(name: str) -> tuple[str, ...]:
    return PurePosixPath(name).parts[1:]
