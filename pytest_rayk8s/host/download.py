"""Fetching a repository's tag as an archive."""

from __future__ import annotations

import gzip
import http.client
import io
import os
import tarfile
import urllib.error
import urllib.request
import zlib
from pathlib import Path, PurePosixPath
from urllib.parse import quote

import tenacity

from ..errors import SetupError
from .cache import cached, progress

_BROKEN = (OSError, EOFError, zlib.error, tarfile.TarError, http.client.HTTPException)


def repository_tag(repository: str, tag: str, *, timeout: float = 30, attempts: int = 4) -> Path:
    """A folder with the tag's files. RAYK8S_GITHUB_URL names another host for it."""
    host = os.environ.get("RAYK8S_GITHUB_URL", "https://github.com").rstrip("/")
    url = f"{host}/{repository}/archive/refs/tags/{quote(tag)}.tar.gz"

    def fill(folder: Path) -> None:
        progress.info("downloading %s %s (once)", repository, tag)
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_transient),
            stop=tenacity.stop_after_attempt(attempts),
            wait=tenacity.wait_exponential(multiplier=0.2),
            reraise=True,
        )
        try:
            retrying(_fetch, url, folder, timeout)
        except _BROKEN as error:
            raise SetupError(f"{repository} {tag} cannot be downloaded: {error}") from None

    return cached("sources", f"{repository}@{tag}", fill)


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, urllib.error.HTTPError):
        error.close()
        return error.code == 429 or error.code >= 500
    return isinstance(error, _BROKEN)


def _fetch(url: str, folder: Path, timeout: float) -> None:
    with urllib.request.build_opener().open(url, timeout=timeout) as response:
        # Unpacked whole, because only gzip's last bytes prove that none are missing.
        archive = gzip.decompress(response.read())
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        for member in tar:
            parts = PurePosixPath(member.name).parts[1:]
            content = tar.extractfile(member) if member.isfile() else None
            if content and parts and ".." not in parts and parts[0] != "vendor":
                target = folder.joinpath(*parts)
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(content.read())
