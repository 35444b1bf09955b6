"""Submitting and following jobs through a dashboard that has been forwarded to loopback."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import tenacity

from ..errors import Rejected, Unreachable
from ..fields import Object
from ..kube import deadline
from .dashboard import Dashboard
from .package import pack

_RETRY_SECONDS = 30


class JobApi:
    def __init__(self, url: str, token: str | None = None) -> None:
        self.dashboard = Dashboard(url, token)

    def close(self) -> None:
        self.dashboard.close()

    def submit(self, id: str, entrypoint: str, runtime_env: Mapping[str, Any]) -> None:
        environment = dict(runtime_env)
        excludes = environment.pop("excludes", ())
        if "working_dir" in environment:
            environment["working_dir"] = self._upload(environment["working_dir"], excludes, as_module=False)
        if "py_modules" in environment:
            environment["py_modules"] = [self._upload(m, excludes, True) for m in environment["py_modules"]]
        body = {"entrypoint": entrypoint, "submission_id": id, "runtime_env": environment}
        try:
            # A head is Ready a moment before its job agent is.
            self._patiently("POST", "/api/jobs/", json.dumps(body).encode())
        except Rejected as refusal:
            # An attempt whose answer was lost got through.
            if "already exists" not in str(refusal):
                raise

    def info(self, id: str, timeout: float = 2) -> Object:
        answer: Object = json.loads(self._request("GET", f"/api/jobs/{quote(id)}", timeout=timeout))
        return answer

    def read(self, path: str) -> Any:
        """The JSON at any other path."""
        return json.loads(self._patiently("GET", path))

    def logs(self, id: str) -> str:
        return str(json.loads(self._patiently("GET", f"/api/jobs/{quote(id)}/logs"))["logs"])

    def stop(self, id: str) -> None:
        self._patiently("POST", f"/api/jobs/{quote(id)}/stop")

    def _upload(self, source: str | Path, excludes: list[str], as_module: bool) -> str:
        if "://" in str(source):
            return str(source)
        name, archive = pack(Path(source), excludes, as_module)
        self._patiently("PUT", f"/api/packages/gcs/{name}", archive)
        return f"gcs://{name}"

    def _patiently(self, method: str, path: str, body: bytes | None = None) -> bytes:
        pause = tenacity.wait_exponential(multiplier=0.1, max=2)
        patience = tenacity.stop_after_delay(_RETRY_SECONDS)
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_transient),
            stop=lambda state: patience(state) or deadline.left() <= pause(state),
            wait=pause,
            reraise=True,
        )
        return retrying(self._request, method, path, body)

    def _request(self, method: str, path: str, body: bytes | None = None, timeout: float = 60) -> bytes:
        answer = self.dashboard.request(method, path, body=body, timeout=timeout)
        if answer.status >= 300:
            said = answer.text.strip()[-2000:]
            raise Rejected(f"Ray's dashboard answered {answer.status}: {said}", answer.status)
        return answer.content


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, Rejected):
        return error.status >= 500 and "already exists" not in str(error)
    return isinstance(error, Unreachable)
