"""Running a wait against a cluster."""

from __future__ import annotations

import contextlib
import logging
import math
import uuid
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from ..errors import Rayk8sError, SetupError
from ..fields import Object
from ..health.registry import rule_for
from ..kube.transport import is_passing
from ..model import EVENT, POD, Key, Kind, Verdict
from . import cancellation
from .logs import STALLED, Logs, OperatorTail
from .machine import Outcome, Wait
from .observer import Observer
from .spec import WaitSpec

logger = logging.getLogger("pytest_rayk8s")
#: Takes each version of the target in turn; None stands for a moment at which it does not exist.
Predicate = Callable[[Object | None], bool]
_READ_TIMEOUT = 5.0


class LiveWait:
    def __init__(self, observer: Observer, logs: Logs, spec: WaitSpec) -> None:
        self.id = uuid.uuid4().hex[:8]
        self.spec = spec
        self.on_change: Callable[[float, Key, Verdict], None] = _log_change
        #: Called when the wait has failed in a way that has a log, before that log is waited for.
        self.on_log: Callable[[], None] = lambda: None
        self._observer, self._logs, self._store = observer, logs, observer.store
        self._cancellation = cancellation.current.get() or cancellation.Cancellation()
        self._began = self._store.now()
        self._deadline = math.inf if spec.timeout is None else self._began + spec.timeout
        self._versions: deque[Object | None] = deque()
        self._tails: dict[str, OperatorTail] = {}
        self._next_look = 0.0
        self._wait: Wait | None = None

    def run(self, predicate: Predicate | None = None) -> Outcome:
        """Block until the wait ends."""
        store = self._store
        with contextlib.ExitStack() as stack:
            stack.callback(self._close)
            if unread := self._read_afresh(everything=True):
                return unread
            with store.lock:
                left = None if self.spec.timeout is None else max(0.0, self._deadline - store.now())
                spec = replace(self.spec, timeout=left)
                line = {
                    "type": "WAIT",
                    "id": self.id,
                    "namespace": spec.namespace,
                    "arguments": spec.to_json(),
                }
                self._wait = wait = Wait(spec, store.tracker, store.feed(line))
                stack.enter_context(store.listening(self._observe))
            outcome = self._until_predicate(wait, predicate) if predicate else self._until_goal(wait)
            self._report_changes(wait)
        if outcome.ending != "met" and (outcome.verdict.container or outcome.verdict.detail):
            self.on_log()
            self._logs.complete(outcome.verdict)
        return replace(outcome, elapsed=store.now() - self._began)

    def _observe(self, now: float, changed: set[Key]) -> None:
        if self._wait:
            self._wait.observe(now, changed)
        if self.spec.by_predicate and self.spec.targets[0] in changed:
            self._versions.append(self._current())

    def _current(self) -> Object | None:
        entry = self._store.tracker.world.by_key.get(self.spec.targets[0])
        return entry.object if entry else None

    def _until_goal(self, wait: Wait) -> Outcome:
        store, confirmed = self._store, True
        while True:
            self._report_changes(wait)
            with store.lock:
                now = store.feed()
                if wait.failure:
                    return wait.failure
                met = wait.met_at <= now
                if met and confirmed:
                    return wait.success(now)
                if not met:
                    self._sleep(wait, wait.next_due)
            if met and (unread := self._read_afresh(everything=False)):
                return unread
            confirmed = met

    def _until_predicate(self, wait: Wait, predicate: Predicate) -> Outcome:
        store = self._store
        with store.lock:
            self._versions.appendleft(self._current())
        while True:
            self._report_changes(wait)
            with store.lock:
                store.feed()
                failure = wait.failure
                versions = [self._versions.popleft() for _ in range(len(self._versions))]
            # The caller's code runs outside the lock, and may itself read the cluster.
            if any(predicate(version) for version in versions):
                with store.lock:
                    return wait.success(store.now())
            if failure:
                return failure
            with store.lock:
                if not self._versions and not wait.failure:
                    self._sleep(wait, wait.next_due)

    def _sleep(self, wait: Wait, until: float) -> None:
        self._check_platform()
        now = self._store.now()
        if now >= self._next_look:
            self._next_look = self._read_operator_logs(wait, now)
        if not wait.failure and not wait.changes:
            self._cancellation.sleep(self._store.lock, min(until, self._next_look) - self._store.now())

    def _check_platform(self) -> None:
        self._cancellation.check()
        if fatal := self._store.fatal:
            raise SetupError(str(fatal))

    def _read_afresh(self, everything: bool) -> Outcome | None:
        """Bring the store up to date with the server. Gives the wait's end if that comes first."""
        store, name = self._store, {"watch": f"read {self.id}", "namespace": self.spec.namespace}
        failed = False
        try:
            while True:
                self._check_platform()
                try:
                    self._sync(
                        everything, min(_READ_TIMEOUT * (1 + 3 * failed), self._deadline - store.now())
                    )
                except Rayk8sError as error:
                    if not is_passing(error):
                        raise
                    failed = True
                    now = store.feed({"type": "DISCONNECTED", **name, "cause": str(error)})
                    if self._wait and self._wait.failure:
                        return self._wait.failure
                    if now >= self._deadline - 0.1:
                        verdict = Verdict("waiting", "Disconnected", f"nothing can be confirmed: {error}")
                        return Outcome("timeout", verdict, now - self._began)
                else:
                    return None
        finally:
            if failed:
                store.feed({"type": "RECONNECTED", **name})

    def _sync(self, everything: bool, timeout: float) -> None:
        namespace, done = self.spec.namespace or "", set[Kind]()
        # What is read may turn out to own objects of further kinds.
        while kinds := self._kinds(everything) - done:
            self._observer.sync(kinds, namespace, max(timeout, 1.0))
            done |= kinds
        for key in self.spec.targets:
            if key.kind in self._store.tracker.world.unreadable:
                raise SetupError(f"cannot wait for {key}: these credentials may not list and watch its kind")

    def _kinds(self, everything: bool) -> set[Kind]:
        kinds = {key.kind for key in self.spec.targets}
        with self._store.lock:
            world = self._store.tracker.world
            if self.spec.targets:
                tops = filter(None, map(world.by_key.get, self.spec.targets))
                kinds |= {entry.key.kind for top in tops for entry in world.tree(top.uid)}
            else:
                kinds |= {entry.key.kind for entry in world.by_namespace[self.spec.namespace or ""].values()}
        if everything and not self.spec.targets:
            kinds.update(self._observer.workload_kinds())
        if any(map(rule_for, kinds)):
            kinds.add(POD)
        return kinds - {EVENT}

    def _read_operator_logs(self, wait: Wait, now: float) -> float:
        """Ask the operators' logs about objects that have not moved for a while. Gives when to ask again."""
        tracker, stalled = self._store.tracker, []
        for verdict in wait.unmet:
            for ref in verdict.chain if verdict.state != "ready" and verdict.phase != "queued" else ():
                entry, history = tracker.world.entries.get(ref.uid), tracker.history.get(ref.key)
                if entry and history and now - history[-1].time >= STALLED:
                    stalled.append(entry)
        for operator in tracker.world.operators.values():
            if own := [entry for entry in stalled if entry.key.kind in operator.kinds]:
                if operator.name not in self._tails:
                    self._tails[operator.name] = OperatorTail(self._logs, operator)
                self._tails[operator.name].read()
                for entry in own:
                    self._tails[operator.name].report_on(entry)
        return now + 1

    def _report_changes(self, wait: Wait) -> None:
        with self._store.lock:
            changes, wait.changes = wait.changes, []
        for time, key, verdict in changes:
            self.on_change(time - self._began, key, verdict)

    def _close(self) -> None:
        for tail in self._tails.values():
            tail.close()


def _log_change(elapsed: float, key: Key, verdict: Verdict) -> None:
    # Reasons and names only: a message may quote a secret.
    where = f" at {verdict.culprit}" if verdict.culprit and verdict.culprit.key != key else ""
    logger.info("%5.1fs %s is %s: %s%s", elapsed, key, verdict.state, verdict.reason, where)
