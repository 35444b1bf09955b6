"""What happens to the SDK's requests on their way to the API server."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from .. import fields
from ..errors import Rejected
from ..fields import Object
from ..kube.transport import refusal_from

_IN_NAMESPACE = re.compile(r"(?<=/namespaces/)[^/?]+(?=/)")


class Requests:
    """Redirects the SDK's requests to one namespace, and records refusals.

    `prepare` may edit each object before it is sent. `made` is told of each object that was created.
    """

    def __init__(
        self, namespace: str, prepare: Callable[[Object], None], made: Callable[[Object], None]
    ) -> None:
        self.namespace = namespace
        #: Namespaces that the test's code names, and that stand for ours.
        self.aliases = {"default"}
        self._prepare = prepare
        self._made = made
        self._refusals: list[Rejected] = []
        self._force = False
        #: The body of the last apply that succeeded, by path.
        self._last_applied: dict[str, str] = {}

    @contextlib.contextmanager
    def raising_refusals(self, force: bool) -> Iterator[None]:
        """Raise the block's first refusal. The SDK prints most of them, and returns as if all were well."""
        self._refusals = []
        self._force = force
        try:
            yield
        except Exception:
            if not self._refusals:
                raise
        finally:
            self._force = False
        if self._refusals:
            raise self._refusals[0]

    def send(self, send: Callable[..., Any], method: str, url: str, **options: Any) -> Any:
        url = _IN_NAMESPACE.sub(self._real_namespace, url, count=1)
        path = url.partition("?")[0]
        applying = "apply-patch" in str(options.get("headers"))
        body = options.get("body")
        if body:
            body = self._edited(body)
            options["body"] = body
        if applying and self._force:
            url = re.sub(r"force=\w+&?", "", url).rstrip("&") + "&force=true"
        response = send(method, url, **options)
        if response.status == 409 and applying and self._last_applied.get(path) == body:
            conflicts = refusal_from(response.status, response.data).conflicts
            # Kueue has taken over fields of a manifest that has not changed, so there is nothing to do.
            if conflicts and all(manager.startswith("kueue") for manager, _ in conflicts):
                return send("GET", path, **{**options, "body": None})
        is_denied = response.status in (401, 403)
        is_failed_write = response.status >= 400 and method != "GET"
        if is_denied or is_failed_write:
            self._record_refusal(method, path, refusal_from(response.status, response.data))
        elif applying:
            self._last_applied[path] = body or ""
        if response.status == 201:
            self._made(json.loads(response.data))
        return response

    def _real_namespace(self, match: re.Match[str]) -> str:
        return self.namespace if match[0] in self.aliases else match[0]

    def _record_refusal(self, method: str, path: str, refusal: Rejected) -> None:
        # The SDK looks at things that it can do without, and deletes things that may not be there.
        is_needed = method != "GET" or path.endswith("/rayclusters")
        is_already_gone = method == "DELETE" and refusal.status == 404
        if is_needed and not is_already_gone:
            self._refusals.append(refusal)

    def _edited(self, body: Any) -> Any:
        try:
            obj = json.loads(body)
        except (ValueError, TypeError):
            return body
        if fields.text(obj, "metadata.namespace") in self.aliases:
            obj["metadata"]["namespace"] = self.namespace
        if fields.text(obj, "kind"):
            self._prepare(obj)
        return json.dumps(obj)
