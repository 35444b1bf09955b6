"""Exec and port-forward, over the API server's websocket channels."""

from __future__ import annotations

import contextlib
import json
import logging
import select
import socket
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import websocket

from .. import fields
from ..errors import Rejected, Unreachable
from ..model import Key
from .client import Client
from .transport import Query, refusal_from

logger = logging.getLogger("pytest_rayk8s")
_BROKEN = (OSError, ValueError, websocket.WebSocketException)


@dataclass(frozen=True)
class ExecResult:
    """What `Pod.exec` gives."""

    exit_code: int
    stdout: str
    stderr: str


def _open(client: Client, pod: Key, action: str, query: Query, timeout: float) -> websocket.WebSocket:
    transport, connection = client.transport, client.transport.connection
    address = urlsplit(connection.server)
    options: dict[str, Any] = {"header": transport.headers(timeout), "subprotocols": ["v4.channel.k8s.io"]}
    url = "ws" + transport.url(client.path(pod, action), query).removeprefix("http")
    try:
        if connection.proxy:
            proxy = urlsplit(connection.proxy)
            login = (proxy.username, proxy.password) if proxy.username else None
            options |= {
                "http_proxy_host": proxy.hostname,
                "http_proxy_port": proxy.port,
                "http_proxy_auth": login,
            }
            options["sslopt"] = {"context": connection.tls, "server_hostname": connection.server_name}
        else:
            # Given no socket, the library would follow the proxy variables, even to loopback.
            port = address.port or (443 if address.scheme == "https" else 80)
            sock = socket.create_connection((address.hostname, port), timeout)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if address.scheme == "https":
                sock = connection.tls.wrap_socket(
                    sock, server_hostname=connection.server_name or address.hostname
                )
            options["socket"] = sock
        return websocket.create_connection(url, timeout, suppress_origin=True, **options)
    except websocket.WebSocketBadStatusException as error:
        raise refusal_from(error.status_code, getattr(error, "resp_body", None) or b"") from None
    except _BROKEN as error:
        raise Unreachable(f"cannot reach {pod} for {action}: {error}") from None


def execute(client: Client, pod: Key, container: str, command: Sequence[str], timeout: float) -> ExecResult:
    deadline = time.monotonic() + timeout
    query = {"command": list(command), "container": container, "stdout": "true", "stderr": "true"}
    channel = _open(client, pod, "exec", query, timeout)
    output = {1: bytearray(), 2: bytearray(), 3: bytearray()}
    try:
        while time.monotonic() < deadline:
            channel.settimeout(max(0.01, deadline - time.monotonic()))
            opcode, data = channel.recv_data()
            if opcode == websocket.ABNF.OPCODE_CLOSE:
                break
            output.get(data[0] if data else 0, bytearray()).extend(data[1:])
    except _BROKEN:
        # Whether that was too early shows in the status channel.
        pass
    finally:
        channel.shutdown()  # type: ignore[no-untyped-call, unused-ignore]
    if not output[3]:
        if time.monotonic() >= deadline:
            raise TimeoutError(f"{command[0]} in {pod} did not end within {timeout:g}s")
        raise Unreachable(f"the connection to {pod} broke before {command[0]} ended")
    return ExecResult(
        _exit_code(json.loads(output[3])), *(output[n].decode(errors="replace") for n in (1, 2))
    )


def _exit_code(status: object) -> int:
    if fields.text(status, "status") == "Success":
        return 0
    for cause in fields.items(status, "details.causes"):
        if cause.get("reason") == "ExitCode":
            return int(cause["message"])
    raise Rejected(
        fields.text(status, "message"), fields.number(status, "code"), fields.text(status, "reason")
    )


class Forward:
    """A free loopback port that leads to a port of a pod. It closes with its `with` block or its sandbox.

    >>> with cluster.forward(10001) as forward:
    ...     ray.init(f"ray://{forward.address}")
    """

    host = "127.0.0.1"

    def __init__(self, client: Client, pod: Key, remote_port: int) -> None:
        self._client, self._pod, self._remote_port = client, pod, remote_port
        self._listener = socket.create_server((self.host, 0))
        self.port: int = self._listener.getsockname()[1]
        # Closing one end of this pair wakes every thread that selects on the other.
        self._bell, self._closing = socket.socketpair()
        self._threads = [threading.Thread(target=self._accept, name="rayk8s-forward", daemon=True)]
        self._threads[0].start()

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def url(self) -> str:
        return f"http://{self.address}"

    def __enter__(self) -> Forward:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._bell.close()
        deadline = time.monotonic() + 2
        for thread in list(self._threads):
            thread.join(max(0.0, deadline - time.monotonic()))
        self._listener.close()
        self._closing.close()

    def _accept(self) -> None:
        with contextlib.suppress(*_BROKEN):
            while self._closing not in select.select([self._listener, self._closing], [], [])[0]:
                local, _ = self._listener.accept()
                thread = threading.Thread(
                    target=self._carry, args=(local,), name="rayk8s-forward", daemon=True
                )
                thread.start()
                self._threads = [*(each for each in self._threads if each.is_alive()), thread]

    def _carry(self, local: socket.socket) -> None:
        with local:
            try:
                channel = _open(self._client, self._pod, "portforward", {"ports": self._remote_port}, 30)
            except (Rejected, Unreachable) as error:
                logger.warning("cannot forward to %s: %s", self._pod, error)
                return
            local.settimeout(30)
            local.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with contextlib.suppress(*_BROKEN):
                self._pump(local, channel)
            channel.shutdown()  # type: ignore[no-untyped-call, unused-ignore]

    def _pump(self, local: socket.socket, channel: websocket.WebSocket) -> None:
        remote: Any = channel.sock
        # Each of the two channels, data and errors, opens with the port's number.
        opened: set[int] = set()
        while True:
            buffered = hasattr(remote, "pending") and remote.pending()
            readable = [remote] if buffered else select.select([local, remote, self._closing], [], [])[0]
            if self._closing in readable:
                return
            if local in readable:
                if not (data := local.recv(65536)):
                    return
                channel.send_binary(b"\0" + data)
            if remote in readable:
                opcode, data = channel.recv_data(control_frame=True)
                if opcode == websocket.ABNF.OPCODE_CLOSE:
                    return
                if opcode != websocket.ABNF.OPCODE_BINARY or not data:
                    continue
                payload = data[1:] if data[0] in opened else data[3:]
                opened.add(data[0])
                if data[0] == 0:
                    local.sendall(payload)
                elif payload:
                    logger.debug("forwarding to %s failed: %s", self._pod, payload.decode(errors="replace"))
                    return
