"""Credentials that a kubeconfig's program issues, against a server that sees the client's certificate."""

import json
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_rayk8s.errors import Rejected, SetupError
from pytest_rayk8s.host.certificates import issue
from pytest_rayk8s.kube.connection import KubeconfigConnection

from .proxies import server_tls
from .server import Server, answer, kubeconfig, refuse
from .ways import NODES, OURS, WAYS, library_exec, list_nodes

VERSION = "client.authentication.k8s.io/v1"
PAST, FUTURE = "2001-01-01T00:00:00Z", "2999-01-01T00:00:00Z"


class Issuer:
    """Decides what the program prints."""

    def __init__(self, folder):
        self.authority = issue("clients")
        self.output, self.log = folder / "credential", folder / "runs"
        arguments = ["-c", 'echo >>"$1"; cat "$2"', "sh", str(self.log), str(self.output)]
        self.user = {"exec": {"apiVersion": VERSION, "command": "sh", "args": arguments}}

    def give(self, kind, name, expiry=FUTURE):
        status = {"token": name}
        if kind == "certificate":
            identity = issue(name, self.authority)
            status = {
                "clientCertificateData": identity.certificate_pem.decode(),
                "clientKeyData": identity.key_pem.decode(),
            }
        status["expirationTimestamp"] = expiry
        self.output.write_text(
            json.dumps({"apiVersion": VERSION, "kind": "ExecCredential", "status": status})
        )

    @property
    def runs(self):
        return len(self.log.read_text())


@pytest.fixture
def issuer(tmp_path):
    return Issuer(tmp_path)


@pytest.fixture
def server(certificates, issuer):
    tls = server_tls(certificates)
    tls.verify_mode = ssl.CERT_OPTIONAL
    tls.load_verify_locations(cadata=issuer.authority.certificate_pem.decode())
    with Server(tls) as server:
        server.callers = []
        yield server


@pytest.fixture
def log_in(server, certificates, issuer, connect, tmp_path):
    path = kubeconfig(
        tmp_path, server.url, issuer.user, **{"certificate-authority": str(certificates / "ca.crt")}
    )
    return lambda: connect(KubeconfigConnection(path))


def refuse_and_stay_connected(request):
    request.wfile.write(b"HTTP/1.1 401 X\r\nContent-Length: 0\r\n\r\n")
    request.close_connection = False


def only_for(name, reply):
    def check(request):
        certificate = request.connection.getpeercert()
        caller = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if certificate:
            caller = certificate["subject"][0][0][1]
        request.server.callers.append(caller)
        (reply if caller == name else refuse_and_stay_connected)(request)

    return check


@pytest.fixture(params=["certificate", "token"])
def kind(request):
    return request.param


@pytest.mark.parametrize("way", WAYS)
def test_expired_credentials_are_renewed_before_they_are_sent(server, issuer, log_in, kind, way):
    issuer.give(kind, "old", PAST)
    client = log_in()
    issuer.give(kind, "new")
    server.script(*[only_for("new", WAYS[way].reply)] * 2)
    assert [WAYS[way].call(client) for _ in range(2)] == ["ok", "ok"]
    assert (server.callers, issuer.runs) == (["new", "new"], 2)


@pytest.mark.parametrize("way", OURS)
def test_refused_credentials_are_renewed(server, issuer, log_in, kind, way):
    issuer.give(kind, "old")
    client = log_in()
    issuer.give(kind, "new")
    server.script(*[only_for("new", OURS[way].reply)] * 2)
    assert OURS[way].call(client) == "ok"
    assert server.callers == ["old", "new"]


@pytest.mark.parametrize(
    ("call", "reply", "expiry", "callers"),
    [
        (list_nodes, NODES, PAST, ["new"]),
        (list_nodes, NODES, FUTURE, ["old", "new"]),
        (library_exec, WAYS["kubernetes.stream"].reply, PAST, ["new"]),
    ],
)
def test_api_client_outlives_its_credentials(server, issuer, log_in, kind, call, reply, expiry, callers):
    issuer.give(kind, "old", expiry)
    with log_in().transport.connection.api_client() as api_client:
        issuer.give(kind, "new")
        server.script(*[only_for("new", reply)] * 2)
        assert call(api_client) == "ok"
    assert server.callers == callers


def test_threads_that_are_refused_together_share_one_renewal(server, issuer, log_in):
    issuer.give("certificate", "old")
    client = log_in()
    issuer.give("certificate", "new")
    server.script(*[only_for("new", answer(b"ok"))] * 8)
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(OURS["request"].call, [client] * 4)) == ["ok"] * 4
    assert issuer.runs == 2


def test_same_certificate_is_not_tried_twice(server, issuer, log_in):
    issuer.give("certificate", "old")
    server.script(only_for("new", answer()))
    with pytest.raises(Rejected, match="401"):
        log_in().call("GET", "/")
    assert server.callers == ["old"]


def test_program_that_fails_does_not_make_us_anonymous(server, issuer, log_in, kind):
    issuer.give(kind, "old", PAST)
    client = log_in()
    issuer.output.unlink()
    server.script(only_for("old", answer(b"ok")))
    assert OURS["request"].call(client) == "ok"


def test_credentials_for_another_server_are_never_sent(plain_server, connect, tmp_path):
    client = connect(KubeconfigConnection(kubeconfig(tmp_path, plain_server.url)))
    kubeconfig(tmp_path, "https://other.invalid", {"token": "other"})
    plain_server.script(refuse(401), answer())
    with pytest.raises(SetupError, match="no longer leads to"):
        client.call("GET", "/")
    assert len(plain_server.requests) == 1
