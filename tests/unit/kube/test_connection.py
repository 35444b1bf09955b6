import sys

import pytest

from pytest_rayk8s.errors import Rejected, SetupError, Unreachable
from pytest_rayk8s.kube import deadline
from pytest_rayk8s.kube.connection import Connection, KubeconfigConnection

from .server import answer, kubeconfig, refuse


def test_credentials_are_read_again_once_after_a_401(plain_server, connect, tmp_path):
    client = connect(KubeconfigConnection(kubeconfig(tmp_path, plain_server.url)))
    kubeconfig(tmp_path, plain_server.url, {"token": "second"})
    plain_server.script(refuse(401), refuse(401))
    with pytest.raises(Rejected):
        client.call("GET", "/")
    assert [each.headers["Authorization"] for each in plain_server.requests] == [
        "Bearer first",
        "Bearer second",
    ]


def test_credential_program_ends_by_the_deadline(plain_server, tmp_path):
    # The program waits for an answer, which the server withholds until the test is over.
    script = "import sys, urllib3; urllib3.PoolManager(retries=False).request('GET', sys.argv[1], timeout=20)"
    arguments = ["-c", script, plain_server.url]
    program = {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "args": arguments}
    path = kubeconfig(tmp_path, plain_server.url, {"exec": program})
    with deadline.within(0), pytest.raises(Unreachable, match="no time was left"):
        KubeconfigConnection(path)
    with deadline.within(0.3), pytest.raises(Unreachable, match="credential program gave no answer"):
        KubeconfigConnection(path)


def test_bad_kubeconfig_is_named_but_not_quoted(plain_server, tmp_path):
    with pytest.raises(SetupError, match="does not exist"):
        KubeconfigConnection(tmp_path / "missing")
    path = kubeconfig(tmp_path, plain_server.url)
    with pytest.raises(SetupError, match="other-context"):
        KubeconfigConnection(path, "other-context")
    for url in ("", "cluster.invalid:6443"):
        with pytest.raises(SetupError, match="its server must be a URL"):
            KubeconfigConnection(kubeconfig(tmp_path, url))
    path.write_text("token: [s3cr3t")
    with pytest.raises(SetupError, match="not a valid kubeconfig") as caught:
        KubeconfigConnection(path)
    assert "s3cr3t" not in str(caught.value)


def test_missing_certificates(server, tmp_path):
    with pytest.raises(SetupError, match="certificates cannot be used"):
        Connection.in_folder(server.url, tmp_path)


@pytest.mark.filterwarnings("ignore:Unverified HTTPS request")
def test_unknown_authority_is_refused_unless_the_kubeconfig_says_otherwise(server, connect, tmp_path):
    with pytest.raises(Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
        connect(KubeconfigConnection(kubeconfig(tmp_path, server.url))).call("GET", "/", timeout=3600)
    server.script(answer({"ok": 1}))
    path = kubeconfig(tmp_path, server.url, **{"insecure-skip-tls-verify": True})
    assert connect(KubeconfigConnection(path)).call("GET", "/") == {"ok": 1}


def test_certificate_is_checked_against_the_kubeconfigs_server_name(server, certificates, connect, tmp_path):
    cluster = {"certificate-authority": str(certificates / "ca.crt"), "tls-server-name": "other"}
    with pytest.raises(Unreachable, match="other"):
        connect(KubeconfigConnection(kubeconfig(tmp_path, server.url, **cluster))).call("GET", "/")


def test_proxy_gets_its_login(plain_server, server, connect, tmp_path):
    cluster = {"proxy-url": plain_server.url.replace("//", "//me:p%40ss@")}
    connection = KubeconfigConnection(kubeconfig(tmp_path, server.url.replace("https", "http"), **cluster))
    plain_server.script(answer())
    connect(connection).call("GET", "/")
    assert plain_server.requests[0].headers["Proxy-Authorization"] == "Basic bWU6cEBzcw=="
