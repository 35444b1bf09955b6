"""What a sandbox and its handles share: a namespace, credentials, and the way to wait."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from dataclasses import dataclass, field
from typing import Any

from .. import fields
from ..errors import (
    NeedsContainers,
    Rayk8sError,
    SetupError,
    WaitFailed,
    WaitTimeout,
    WorkloadBlocked,
    WorkloadError,
)
from ..fields import Object
from ..health.entry import Entry
from ..health.replicas import is_up
from ..host.processes import in_background
from ..kube.client import Client
from ..masking import Redactor
from ..model import EVENT, POD, SECRET, Key, Kind, Verdict
from ..providers.base import Provider, Simulator
from ..report.evidence import Finding
from ..report.message import describe, headline, log_of
from ..waiting.lines import key_to_json
from ..waiting.live import LiveWait, Predicate
from ..waiting.machine import Outcome, worst_of
from ..waiting.spec import IDLE_WHEN_SIMULATED, IDLE_WITH_CONTAINERS, WaitSpec
from ..waiting.store import Store
from ..waiting.tolerance import ONLY_ERRORS

_ERRORS = {"error": WorkloadError, "blocked": WorkloadBlocked, "timeout": WaitTimeout}


@dataclass
class Scope:
    provider: Provider
    namespace: str
    #: Writes go through this one. Waits always see what the platform's own credentials see.
    client: Client
    #: Nothing but this sandbox's objects is in the namespace.
    owns_namespace: bool = False
    redactor: Redactor = field(default_factory=Redactor)
    #: What ends with the sandbox, such as forwarded ports.
    closing: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    #: The uid of each object that was not there before, oldest first.
    made: dict[Key, str] = field(default_factory=dict)
    #: The uid and manifest of each object's last apply.
    applied: dict[Key, tuple[str, Object]] = field(default_factory=dict)
    #: Each takes away something that is not one of its objects, such as a node.
    removals: list[Callable[[], None]] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    #: Other namespaces that it looks into, such as a Juju model's.
    borrowed: list[Scope] = field(default_factory=list)

    @property
    def store(self) -> Store:
        return self.provider.observer.store

    def check_alive(self) -> None:
        if fatal := self.store.fatal:
            raise SetupError(str(fatal))

    def simulator(self, action: str) -> Simulator:
        if not self.provider.capabilities.can_be_scripted:
            raise SetupError(
                f"{action} scripts simulated pods, and these are real; use --rayk8s-provider embedded"
            )
        return self.provider.simulator

    def need_containers(self, action: str, instead: str = "") -> None:
        if not self.provider.capabilities.runs_code:
            raise NeedsContainers.to(action, instead)

    def written(self, obj: Object, *, deletion: bool = False) -> None:
        """No later wait counts the time before this change as idle."""
        line = {"type": "WRITTEN", "uid": fields.text(obj, "metadata.uid"), "namespace": self.namespace}
        self.store.feed(line | {"deletion": deletion})

    def seen(self, key: Key) -> Entry | None:
        with self.store.lock:
            return self.store.tracker.world.by_key.get(key)

    def tree(self, key: Key) -> list[Entry]:
        with self.store.lock:
            return list(self.store.tracker.world.tree(top.uid)) if (top := self.seen(key)) else []

    def refresh(self, *keys: Key) -> None:
        """Bring what the store knows of these objects, and of all under them, up to date."""
        self.check_alive()
        done: set[Kind] = set()
        while (
            kinds := {POD, *(k.kind for k in keys), *(e.key.kind for k in keys for e in self.tree(k))} - done
        ):
            self.provider.observer.sync(kinds, self.namespace)
            done |= kinds

    def live_head(self, cluster: Key) -> Entry | None:
        self.refresh(cluster)
        heads = (pod for pod in self.tree(cluster) if pod.label("ray.io/node-type") == "head")
        return next(filter(is_up, heads), None)

    def until(self, holds: Callable[[], object], timeout: float) -> bool:
        """Sleep on the store, without judging."""
        with self.store.lock:
            met = self.store.lock.wait_for(lambda: self.store.fatal or holds(), timeout)
        self.check_alive()
        return bool(met)

    @contextlib.contextmanager
    def tolerating(self, keys: Iterable[Key], reasons: Iterable[str] = ()) -> Iterator[None]:
        names = {"id": os.urandom(4).hex(), "namespace": self.namespace}
        targets = [key_to_json(key) for key in keys]
        self.store.feed({"type": "TOLERATE", **names, "targets": targets, "reasons": list(reasons)})
        try:
            yield
        finally:
            # What the block did may not have been seen yet, and would then pass for a recovery.
            with contextlib.suppress(Rayk8sError):
                self._refresh_all(timeout=2)
            self.store.feed({"type": "TOLERATE_END", **names})

    def wait(
        self,
        targets: Iterable[Key],
        *,
        idle_period: float | None = None,
        raise_on_error: bool = True,
        predicate: Predicate | None = None,
        **arguments: Any,
    ) -> Verdict:
        simulated = not self.provider.capabilities.runs_code
        usual = IDLE_WHEN_SIMULATED if simulated else IDLE_WITH_CONTAINERS
        spec = WaitSpec(
            self.namespace,
            tuple(dict.fromkeys(targets)),
            idle_period=usual if idle_period is None else idle_period,
            fixed_nodes=self.provider.capabilities.has_fixed_nodes,
            simulated=simulated,
            by_predicate=predicate is not None,
            **arguments,
        )
        wait = LiveWait(self.provider.observer, self.provider.logs, spec)
        learning: list[futures.Future[None]] = []
        wait.on_log = lambda: learning.append(in_background(self.learn_secrets))
        with contextlib.nullcontext() if raise_on_error else self.tolerating(spec.targets, [ONLY_ERRORS]):
            outcome = wait.run(predicate)
        if outcome.ending == "met":
            return outcome.verdict
        if outcome.ending == "unscripted":
            raise NeedsContainers.to(
                f"let {outcome.verdict.culprit} finish by itself", "Call .finish() on it, or: "
            )
        futures.wait(learning)
        failure = self._failure(outcome, headline(outcome, spec))
        self.findings.append(Finding(failure, wait=wait.id))
        raise failure

    def raise_unheard(self) -> None:
        """Raise the errors that no wait raised and no `tolerate` covered."""
        self._refresh_all()
        with self.store.lock:
            alarms = self.store.tracker.alarms.take_unheard(self.namespace)
        if alarms:
            verdict = worst_of([alarm.verdict for alarm in alarms])
            self.provider.logs.complete(verdict)
            self.learn_secrets()
            title = f"{alarms[0].root} failed while nothing waited for it: {verdict.reason}"
            note = "if the test expects this, wrap it in `with rayk8s.tolerate(...)`"
            failure = self._failure(Outcome("error", verdict, 0), title, note)
            self.findings.append(Finding(failure, alarm=alarms[0]))
            raise failure

    def learn_secrets(self) -> None:
        """Logs may quote the namespace's Secrets, whoever made them."""
        client = self.provider.client
        with contextlib.suppress(Rayk8sError):
            self.redactor.learn(
                client.list_all(client.api(SECRET), self.namespace, timeout=1, retry=False)[0]
            )

    def _refresh_all(self, timeout: float = 30) -> None:
        self.check_alive()
        observer = self.provider.observer
        with self.store.lock:
            present = {
                entry.key.kind for entry in self.store.tracker.world.by_namespace[self.namespace].values()
            }
        made = {key.kind for key in self.made}.intersection(observer.workload_kinds())
        if kinds := (present | made) - {EVENT}:
            observer.sync(kinds | {POD}, self.namespace, timeout)

    def _failure(self, outcome: Outcome, title: str, *notes: str) -> WaitFailed:
        verdict, tracker = outcome.verdict, self.store.tracker
        with self.store.lock:
            if verdict.state == "error":
                tracker.alarms.hear(tracker.roots_of(verdict), verdict, self.store.now())
            log = log_of(verdict, tracker)
            involved = [tracker.world.known(ref.uid) for ref in verdict.chain]
        self.redactor.learn([entry.object for entry in involved if entry])
        error = _ERRORS.get(outcome.ending) or (
            WorkloadBlocked if verdict.state == "blocked" else WorkloadError
        )
        hide = self.redactor.text
        return error(hide(describe(title, verdict, log, notes)), self.redactor.verdict(verdict), hide(log))
