"""Small real proxies on loopback. Whatever host they are asked for, they lead to the test's own server."""

import base64
import contextlib
import select
import socket
import socketserver
import ssl
import struct
import threading


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, scheme, server, login=None, tls=None):
        super().__init__(("127.0.0.1", 0), _Socks if scheme.startswith("socks") else _Http)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.scheme, self.behind, self.login = scheme, server.server_address, login
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.visits = 0
        #: The host and port of each tunnel.
        self.asked = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def url(self, login=""):
        return f"{self.scheme}://{login}@{self.address}" if login else f"{self.scheme}://{self.address}"

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Tunnel(socketserver.StreamRequestHandler):
    rbufsize = 0
    disable_nagle_algorithm = True

    def handle(self):
        self.server.visits += 1
        # Clients that hang up are the point.
        with contextlib.suppress(OSError):
            target = self.negotiate()
            if target:
                self.server.asked.append(target)
                with socket.create_connection(self.server.behind) as behind:
                    self.carry(behind)

    def carry(self, behind):
        peers = {self.request: behind, behind: self.request}
        while True:
            for source in select.select(list(peers), [], [])[0]:
                data = source.recv(65536)
                if not data:
                    return
                peers[source].sendall(data)


class _Http(_Tunnel):
    def negotiate(self):
        lines = []
        while not lines or lines[-1]:
            lines.append(self.rfile.readline().decode().strip())
        headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
        given = base64.b64decode(headers.get("proxy-authorization", "").removeprefix("Basic ")).decode()
        if not lines[0].startswith("CONNECT "):
            self.wfile.write(b"HTTP/1.1 405 No\r\nContent-Length: 0\r\n\r\n")
            return None
        if self.server.login and given != ":".join(self.server.login):
            self.wfile.write(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n")
            return None
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return lines[0].split()[1]


class _Socks(_Tunnel):
    def take(self, count):
        data = self.request.recv(count, socket.MSG_WAITALL)
        if len(data) < count:
            raise ConnectionError
        return data

    def counted(self):
        return self.take(self.take(1)[0])

    def negotiate(self):
        if self.take(1) != b"\x05":
            return None
        if not self.admits(self.counted()):
            return None
        kind = self.take(4)[3]
        if kind == 3:
            host = self.counted().decode()
        elif kind == 4:
            host = f"[{socket.inet_ntop(socket.AF_INET6, self.take(16))}]"
        else:
            host = socket.inet_ntoa(self.take(4))
        (port,) = struct.unpack(">H", self.take(2))
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        return f"{host}:{port}"

    def admits(self, methods):
        method = b"\x02" if self.server.login else b"\x00"
        if method not in methods:
            self.wfile.write(b"\x05\xff")
            return False
        self.wfile.write(b"\x05" + method)
        if not self.server.login:
            return True
        self.take(1)
        is_right = (self.counted().decode(), self.counted().decode()) == self.server.login
        self.wfile.write(b"\x01\x00" if is_right else b"\x01\x01")
        return is_right


def server_tls(folder, name="server"):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / f"{name}.crt", folder / f"{name}.key")
    return tls
