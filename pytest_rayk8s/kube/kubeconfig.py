"""One context of a kubeconfig, read with the `kubernetes` library."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import fields
from ..errors import SetupError
from . import proxy


@dataclass(frozen=True, repr=False)
class Credentials:
    """Two are equal if a server could not tell them apart."""

    authorization: str = ""
    certificate: bytes = b""
    #: In seconds since the epoch.
    expiry: float = field(default=math.inf, compare=False)
    #: The library's `Configuration`, which names the certificate's and the key's files.
    configuration: Any = field(default=None, compare=False)


class Kubeconfig:
    def __init__(self, path: Path, context: str | None) -> None:
        from kubernetes.config.kube_config import KubeConfigMerger

        if not path.is_file():
            raise SetupError(f"the kubeconfig {path} does not exist")
        self._path = path
        with self._reading():
            self._config = KubeConfigMerger(str(path)).config
            chosen = self._loader(context).current_context
            self.context: str = chosen["name"]
            # Read the cluster ourselves: older versions of the library skip its proxy and server name.
            entry = self._config["clusters"].get_with_name(chosen["context"]["cluster"])
            self._cluster = entry["cluster"].value
            self.server = fields.text(self._cluster, "server").rstrip("/")
            has_host = bool(proxy.host_and_port(self.server)[0])
        if not has_host:
            raise SetupError(
                f"the kubeconfig {path} cannot be used: its server must be a URL, as in https://HOST"
            )
        self.server_name = fields.text(self._cluster, "tls-server-name") or None

    def find_proxy(self) -> proxy.Proxy | None:
        url = fields.text(self._cluster, "proxy-url").strip()
        if url:
            return proxy.parse(url, f"the proxy-url of {self._path}")
        return proxy.from_environment(self.server)

    def credentials(self) -> Credentials:
        """Read the credentials. This runs the credential program, if there is one, with no time-out."""
        import kubernetes

        # Calling it through `type` avoids a copy of the process-wide default in older versions.
        configuration = type.__call__(kubernetes.client.Configuration)
        with self._reading():
            loader = self._loader(self.context)
            loader.load_and_set(configuration)
            certificate = Path(configuration.cert_file).read_bytes() if configuration.cert_file else b""
            expiry = _expiry(loader)
        token = configuration.api_key.get("BearerToken") or configuration.api_key.get("authorization") or ""
        return Credentials(str(token), certificate, expiry, configuration)

    def _loader(self, context: str | None) -> Any:
        from kubernetes.config.kube_config import KubeConfigLoader

        # Without a base, paths are relative to the file.
        return KubeConfigLoader(self._config, context, config_base_path=None)

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        from kubernetes.config import ConfigException

        try:
            yield
        except (ConfigException, OSError) as error:
            raise SetupError(f"the kubeconfig {self._path} cannot be used: {error}") from None
        except Exception as error:
            # A parser's message quotes the line, which may hold a credential.
            cause = f"it is not a valid kubeconfig ({type(error).__name__})"
            raise SetupError(f"the kubeconfig {self._path} cannot be used: {cause}") from None


def _expiry(loader: Any) -> float:
    from kubernetes.config.dateutil import parse_rfc3339

    expiry = getattr(loader, "expiry", None)
    return float(parse_rfc3339(expiry).timestamp()) if expiry else math.inf
