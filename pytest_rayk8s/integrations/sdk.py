"""Binding codeflare-sdk, from 0.16 on, to one platform and namespace, and taking the traps out of it."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import os
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol
from unittest import mock

from ..errors import SetupError
from ..kube.connection import Connection
from ..kube.library import confined
from .sdk_kubeconfig import write_kubeconfig
from .sdk_requests import Requests

_PACKAGE = "codeflare_sdk"
_WRITES = {"Cluster": ("apply", "up", "down"), "RayJob": ("submit", "stop", "resubmit", "delete")}
_SET_BY_SDK = ("RAY_USE_TLS", "RAY_TLS_SERVER_CERT", "RAY_TLS_SERVER_KEY", "RAY_TLS_CA_CERT")
#: In a CI job that runs as a pod, these would lead a subprocess to the CI's own cluster.
_OTHER_WAYS_TO_A_CLUSTER = ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "KUBERNETES_MASTER")


class Host(Protocol):
    """What the binding needs of the sandbox."""

    def check_queue(self, name: str) -> None: ...
    def dashboard_url(self, cluster: str) -> str: ...
    def has_dashboard(self, cluster: str) -> bool | None: ...
    def check_job_client(self) -> None: ...


def is_sdk_object(value: object) -> bool:
    return any(
        each.__module__.startswith(f"{_PACKAGE}.") and each.__name__ in _WRITES
        for each in type(value).__mro__
    )


def target_of(value: Any) -> str:
    """ "Kind/name" of the outermost object that the SDK makes for this."""
    if not hasattr(value, "config"):
        return f"RayJob/{value.name}"
    wrapped = getattr(value.config, "appwrapper", False) or getattr(value.config, "mcad", False)
    return f"{'AppWrapper' if wrapped else 'RayCluster'}/{value.config.name}"


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """The SDK's own warnings would fail suites that turn warnings into errors."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Pydantic serializer warnings")
        yield


def load() -> Any:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return importlib.import_module(_PACKAGE)
    except ImportError as error:
        raise SetupError(
            f"codeflare-sdk cannot be imported ({error}): pip install 'pytest-rayk8s[sdk]'"
        ) from None


class Binding(contextlib.ExitStack):
    """Everything that it changes, and that the SDK changes in the environment, is restored when it closes."""

    def __init__(self, connection: Connection, user: str, requests: Requests, host: Host) -> None:
        super().__init__()
        self.sdk, self._requests, self._host = load(), requests, host
        api_client = self.enter_context(connection.api_client(user))
        folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="rayk8s-sdk-")))
        kubeconfig = write_kubeconfig(folder / "kubeconfig", connection, requests.namespace, user)
        self._set_environment(kubeconfig, folder)
        self.enter_context(confined(connection, api_client, requests.send))
        for module in [module for name, module in sys.modules.items() if name.startswith(f"{_PACKAGE}.")]:
            if module.__name__.endswith(".auth") and hasattr(module, "config_path"):
                self._set(module, "api_client", api_client)
                self._set(module, "config_path", None)
            if hasattr(module, "get_current_namespace"):
                self._set(module, "get_current_namespace", lambda: requests.namespace)
            if dynamic := getattr(module, "DynamicClient", None):
                self._set(
                    module, "DynamicClient", functools.partial(dynamic, cache_file=str(folder / "discovery"))
                )
        for name, methods in _WRITES.items():
            if kind := getattr(self.sdk, name, None):
                self._around(kind, "__init__", self._construct)
                for method in methods:
                    self._around(kind, method, self._write)
        self._reach_dashboard(self.sdk.Cluster)

    def _set(self, holder: object, name: str, value: object) -> None:
        self.enter_context(mock.patch.object(holder, name, value))

    def _around(self, kind: type, name: str, wrapper: Callable[..., Any]) -> None:
        if original := getattr(kind, name, None):
            self._set(
                kind,
                name,
                functools.wraps(original)(lambda *args, **kwargs: wrapper(original, *args, **kwargs)),
            )

    def _set_environment(self, kubeconfig: Path, folder: Path) -> None:
        ours = {"KUBECONFIG": str(kubeconfig), "CODEFLARE_TLS_DIR": str(folder)}
        # Ray's job client would send the forwarded port through the proxy.
        ours |= {
            name: f"{os.environ.get(name, '')},127.0.0.1".lstrip(",") for name in ("NO_PROXY", "no_proxy")
        }
        for name in [*ours, *_SET_BY_SDK, *_OTHER_WAYS_TO_A_CLUSTER]:
            before = os.environ.get(name)
            self.callback(functools.partial(_restore, name, before))
        os.environ.update(ours)
        for name in _OTHER_WAYS_TO_A_CLUSTER:
            os.environ.pop(name, None)

    def _construct(self, original: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        call = inspect.signature(original).bind(*args, **kwargs)
        config, namespace = call.arguments.get("config"), self._requests.namespace
        self._requests.aliases.add(
            getattr(config, "namespace", None) or call.arguments.get("namespace") or namespace
        )
        if config is not None:
            config.namespace = namespace
        elif "namespace" in call.signature.parameters:
            call.arguments["namespace"] = namespace
        # The SDK would run the cluster unqueued, and leave the job suspended for ever.
        if queue := getattr(config, "local_queue", None) or call.arguments.get("local_queue"):
            self._host.check_queue(queue)
        with quietly():
            original(*call.args, **call.kwargs)

    def _write(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        call = inspect.signature(original).bind(*args, **kwargs)
        if original.__name__ == "apply" and "timeout" in call.signature.parameters:
            # It would wait five minutes for a secret that only the CodeFlare operator makes.
            call.arguments.setdefault("timeout", 0)
        with quietly(), self._requests.raising_refusals(force=bool(call.arguments.get("force"))):
            return original(*call.args, **call.kwargs)

    def _reach_dashboard(self, cluster: Any) -> None:
        """There is no ingress or route, so it is reached through a forwarded port."""
        host, job_client = self._host, cluster.job_client

        def is_ready(original: Callable[[Any], bool], this: Any) -> bool:
            known = host.has_dashboard(this.config.name)
            return original(this) if known is None else known

        def checked_job_client(this: Any) -> Any:
            host.check_job_client()
            return job_client.fget(this)

        self._set(cluster, "cluster_dashboard_uri", lambda this: host.dashboard_url(this.config.name))
        self._around(cluster, "is_dashboard_ready", is_ready)
        self._set(cluster, "job_client", property(checked_job_client))


def _restore(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
