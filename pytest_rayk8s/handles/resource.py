"""The handles on any object, and on a pod."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from .. import fields
from ..errors import BadInput, Rejected, SetupError
from ..fields import Object
from ..health.entry import Entry
from ..health.replicas import is_current
from ..kube.channels import ExecResult, Forward, execute
from ..model import POD, History, Key, Verdict
from ..simulate.pod import FAILURES
from .scope import Scope

Self = TypeVar("Self", bound="Resource")
Goal = str | Callable[[Object], object]
_ROLE_LABELS = (
    "ray.io/node-type",
    "ray.io/group",
    "training.kubeflow.org/replica-type",
    "jobset.sigs.k8s.io/replicatedjob-name",
)


class Resource:
    """An object, by name: the handle stays good when the object is deleted and created again."""

    _needs_pods = False

    def __init__(self, scope: Scope, obj: Object, wrapper: Resource | None = None) -> None:
        self._scope = scope
        self._key = Key.of(obj)
        self._last = obj
        self._version = fields.text(obj, "apiVersion").rpartition("/")[2]
        #: The AppWrapper around this object. Waits, `history` and `delete` then go through it.
        self.wrapper = wrapper
        self._top: Key = wrapper._key if wrapper else self._key

    def __repr__(self) -> str:
        return f"<{self._key} in {self.namespace or 'the cluster'}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Resource) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def name(self) -> str:
        return self._key.name

    @property
    def kind(self) -> str:
        return self._key.kind.name

    @property
    def namespace(self) -> str:
        return self._key.namespace

    @property
    def object(self) -> Object:
        """The object as the server holds it now."""
        self._last = self._scope.client.get(self._key, self._version)
        return copy.deepcopy(self._last)

    @property
    def history(self) -> History:
        """Every state that it went through, however briefly."""
        with self._scope.store.lock:
            return History(self._scope.store.tracker.history.get(self._top, ()))

    def status(self) -> Verdict:
        """How it and everything under it are doing now. Raises nothing over what it finds."""
        self._scope.refresh(self._top)
        with self._scope.store.lock:
            self._scope.store.feed()
            return self._scope.redactor.verdict(self._scope.store.tracker.verdict(self._top))

    def wait_ready(self: Self, /, **options: Any) -> Self:
        """Wait until it and everything under it are up. Takes the options of `wait`.

        >>> cluster = rayk8s.apply(build.ray_cluster()).wait_ready(timeout=120)
        """
        return self.wait("ready", **options)

    def wait(
        self: Self,
        goal: Goal = "ready",
        *,
        timeout: float | None = 600,
        idle_period: float | None = None,
        raise_on_error: bool = True,
        raise_on_blocked: bool = False,
        blocked_after: float | None = 30,
    ) -> Self:
        """Wait for a goal, or until a predicate holds of the object. An error on the way raises at once.

        >>> cluster.wait("queued")
        >>> cluster.wait(lambda obj: obj["status"]["readyWorkerReplicas"] == 2)
        """
        options: Object = {"timeout": timeout, "idle_period": idle_period, "raise_on_error": raise_on_error}
        self._wait(goal, raise_on_blocked=raise_on_blocked, blocked_after=blocked_after, **options)
        return self

    def holds(self: Self, goal: str, seconds: float) -> Self:
        """Raise unless the goal is met now and stays met for `seconds`.

        >>> second.wait("queued").holds("queued", 3)
        """
        self._wait(goal, hold=True, idle_period=seconds, timeout=seconds + 30, blocked_after=None)
        return self

    def pods(self, role: str | None = None) -> list[Pod]:
        """Its current pods, oldest first. A role is "head", "worker", or a group's name."""
        self._scope.refresh(self._top)
        return [Pod(self._scope, entry.object) for entry in self._pods(role)]

    def patch(self: Self, patch: Object | list[Object]) -> Self:
        """Change it with a merge patch (a dict) or a JSON patch (a list).

        >>> cluster.patch({"spec": {"suspend": True}}).wait("suspended")
        """
        self._scope.redactor.learn(patch)
        # The change must be seen against the state before it.
        self._scope.refresh(self._key)
        try:
            self._last = self._scope.client.patch(self._key, patch, version=self._version)
        except Rejected as refusal:
            message = self._scope.redactor.text(f"{self._key} was refused: {refusal}")
            raise Rejected(message, refusal.status, refusal.reason) from None
        self._scope.written(self._last)
        return self

    def delete(self: Self) -> Self:
        """Begin to delete it and all that it owns. `.wait("deleted")` sees that through."""
        self._scope.refresh(self._top)
        if seen := self._scope.seen(self._top):
            self._scope.written(seen.object, deletion=True)
        self._scope.client.delete(self._top)
        return self

    def _last_seen(self) -> Object:
        """The newer of the watch's version and that of our own last request, with no request."""
        seen = self._scope.seen(self._key)
        versions = [self._last, *([seen.object] if seen else [])]
        return copy.deepcopy(max(versions, key=lambda obj: fields.number(obj, "metadata.resourceVersion")))

    def _wait(self, goal: Goal, **options: Any) -> None:
        if not callable(goal):
            self._scope.wait([self._top], goal=goal, needs_pods=self._needs_pods, **options)
            return

        def predicate(obj: Object | None) -> bool:
            try:
                return obj is not None and bool(goal(copy.deepcopy(obj)))
            except LookupError:
                # A field that is not there yet.
                return False

        self._scope.wait([self._key, self._top], predicate=predicate, **options)

    def _pods(self, role: str | None) -> list[Entry]:
        pods = [
            entry for entry in self._scope.tree(self._top) if entry.key.kind == POD and self._counts(entry)
        ]
        chosen = [pod for pod in pods if role is None or role in map(pod.label, _ROLE_LABELS)]
        return sorted(chosen, key=lambda pod: (pod.created, pod.name))

    def _counts(self, pod: Entry) -> bool:
        return is_current(pod)


class Pod(Resource):
    """`finish` and `fail` script a simulated pod; `exec` and `forward` need a real one."""

    def logs(self, container: str | None = None, *, previous: bool = False) -> str:
        """A container's log, by default the first's. That of a crash outlives the pod."""
        container = container or self._main_container()
        try:
            return self._scope.client.logs(self._key, container, previous=previous)
        except Rejected as refusal:
            saved = self._scope.store.tracker.logs.get((fields.text(self._last, "metadata.uid"), container))
            if refusal.status != 404 or saved is None:
                raise
            return saved

    def exec(
        self, *command: str | Sequence[str], container: str | None = None, timeout: float = 60
    ) -> ExecResult:
        """Run a program in the pod, without a shell.

        >>> assert pod.exec("ray", "status").exit_code == 0
        """
        self._scope.need_containers("run a command in a pod")
        words = [word for part in command for word in ([part] if isinstance(part, str) else part)]
        if not words:
            raise BadInput("exec needs a command")
        return execute(self._scope.client, self._key, container or self._main_container(), words, timeout)

    def forward(self, port: int) -> Forward:
        """Open a free loopback port that leads to this port of the pod."""
        self._scope.need_containers("forward a port")
        return self._scope.closing.enter_context(Forward(self._scope.client, self._key, port))

    def finish(
        self, exit_code: int = 0, *, log: str | Sequence[str] = "", container: str | None = None
    ) -> Pod:
        """Let a simulated container exit. Its restart policy decides what follows."""
        if isinstance(exit_code, bool) or not isinstance(exit_code, int) or not 0 <= exit_code <= 255:
            raise BadInput(f"an exit code is a number from 0 to 255, not {exit_code!r}")
        return self._script("finish()", exit_code, log, container)

    def fail(self, reason: str, *, log: str | Sequence[str] = "", container: str | None = None) -> Pod:
        """Let a simulated pod fail: "CrashLoopBackOff", "OOMKilled", "ImagePullBackOff" or "Evicted".

        >>> cluster.pods(role="worker")[0].fail("OOMKilled", log="Loading dataset shard 3/8")
        """
        if reason not in FAILURES:
            raise BadInput(f"a pod cannot fail with {reason!r}; choose from {', '.join(FAILURES)}")
        return self._script("fail()", reason, log, container)

    def _script(
        self, action: str, outcome: str | int, log: str | Sequence[str], container: str | None
    ) -> Pod:
        scope, simulator = self._scope, self._scope.simulator(action)
        scope.refresh(self._key)
        if not scope.until(lambda: not (seen := scope.seen(self._key)) or seen.text("status.podIP"), 10):
            raise SetupError(f"{action} needs a pod that has started, and {self._key} is {self.status()}")
        if not (pod := scope.seen(self._key)):
            raise BadInput(f"{self._key} no longer exists")
        self._last = pod.object
        if outcome != "ImagePullBackOff":
            scope.provider.logs.foretell(pod.uid, container or self._main_container(), as_log(log))
        simulator.ask(
            "pod",
            uid=pod.uid,
            container=container or self._main_container(),
            outcome=outcome,
            log=as_log(log),
        )
        scope.written(pod.object)
        return self

    def _main_container(self) -> str:
        preferred = fields.text(self._last, "metadata.annotations", "kubectl.kubernetes.io/default-container")
        return preferred or fields.text(next(iter(fields.items(self._last, "spec.containers")), {}), "name")


def as_log(log: str | Sequence[str]) -> str:
    return "".join(f"{line}\n" for line in (log.splitlines() if isinstance(log, str) else log))
