"""Each way in which the API server is reached: the reply that it needs, and a call that gives "ok"."""

import json
import socket
from collections.abc import Callable
from typing import NamedTuple

import kubernetes
import kubernetes.stream

from pytest_rayk8s.kube.channels import Forward, execute

from .server import CLOSE, KEY, PATIENCE, answer, chunks, frame, last_chunk, read_frame, websocket


class Way(NamedTuple):
    reply: Callable
    call: Callable


def _request(client):
    return client.transport.request("GET", "/", timeout=PATIENCE).decode()


def _watch(client):
    return b"".join(client.transport.stream("/", {}, {}, PATIENCE).lines()).decode()


def _exec(client):
    return execute(client, KEY, "main", ["ls"], PATIENCE).stdout


def _forward(client):
    with Forward(client, KEY, 80) as forward:
        address = (forward.host, forward.port)
        with socket.create_connection(address, PATIENCE) as local:
            return local.recv(99).decode()


def list_nodes(api_client):
    return kubernetes.client.CoreV1Api(api_client).list_node(_request_timeout=PATIENCE).kind


def library_exec(api_client):
    run = kubernetes.client.CoreV1Api(api_client).connect_get_namespaced_pod_exec
    channel = kubernetes.stream.stream(run, "p", "ns", command=["ls"], stdout=True, _preload_content=False)
    try:
        channel.write_stdin("go")
        return channel.read_stdout(PATIENCE)
    finally:
        channel.close()


def _with_api_client(call):
    def run(client):
        with client.transport.connection.api_client() as api_client:
            return call(api_client)

    return run


def _answer_when_asked(request):
    # Older versions of the library overlook a frame that came with the handshake.
    read_frame(request)
    request.wfile.write(frame(b"\x01ok"))
    read_frame(request)
    request.wfile.write(CLOSE)


NODES = answer({"kind": "ok", "items": []}, headers="Content-Type: application/json\r\n")
_SUCCESS = frame(b"\x03" + json.dumps({"status": "Success"}).encode())
OURS = {
    "request": Way(answer(b"ok"), _request),
    "watch": Way(chunks(b"ok\n", then=last_chunk), _watch),
    "exec": Way(websocket(frame(b"\x01ok"), _SUCCESS, CLOSE), _exec),
    "forward": Way(websocket(frame(b"\x00\x50\x00ok")), _forward),
}
WAYS = OURS | {
    "api_client": Way(NODES, _with_api_client(list_nodes)),
    "kubernetes.stream": Way(websocket(then=_answer_when_asked), _with_api_client(library_exec)),
}
