"""`python -m pytest_rayk8s.host.conda SPEC PREFIX CACHE` installs one package from conda-forge.

Standard input may hold the URL of a mirror.
"""

from __future__ import annotations

import asyncio
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import rattler
import tenacity
from rattler.exceptions import SolverError


@tenacity.retry(
    retry=tenacity.retry_if_not_exception_type(SolverError),
    stop=tenacity.stop_after_attempt(3),
    wait=tenacity.wait_exponential(),
    reraise=True,
)
async def _install(channel: str, spec: str, prefix: Path, index: Path, unpacked: Path) -> None:
    gateway = rattler.Gateway(cache_dir=index)
    virtual = rattler.VirtualPackage.detect()
    try:
        records = await rattler.solve([channel], [spec], gateway=gateway, virtual_packages=virtual)
    except SolverError:
        offered = await _recent_versions(gateway, channel, spec)
        raise SolverError(f"no such version; it has {', '.join(offered) or 'none'}") from None
    await rattler.install(records, prefix, cache_dir=unpacked, show_progress=False)


async def _recent_versions(gateway: rattler.Gateway, channel: str, spec: str) -> list[str]:
    """Return the newest patch of each of a package's last eight minor versions."""
    name = re.split(r"[=<>]", spec)[0]
    found = await gateway.query([channel], [rattler.Platform.current()], [name], recursive=False)
    newest = {}
    for version in sorted({record.version for records in found for record in records}):
        minor = str(version).rsplit(".", 1)[0]
        newest[minor] = str(version)
    return list(newest.values())[-8:]


def _install_from(mirror: str, spec: str, prefix: Path, cache: Path) -> None:
    # Installed files are links to the unpacked ones, so a kept package would bring back their damage.
    with tempfile.TemporaryDirectory(dir=prefix) as scratch:
        # The index and conda-meta hold the channel's URL, and a mirror's may hold a password.
        index = Path(scratch if mirror else cache, "repodata")
        asyncio.run(_install(mirror or "conda-forge", spec, prefix, index, Path(scratch, "packages")))
    shutil.rmtree(prefix / "conda-meta")


def main() -> None:
    status = 0
    try:
        _install_from(sys.stdin.read(), sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        status = 1
    # rattler's threads can crash an interpreter that is shutting down.
    os._exit(status)


if __name__ == "__main__":
    main()
