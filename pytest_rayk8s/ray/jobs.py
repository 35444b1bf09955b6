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
    """A client for Ray's job API."""

    def __init__(self, url: str, token: str | None = None) -> None:
        self.dashboard = Dashboard(url, token)

    def close(self) -> None:
        self.dashboard.close()

    def submit(self, job_id: str, entrypoint: str, runtime_env: Mapping[str, Any]) -> None:
        environment = dict(runtime_env)
        excludes = environment.pop("excludes", ())
        if "working_dir" in environment:
            environment["working_dir"] = self._upload(environment["working_dir"], excludes, as_module=False)
        if "py_modules" in environment:
            modules = environment["py_modules"]
            environment["py_modules"] = [self._upload(each, excludes, as_module=True) for each in modules]
        body = {"entrypoint": entrypoint, "submission_id": job_id, "runtime_env": environment}
        try:
            # A head is Ready a moment before its job agent is.
            self._request_with_retries("POST", "/api/jobs/", json.dumps(body).encode())
        except Rejected as refusal:
            # "already exists" means that an earlier attempt got through, and only its answer was lost.
            if "already exists" not in str(refusal):
                raise

    def info(self, job_id: str, timeout: float = 2) -> Object:
        answer: Object = json.loads(self._request("GET", f"/api/jobs/{quote(job_id)}", timeout=timeout))
        return answer

    def read(self, path: str) -> Any:
        """Get the JSON at any path of the dashboard."""
        return json.loads(self._request_with_retries("GET", path))

    def logs(self, job_id: str) -> str:
        return str(json.loads(self._request_with_retries("GET", f"/api/jobs/{quote(job_id)}/logs"))["logs"])

    def stop(self, job_id: str) -> None:
        self._request_with_retries("POST", f"/api/jobs/{quote(job_id)}/stop")

    def _upload(self, source: str | Path, excludes: list[str], as_module: bool) -> str:
        """Upload a local path and return its URI in Ray. A source that is a URI already is left alone."""
        if "://" in str(source):
            return str(source)
        name, archive = pack(Path(source), excludes, as_module)
        self._request_with_retries("PUT", f"/api/packages/gcs/{name}", archive)
        return f"gcs://{name}"

    def _request_with_retries(self, method: str, path: str, body: bytes | None = None) -> bytes:
        pause = tenacity.wait_exponential(multiplier=0.1, max=2)
        has_retried_enough = tenacity.stop_after_delay(_RETRY_SECONDS)
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_transient),
            stop=lambda state: has_retried_enough(state) or deadline.left() <= pause(state),
            wait=pause,
            reraise=True,
        )
        return retrying(self._request, method, path, body)

    def _request(self, method: str, path: str, body: bytes | None = None, timeout: float = 60) -> bytes:
        answer = self.dashboard.request(method, path, body=body, timeout=timeout)
        if answer.status >= 300:
            detail = answer.text.strip()[-2000:]
            raise Rejected(f"Ray's dashboard answered {answer.status}: {detail}", answer.status)
        return answer.content


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, Rejected):
        return error.status >= 500 and "already exists" not in str(error)
    return isinstance(error, Unreachable)
