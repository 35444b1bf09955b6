"""HTTP to the API server: deadlines, retries of passing failures, and refusals as `Rejected`."""

from __future__ import annotations

import contextlib
import json
import re
import socket
import ssl
import time
from collections.abc import Iterator, Mapping
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlencode, urlsplit

import tenacity
import urllib3

from .. import fields
from ..errors import Rejected, Unreachable
from .connection import Connection

DEFAULT_TIMEOUT = 30.0
Query = Mapping[str, Any]
# A cluster's clock counts as ours unless it is further off than its one-second stamps can explain.
_SKEW = 3.0


class Stream:
    """A response that is read as it comes, and that another thread may close."""

    def __init__(self, response: Any) -> None:
        self._response = response
        self._socket = response.connection.sock if response.connection else None

    def lines(self) -> Iterator[bytes]:
        rest = b""
        try:
            for chunk in self._response.stream(None if self._response.chunked else 1):
                *whole, rest = (rest + chunk).split(b"\n")
                yield from whole
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise Unreachable(f"the connection to the API server broke: {error}") from None
        finally:
            self._socket = None
            self._response.close()

    def close(self) -> None:
        if sock := self._socket:
            with contextlib.suppress(OSError):
                # Below the TLS layer, which the reading thread is still inside.
                socket.socket.shutdown(sock, socket.SHUT_RDWR)


class Transport:
    def __init__(self, connection: Connection, impersonate: str = "") -> None:
        self.connection = connection
        self.impersonate = impersonate
        #: Seconds by which the server's clock is ahead of ours.
        self.skew = 0.0
        options: dict[str, Any] = {"maxsize": 32, "retries": False}
        options["socket_options"] = [
            (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
            (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
        ]
        if connection.server.startswith("https:"):
            tls = connection.new_tls()
            # urllib3 1 withholds an IP address from the TLS layer, and then checks the name itself.
            tls.check_hostname &= not getattr(urllib3, "__version__", "").startswith("1.")
            options |= {"ssl_context": tls, "cert_reqs": tls.verify_mode}
            if connection.server_name:
                options["server_hostname"] = connection.server_name
            if connection.tls.verify_mode == ssl.CERT_NONE:
                options["assert_hostname"] = False
        self._pools = urllib3.PoolManager(**options)
        if connection.proxy:
            login = urlsplit(connection.proxy).netloc.rpartition("@")[0]
            headers = urllib3.make_headers(proxy_basic_auth=login or None)
            self._pools = urllib3.ProxyManager(connection.proxy, proxy_headers=headers, **options)

    def close(self) -> None:
        # urllib3 2 leaves a dropped pool's sockets to the garbage collector.
        for key in self._pools.pools.keys():  # noqa: SIM118 - it cannot be iterated
            self._pools.pools[key].close()
        self._pools.clear()

    def headers(self, timeout: float) -> dict[str, str]:
        headers = {"User-Agent": "pytest-rayk8s"}
        if authorization := self.connection.authorization(timeout):
            headers["Authorization"] = authorization
        if self.impersonate:
            headers["Impersonate-User"] = self.impersonate
        return headers

    def url(self, path: str, query: Query | None = None) -> str:
        given = {name: value for name, value in (query or {}).items() if value is not None}
        return self.connection.server + path + (f"?{urlencode(given, doseq=True)}" if given else "")

    def request(
        self,
        method: str,
        path: str,
        *,
        query: Query | None = None,
        body: object = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        retry: bool = True,
    ) -> bytes:
        """The response's body. With `retry`, passing failures are tried again until `timeout`."""
        deadline = time.monotonic() + timeout
        data = None if body is None else json.dumps(body).encode()
        sent = {"Content-Type": "application/json", **(headers or {})}

        def pause(state: tenacity.RetryCallState) -> float:
            return max(0.0, min(0.02 * 2.0**state.attempt_number, 1.0, deadline - time.monotonic()))

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: retry and is_passing(error)),
            stop=lambda state: deadline - time.monotonic() < pause(state) + 0.05,
            wait=pause,
            reraise=True,
        )
        url = self.url(path, query)
        return bytes(retrying(lambda: self._send(method, url, data, sent, deadline).data))

    def stream(self, path: str, query: Query, headers: Mapping[str, str], quiet_for: float) -> Stream:
        """Open a long response. It counts as broken after `quiet_for` seconds of silence."""
        deadline = time.monotonic() + 10
        response = self._send("GET", self.url(path, query), None, headers, deadline, preload=False)
        if response.connection and response.connection.sock:
            response.connection.sock.settimeout(quiet_for)
        return Stream(response)

    def _send(
        self,
        method: str,
        url: str,
        data: bytes | None,
        headers: Mapping[str, str],
        deadline: float,
        *,
        preload: bool = True,
        renewed: bool = False,
    ) -> Any:
        left = max(0.05, deadline - time.monotonic())
        try:
            response = self._pools.urlopen(
                method,
                url,
                body=data,
                headers={**self.headers(left), **headers},
                timeout=urllib3.Timeout(total=left, connect=min(left, 10)),
                preload_content=preload,
                redirect=False,
            )
            if response.status < 300:
                self._note_clock(response.headers.get("Date"))
                return response
            refusal = refusal_from(response.status, response.data)
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise Unreachable(f"the API server at {self.connection.server} did not answer: {error}") from None
        if refusal.status == 401 and not renewed and self.connection.renew(left):
            return self._send(method, url, data, headers, deadline, preload=preload, renewed=True)
        raise refusal

    def _note_clock(self, date: str | None) -> None:
        if date and not self.skew:
            with contextlib.suppress(ValueError):
                ahead = parsedate_to_datetime(date).timestamp() + 0.5 - time.time()
                self.skew = ahead if abs(ahead) > _SKEW else 1e-9


def is_passing(error: BaseException) -> bool:
    if isinstance(error, Rejected):
        # A manifest that does not fit its schema is a 500 too, and will not fit next time either.
        mistyped = "failed to create typed" in str(error)
        return error.status == 429 or (error.status >= 500 and not mistyped)
    return isinstance(error, Unreachable) and "CERTIFICATE_VERIFY_FAILED" not in str(error)


def refusal_from(status: int, body: bytes) -> Rejected:
    try:
        said = json.loads(body)
    except ValueError:
        said = {"message": body.decode(errors="replace").strip()[:500]}
    conflicts = tuple(
        (manager[1], fields.text(cause, "field"))
        for cause in fields.items(said, "details.causes")
        if (manager := re.match(r'conflict with "([^"]*)"', fields.text(cause, "message")))
    )
    message = fields.text(said, "message") or f"HTTP {status}"
    return Rejected(message, status, fields.text(said, "reason"), conflicts)
