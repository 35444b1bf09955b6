"""Confines the `kubernetes` library to one server, for libraries that are built on it."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from ..errors import SetupError
from .connection import Connection

#: Gets the function that really sends, then a request's method, URL, body and headers.
Interceptor = Callable[..., Any]
_CONNECTION_SETTINGS = (
    *("host", "proxy", "proxy_headers", "no_proxy"),
    *("ssl_ca_cert", "verify_ssl", "tls_server_name", "assert_hostname"),
    *("cert_file", "key_file", "api_key", "refresh_api_key_hook"),
)


class _Pool:
    def __init__(self, real: Any, server: str, intercept: Interceptor) -> None:
        self._real = real
        self._server = server
        self._intercept = intercept

    def request(self, method: str, url: str, **options: Any) -> Any:
        if not url.startswith(f"{self._server}/"):
            raise SetupError(
                f"a request to {url.partition('?')[0]} was stopped: this test is bound to {self._server}"
            )
        return self._intercept(self._real.request, method, url, **options)


@contextlib.contextmanager
def confined(connection: Connection, api_client: Any, intercept: Interceptor) -> Iterator[None]:
    """Within the block every default leads to this server, and no client of the library reaches another."""
    import kubernetes

    rest = kubernetes.client.rest.RESTClientObject
    configuration = kubernetes.client.Configuration
    send = rest.request

    def request(self: Any, *args: Any, **kwargs: Any) -> Any:
        # The pool is the one place that is the same in every version of the library.
        guarded = copy.copy(self)
        guarded.pool_manager = _Pool(self.pool_manager, connection.server, intercept)
        return send(guarded, *args, **kwargs)

    def load_ours(
        config_file: Any = None, context: Any = None, client_configuration: Any = None, **_: Any
    ) -> None:
        if client_configuration is None:
            configuration.set_default(api_client.configuration)
        else:
            ours = copy.deepcopy(api_client.configuration)
            for name in _CONNECTION_SETTINGS:
                setattr(client_configuration, name, getattr(ours, name, None))

    def load_in_cluster(client_configuration: Any = None, **_: Any) -> None:
        load_ours(client_configuration=client_configuration)

    with (
        mock.patch.object(rest, "request", request),
        mock.patch.object(configuration, "_default", None),
        mock.patch.object(kubernetes.config, "load_kube_config", load_ours),
        mock.patch.object(kubernetes.config, "load_incluster_config", load_in_cluster),
    ):
        load_ours()
        yield
