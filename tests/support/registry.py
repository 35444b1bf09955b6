"""A registry on loopback that serves one image, and that can be made to stumble."""

import contextlib
import gzip
import hashlib
import json
import socket
import struct
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"


class Registry(ThreadingHTTPServer):
    def __init__(self, archive):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.requests = []
        #: While set, this is how a manifest is answered: a status, or "reset".
        self.trouble = None
        self.blobs = {}
        self.manifest = json.dumps(self._describe(archive)).encode()

    def _describe(self, archive):
        with tarfile.open(archive) as tar:
            (saved,) = json.load(tar.extractfile("manifest.json"))
            config = json.load(tar.extractfile(saved["Config"]))
            layers = [tar.extractfile(name).read() for name in saved["Layers"]]
        # With a label of its own, it is an image that no engine holds.
        config["config"] = (config.get("config") or {}) | {"Labels": {"served-by": self.address}}
        zipped = [each if each[:2] == b"\x1f\x8b" else gzip.compress(each, 0) for each in layers]
        return {
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": self._blob("container.image.v1+json", json.dumps(config).encode()),
            "layers": [self._blob("image.rootfs.diff.tar.gzip", each) for each in zipped],
        }

    def _blob(self, kind, content):
        self.blobs[digest_of(content)] = content
        return {
            "mediaType": f"application/vnd.docker.{kind}",
            "size": len(content),
            "digest": digest_of(content),
        }


def digest_of(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


class Handler(BaseHTTPRequestHandler):
    # Docker's containerd store tries TLS first, and falls back only if the answer to that begins with HTTP/.
    default_request_version = "HTTP/1.0"

    def do_GET(self):
        registry = self.server
        registry.requests.append(self.path)
        if "/manifests/" not in self.path:
            self.answer(200, registry.blobs.get(self.path.rpartition("/")[2], b"{}"))
        elif registry.trouble == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        elif registry.trouble:
            self.answer(registry.trouble, b"")
        else:
            self.answer(200, registry.manifest)

    do_HEAD = do_GET

    def answer(self, status, content):
        self.send_response(status)
        self.send_header("Content-Type", MANIFEST)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Docker-Content-Digest", digest_of(content))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def log_message(self, *words):
        pass


@contextlib.contextmanager
def serving(archive):
    with Registry(archive) as registry:
        threading.Thread(target=registry.serve_forever, daemon=True).start()
        try:
            yield registry
        finally:
            registry.shutdown()
