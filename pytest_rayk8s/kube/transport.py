"""HTTP to the API server: deadlines, retries of transient failures, and refusals as `Rejected`."""

from __future__ import annotations

import contextlib
import json
import re
import socket
import ssl
import time
from collections.abc import Iterator, Mapping
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple
from urllib.parse import unquote, urlencode, urlsplit

import tenacity
import urllib3

from .. import fields
from ..errors import Rejected, Unreachable
from ..suppressing import logged
from . import bounded, deadline
from .body import encode
from .connection import Connection

DEFAULT_TIMEOUT = 30.0
Query = Mapping[str, Any]
# A cluster's clock counts as ours unless it is further off than its one-second stamps can explain.
_SKEW = 3.0
_CONNECT_TIMEOUT = 10.0
_SHORTEST_ATTEMPT = 0.05


class Response(NamedTuple):
    status: int
    data: bytes


class Stream:
    """A response that is read as it comes, and that another thread may close."""

    def __init__(self, response: Any, quiet_for: float) -> None:
        self._response = response
        self._socket = response.connection.reading if response.connection else None
        if self._socket:
            self._socket.settimeout(quiet_for)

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
        sock = self._socket
        if sock:
            # An error only says that it is closed already.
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
            headers = proxy_headers(connection.proxy)
            self._pools = urllib3.ProxyManager(connection.proxy, proxy_headers=headers, **options)
        bounded.bound(self._pools)

    def close(self) -> None:
        # urllib3 2 leaves a dropped pool's sockets to the garbage collector.
        for key in self._pools.pools.keys():  # noqa: SIM118 - it cannot be iterated
            self._pools.pools[key].close()
        self._pools.clear()

    def headers(self, timeout: float) -> dict[str, str]:
        headers = {"User-Agent": "pytest-rayk8s"}
        authorization = self.connection.authorization(timeout)
        if authorization:
            headers["Authorization"] = authorization
        if self.impersonate:
            headers["Impersonate-User"] = self.impersonate
        return headers

    def url(self, path: str, query: Query | None = None) -> str:
        given = {name: value for name, value in (query or {}).items() if value is not None}
        return self.connection.server + path + (f"?{urlencode(given, doseq=True)}" if given else "")

    def request(self, method: str, path: str, **options: Any) -> bytes:
        """The response's body. The options are those of `exchange`."""
        return self.exchange(method, path, **options).data

    def exchange(
        self,
        method: str,
        path: str,
        *,
        query: Query | None = None,
        body: object = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        retry: bool = True,
    ) -> Response:
        """End by `timeout` or the present deadline. With `retry`, transient failures are tried until then."""
        data = None if body is None else encode(body)
        sent = {"Content-Type": "application/json", **(headers or {})}
        pause = tenacity.wait_exponential(multiplier=0.04, max=1)
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: retry and is_transient(error)),
            stop=lambda state: deadline.left() < pause(state) + _SHORTEST_ATTEMPT,
            wait=pause,
            reraise=True,
        )
        with deadline.within(max(timeout, _SHORTEST_ATTEMPT)):
            response = retrying(self._send, method, self.url(path, query), data, sent)
        return Response(response.status, bytes(response.data))

    def stream(self, path: str, query: Query, headers: Mapping[str, str], quiet_for: float) -> Stream:
        """Open a long response. It counts as broken after `quiet_for` seconds of silence."""
        with deadline.within(_CONNECT_TIMEOUT):
            response = self._send("GET", self.url(path, query), None, headers, preload=False)
        return Stream(response, quiet_for)

    def _send(
        self,
        method: str,
        url: str,
        data: bytes | None,
        headers: Mapping[str, str],
        *,
        preload: bool = True,
        renewed: bool = False,
    ) -> Any:
        sent = {**self.headers(deadline.left()), **headers}
        left = deadline.left()
        if not left:
            raise Unreachable(f"no time was left to ask the API server at {self.connection.server}")
        try:
            response = self._pools.urlopen(
                method,
                url,
                body=data,
                headers=sent,
                timeout=urllib3.Timeout(total=left, connect=min(left, _CONNECT_TIMEOUT)),
                preload_content=preload,
                redirect=False,
            )
            if response.status < 300:
                self._note_clock(response.headers.get("Date"))
                return response
            refusal = refusal_from(response.status, response.data)
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise Unreachable(f"the API server at {self.connection.server} did not answer: {error}") from None
        if refusal.status == 401 and not renewed and self.connection.renew(deadline.left()):
            return self._send(method, url, data, headers, preload=preload, renewed=True)
        raise refusal

    def _note_clock(self, date: str | None) -> None:
        if date and not self.skew:
            with logged("read the API server's clock", ValueError):
                ahead = parsedate_to_datetime(date).timestamp() + 0.5 - time.time()
                self.skew = ahead if abs(ahead) > _SKEW else 1e-9


def proxy_headers(proxy: str) -> dict[str, str]:
    login = unquote(urlsplit(proxy).netloc.rpartition("@")[0])
    return urllib3.make_headers(proxy_basic_auth=login or None)


def is_transient(error: BaseException) -> bool:
    """Whether the same request may succeed a moment later."""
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
    conflicts = []
    for cause in fields.items(said, "details.causes"):
        manager = re.match(r'conflict with "([^"]*)"', fields.text(cause, "message"))
        if manager:
            conflicts.append((manager[1], fields.text(cause, "field")))
    message = fields.text(said, "message") or f"HTTP {status}"
    return Rejected(message, status, fields.text(said, "reason"), tuple(conflicts))
