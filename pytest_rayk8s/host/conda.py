"""`python -m pytest_rayk8s.host.conda SPEC PREFIX CACHE` installs one package from conda-forge."""

from __future__ import annotations

import asyncio
import os
import re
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
async def _install(spec: str, prefix: Path, cache: Path) -> None:
    gateway = rattler.Gateway(cache_dir=cache / "repodata")
    virtual = rattler.VirtualPackage.detect()
    try:
        records = await rattler.solve(["conda-forge"], [spec], gateway=gateway, virtual_packages=virtual)
    except SolverError:
        name = re.split(r"[=<>]", spec)[0]
        found = await gateway.query(["conda-forge"], [rattler.Platform.current()], [name], recursive=False)
        versions = sorted({record.version for records in found for record in records})
        newest = {str(version).rsplit(".", 1)[0]: str(version) for version in versions}
        raise SolverError(
            f"no such version; it has {', '.join(list(newest.values())[-8:]) or 'none'}"
        ) from None
    # Installed files are links to the unpacked ones, so a kept package would bring back their damage.
    with tempfile.TemporaryDirectory(dir=prefix) as unpacked:
        await rattler.install(records, prefix, cache_dir=Path(unpacked), show_progress=False)


def main() -> None:
    status = 0
    try:
        asyncio.run(_install(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])))
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        status = 1
    # rattler's threads can crash an interpreter that is shutting down.
    os._exit(status)


if __name__ == "__main__":
    main()
