"""A real API server, behind a proxy and with a client certificate from a program."""

import base64
import json
from types import SimpleNamespace
from urllib.parse import urlsplit

import kubernetes
import pytest
import yaml

from pytest_rayk8s import attach
from pytest_rayk8s.host.certificates import issue

from ..unit.kube.proxies import Proxy
from ..unit.kube.server import kubeconfig

VERSION = "client.authentication.k8s.io/v1"


def credential(certificate, key):
    status = {"clientCertificateData": certificate.decode(), "clientKeyData": key.decode()}
    return json.dumps({"apiVersion": VERSION, "kind": "ExecCredential", "status": status})


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_refused_certificate_is_renewed_behind_a_proxy(rayk8s, tmp_path, scheme):
    config = yaml.safe_load(rayk8s.platform.kubeconfig.read_text())
    cluster, admin = config["clusters"][0]["cluster"], config["users"][0]["user"]
    stranger = issue("stranger")
    (tmp_path / "now").write_text(credential(stranger.certificate_pem, stranger.key_pem))
    good = [base64.b64decode(admin[f"client-{part}-data"]) for part in ("certificate", "key")]
    (tmp_path / "next").write_text(credential(*good))
    program = {"apiVersion": VERSION, "command": "sh", "args": ["-c", "cat now; cp next now"]}

    address = urlsplit(cluster.pop("server"))
    behind = SimpleNamespace(server_address=(address.hostname, address.port))
    with Proxy(scheme, behind, ("me", "p@ss")) as proxy:
        cluster |= {"proxy-url": proxy.url("me:p%40ss"), "tls-server-name": "localhost"}
        path = kubeconfig(tmp_path, "https://cluster.invalid", {"exec": program}, **cluster)
        with attach(path, rayk8s.namespace) as attached:
            rayk8s.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "seen"}})
            attached.get("ConfigMap", "seen").wait_ready(idle_period=0)
            core = kubernetes.client.CoreV1Api(attached.platform.api_client)
            assert core.read_namespaced_config_map("seen", rayk8s.namespace).metadata.name == "seen"
    assert set(proxy.asked) == {"cluster.invalid:443"}
