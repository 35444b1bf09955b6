"""Kubernetes with a stack on it."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .. import build
from ..errors import Rayk8sError, Rejected, SetupError
from ..model import EVENT, NAMESPACE, NODE, POD, Key, Kind
from ..providers import launch
from ..settings import Settings
from ..stacks import Component
from ..stacks.catalog import component_named, overridden
from .sandbox import Sandbox
from .scope import Scope
from .teardown import Janitor

_HELPFUL = {NODE: "nodes", Kind("kueue.x-k8s.io", "ClusterQueue"): "queues", EVENT: "events"}
_HELPFUL |= {Kind("kueue.x-k8s.io", "LocalQueue"): "queues", Kind("kueue.x-k8s.io", "Workload"): "queues"}


class Platform:
    """Kubernetes with a stack installed and proven to answer."""

    def __init__(self, lease: launch.Lease) -> None:
        self._lease, self._provider = lease, lease.provider
        self._janitor = Janitor(self._provider.client)
        self._sandboxes: list[Sandbox] = []
        self._users: Counter[str] = Counter()
        #: Namespaces that stay, for someone to look at.
        self._kept: set[str] = set()
        self._warned = False

    def __repr__(self) -> str:
        return f"<Platform {self.provider}, Kubernetes {self.version}, stack {self.stack}>"

    @property
    def provider(self) -> str:
        """One of "embedded", "kind" and "existing"."""
        return self._provider.name

    @property
    def simulated(self) -> bool:
        return not self._provider.capabilities.runs_code

    @property
    def stack(self) -> str:
        return self._lease.stack.name

    @property
    def version(self) -> str:
        """Of Kubernetes."""
        return self._provider.kubernetes

    @property
    def kubeconfig(self) -> Path:
        return self._provider.client.transport.connection.kubeconfig

    @functools.cached_property
    def api_client(self) -> Any:
        """A `kubernetes.client.ApiClient` for this platform."""
        return self._provider.client.transport.connection.api_client()

    def sandbox(self, name: str = "") -> Sandbox:
        """A new namespace, whose name begins with `name`. For fixtures of a wider scope:

        >>> with rayk8s_platform.sandbox() as sandbox:
        ...     yield sandbox.apply(build.ray_cluster()).wait_ready()
        """
        if fatal := self._provider.observer.store.fatal:
            raise SetupError(str(fatal))
        fixed = self._provider.settings.namespace
        words = re.sub(r"[^a-z0-9]+", "-", name.lower())[:24].strip("-")
        scope = self._open(
            fixed or self._create_namespace(build.unique(f"rayk8s-{words}".strip("-"))), not fixed
        )
        store = scope.store
        with store.lock:
            store.tracker.alarms.guard(
                scope.namespace, list(store.tracker.world.by_namespace[scope.namespace])
            )
        self._sandboxes.append(sandbox := Sandbox(self, scope))
        return sandbox

    def install(
        self,
        component: Component | str,
        *,
        version: str = "",
        image: str = "",
        binary: str | os.PathLike[str] | None = None,
    ) -> None:
        """Install or upgrade a component, and return once it has been proven to answer.

        >>> rayk8s_platform.install("kuberay", version="v1.5.0")
        """
        if isinstance(component, str):
            component = component_named(component, self._lease.stack)
        component = overridden(component, self._provider.settings)
        given = Settings(
            components={component.name: version} if version else {},
            images={component.name: image} if image else {},
            binaries={component.name: Path(binary).absolute()} if binary else {},
        )
        if version or image:
            component = dataclasses.replace(component, binary=None)
        try:
            self._provider.install([overridden(component, given)])
        finally:
            self._lease.note_change()

    def load_image(self, image: str) -> None:
        """Copy an image from the local engine to the nodes that lack it. Simulated pods need none."""
        self._provider.load_image(image)

    def _close(self) -> list[str]:
        """Gives what the user should know about the clean-up."""
        try:
            for sandbox in list(self._sandboxes):
                sandbox.close()
            if self._provider.observer.store.fatal:
                return []
            return self._janitor.report(patience=0 if self._provider.capabilities.is_ours else 30)
        finally:
            if "api_client" in vars(self):
                self.api_client.close()
            self._lease.release()

    def _keep(self, namespace: str) -> None:
        self._kept.add(namespace)
        with contextlib.suppress(Rayk8sError):
            label = {"metadata": {"labels": {launch.KEPT_LABEL: "true"}}}
            if self._provider.capabilities.is_ours:
                self._provider.client.patch(Key(NAMESPACE, "", namespace), label, timeout=5)
        self._lease.keep()

    def _create_namespace(self, name: str) -> str:
        client = self._provider.client
        metadata = {"name": name, "labels": dict([launch.SANDBOX_LABEL])}
        try:
            client.create({"apiVersion": "v1", "kind": NAMESPACE.name, "metadata": metadata})
        except Rejected as refusal:
            if refusal.reason != "AlreadyExists":
                raise SetupError(
                    f"a namespace cannot be made: {refusal}; name one with --rayk8s-namespace"
                ) from None
        # The controller manager makes it too, but a pod that came first would be refused.
        with contextlib.suppress(Rejected):
            account = {"name": "default", "namespace": name}
            client.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account})
        return name

    def _open(self, namespace: str, fresh: bool) -> Scope:
        observer = self._provider.observer
        if not fresh:
            self._check_exists(namespace)
        self._users[namespace] += 1
        if self._users[namespace] == 1:
            observer.store.record(namespace)
        observer.follow(namespace, fresh=fresh)
        scope = Scope(self._provider, namespace, self._provider.client, owns_namespace=fresh)
        unreadable = observer.store.tracker.world.unreadable
        if POD in unreadable:
            self._let_go(namespace)
            raise SetupError(
                f"these credentials may not list and watch the pods of {namespace}, so no wait can be trusted"
            )
        if not self._warned and (
            lacking := dict.fromkeys(word for kind, word in _HELPFUL.items() if kind in unreadable)
        ):
            self._warned = True
            warnings.warn(
                f"rayk8s may not read {', '.join(lacking)} here, so it may miss why something is blocked",
                stacklevel=4,
            )
        return scope

    def _check_exists(self, namespace: str) -> None:
        # Those who may not look at namespaces learn it from their first write.
        with contextlib.suppress(Rejected):
            if not self._provider.client.find(Key(NAMESPACE, "", namespace)):
                raise SetupError(f"this cluster has no namespace {namespace!r}")

    def _borrow(self, namespace: str, lender: Scope) -> Scope:
        """A view of someone's namespace, for as long as `lender` is open."""
        if namespace == lender.namespace:
            return lender
        scope = self._open(namespace, fresh=False)
        lender.closing.callback(self._let_go, namespace)
        lender.borrowed.append(scope)
        return scope

    def _let_go(self, namespace: str) -> None:
        self._users[namespace] -= 1
        if not self._users[namespace]:
            del self._users[namespace]
            self._provider.observer.drop(namespace)
            for operator in self._provider.operators.values():
                if operator.deployment and operator.deployment.namespace == namespace:
                    self._provider.observer.follow(namespace, operators_only=True)

    def _close_sandbox(self, sandbox: Sandbox) -> None:
        if sandbox not in self._sandboxes:
            return
        self._sandboxes.remove(sandbox)
        scope = sandbox._scope
        try:
            scope.closing.close()
            if self._provider.settings.keep == "always":
                self._keep(scope.namespace)
            if scope.namespace not in self._kept and not scope.store.fatal:
                self._janitor.clear(scope)
        finally:
            self._let_go(scope.namespace)


@contextlib.contextmanager
def attach(
    kubeconfig: str | os.PathLike[str], namespace: str, context: str | None = None
) -> Iterator[Sandbox]:
    """A `Sandbox` on someone's namespace, without pytest. It removes nothing.

    >>> with attach("ci.kubeconfig", "team-a") as sandbox:
    ...     sandbox.wait_for_idle()
    """
    path = Path(kubeconfig).expanduser().absolute()
    platform = Platform(launch.acquire(Settings("existing", ("none",), kubeconfig=path, context=context)))
    try:
        scope = platform._open(namespace, fresh=False)
        with scope.closing:
            yield Sandbox(platform, scope)
    finally:
        platform._close()
