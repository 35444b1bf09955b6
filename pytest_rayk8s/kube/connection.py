"""Where an API server is and how to prove who we are. Nothing is taken from the surroundings."""

from __future__ import annotations

import ipaddress
import ssl
import threading
import urllib.request
from collections.abc import Callable
from concurrent.futures import Future
from concurrent.futures import TimeoutError as FutureTimeout
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from ..errors import SetupError, Unreachable
from . import deadline

_CREDENTIAL_TIMEOUT = 60.0
T = TypeVar("T")


class Connection:
    """A server that we started, reached with a client certificate."""

    def __init__(
        self, server: str, new_tls: Callable[[], ssl.SSLContext], kubeconfig: Path, context: str | None = None
    ) -> None:
        self.server = server.rstrip("/")
        self.new_tls = new_tls
        self.tls = new_tls()
        self.kubeconfig = kubeconfig
        self.context = context
        self.proxy: str | None = None
        self.server_name: str | None = None

    @classmethod
    def in_folder(cls, server: str, folder: Path) -> Connection:
        """From `ca.crt`, `admin.crt`, `admin.key` and `kubeconfig`, without the cost of `kubernetes`."""
        files = (str(folder / name) for name in ("ca.crt", "admin.crt", "admin.key"))
        return cls(server, partial(_tls, True, *files), folder / "kubeconfig")

    def authorization(self, timeout: float) -> str:
        return ""

    def renew(self, timeout: float) -> bool:
        """Fetch new credentials after a 401, and say whether they differ."""
        return False

    def api_client(self, impersonate: str = "") -> Any:
        """A `kubernetes.client.ApiClient` of its own. The library's process-wide default is left alone."""
        import kubernetes

        client = kubernetes.client.ApiClient(_load(self.kubeconfig, self.context))
        if impersonate:
            client.set_default_header("Impersonate-User", impersonate)
        return client


class KubeconfigConnection(Connection):
    """Someone's server, with whatever credentials their kubeconfig holds."""

    def __init__(self, kubeconfig: Path, context: str | None = None) -> None:
        self._configuration = found = _within(_CREDENTIAL_TIMEOUT, lambda: _load(kubeconfig, context))
        new_tls = partial(_tls, found.verify_ssl, found.ssl_ca_cert, found.cert_file, found.key_file)
        super().__init__(found.host, new_tls, kubeconfig, context)
        self.proxy = found.proxy
        self.server_name = getattr(found, "tls_server_name", None)

    def authorization(self, timeout: float) -> str:
        configuration = self._configuration
        if configuration.refresh_api_key_hook:
            _within(timeout, lambda: configuration.refresh_api_key_hook(configuration))
        return _token(configuration)

    def renew(self, timeout: float) -> bool:
        old = _token(self._configuration)
        self._configuration = _within(timeout, lambda: _load(self.kubeconfig, self.context))
        return _token(self._configuration) != old


def _tls(verify: bool, authority: str | None, certificate: str | None, key: str | None) -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if not verify:
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        elif authority:
            tls.load_verify_locations(authority)
        else:
            tls.load_default_certs()
        if certificate:
            tls.load_cert_chain(certificate, key)
    except OSError as error:
        raise SetupError(f"the cluster's certificates cannot be used: {error}") from None
    return tls


def _token(configuration: Any) -> str:
    return str(configuration.api_key.get("BearerToken") or configuration.api_key.get("authorization") or "")


def _load(kubeconfig: Path, context: str | None) -> Any:
    import kubernetes

    if not kubeconfig.is_file():
        raise SetupError(f"the kubeconfig {kubeconfig} does not exist")
    configuration = type.__call__(kubernetes.client.Configuration)
    configuration.proxy = None
    try:
        kubernetes.config.load_kube_config(str(kubeconfig), context, configuration, persist_config=False)
    except Exception as error:
        # A parser's message quotes the line, which may hold a credential.
        known = isinstance(error, kubernetes.config.ConfigException)
        cause = str(error) if known else f"it is not a valid kubeconfig ({type(error).__name__})"
        raise SetupError(f"the kubeconfig {kubeconfig} cannot be used: {cause}") from None
    address = urlsplit(configuration.host)
    if not configuration.proxy and not is_loopback(address.hostname or ""):
        bypassed = urllib.request.proxy_bypass(address.hostname or "")
        configuration.proxy = None if bypassed else urllib.request.getproxies().get(address.scheme)
    return configuration


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _within(timeout: float, action: Callable[[], T]) -> T:
    """The library runs a kubeconfig's credential program with no time-out."""
    timeout = deadline.left(timeout)
    if not timeout:
        raise Unreachable("no time was left to read the kubeconfig's credentials")
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(action())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, name="rayk8s-credentials", daemon=True).start()
    try:
        return result.result(timeout)
    except FutureTimeout:
        raise Unreachable(f"the kubeconfig's credential program gave no answer in {timeout:.1f}s") from None
