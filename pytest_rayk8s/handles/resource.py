"""The handles on any object, and on a pod."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from .. import fields
from ..errors import BadInput, Rejected, SetupError
from ..fields import Object
from ..health import traits
from ..health.entry import Entry
from ..health.replicas import is_current
from ..kube.channels import ExecResult, Forward, execute
from ..model import POD, History, Key, Ref, Verdict
from ..simulate.pod import FAILURES
from ..waiting.spec import check_number
from . import waits
from .predicate import Predicate
from .scope import Scope

Self = TypeVar("Self", bound="Resource")
Goal = str | Callable[[Object], object]
#: The time that `holds` allows, beyond its own, for reading the cluster before and after.
_HOLD_MARGIN = 4.0


class Resource:
    """An object, by name: the handle stays good when the object is deleted and created again."""

    _needs_pods = False

    def __init__(self, scope: Scope, obj: Object, wrapper: Resource | None = None) -> None:
        self._scope = scope
        self._last = obj
        self._version = fields.text(obj, "apiVersion").rpartition("/")[2]
        #: Its API group, kind, namespace and name.
        self.key = Key.of(obj)
        #: The AppWrapper around this object. Waits, `history` and `delete` then go through it.
        self.wrapper = wrapper
        self._top: Key = wrapper.key if wrapper else self.key

    def __repr__(self) -> str:
        return f"<{self.key} in {self.namespace or 'the cluster'}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Resource) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    @property
    def name(self) -> str:
        return self.key.name

    @property
    def kind(self) -> str:
        return self.key.kind.name

    @property
    def namespace(self) -> str:
        return self.key.namespace

    @property
    def uid(self) -> str:
        """Of the object that this handle last read, changed or waited for."""
        return fields.text(self._last, "metadata.uid")

    @property
    def object(self) -> Object:
        """The object as the server holds it now."""
        self._last = self._scope.client.get(self.key, self._version)
        return copy.deepcopy(self._last)

    @property
    def last_seen(self) -> Object:
        """The object as it is known here, with no request."""
        watched = self._scope.last_seen(self.key).object or self._last
        return copy.deepcopy(max(self._last, watched, key=_resource_version))

    @property
    def history(self) -> History:
        """Every state that it went through, however briefly."""
        return self._scope.last_seen(self._top).history

    def status(self) -> Verdict:
        """How it and everything under it are doing now. Raises nothing over what it finds."""
        return self._scope.redactor.verdict(self._scope.look_at(self._top).verdict)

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

        Args:
            goal: "ready", "succeeded", "failed", "queued", "suspended" or "deleted", or a function that
                takes the object. A `KeyError` or `IndexError` from that function means "not yet".
            timeout: Seconds for the whole call; None for no limit.
            idle_period: How long the goal must have held. By default 5 s, or 0.5 s with simulated pods.
            raise_on_error: False tolerates errors under this object, as `Sandbox.tolerate` does.
            raise_on_blocked: Raise as soon as it is blocked.
            blocked_after: Otherwise, raise once it has been blocked this long; None for never.

        Raises:
            WorkloadError: Something under it has failed. A predicate that holds excuses only a failure
                that shows in this object itself.
            WorkloadBlocked: Its environment holds it back.
            WaitTimeout: Time ran out.

        >>> cluster.wait("queued")
        >>> cluster.wait(lambda obj: obj["status"]["readyWorkerReplicas"] == 2)
        """
        self._wait(
            goal,
            timeout=timeout,
            idle_period=idle_period,
            raise_on_error=raise_on_error,
            raise_on_blocked=raise_on_blocked,
            blocked_after=blocked_after,
        )
        return self

    def holds(self: Self, goal: str, seconds: float) -> Self:
        """Raise unless the goal is met now and stays met for `seconds`.

        Raises:
            WorkloadError: It did not hold. For "ready", one restart of a container is enough.
            WaitTimeout: The cluster could not be watched for all of that time.

        >>> second.wait("queued").holds("queued", 3)
        """
        check_number("seconds", seconds)
        if callable(goal):
            raise BadInput("holds takes a goal such as 'ready', not a predicate")
        self._wait(goal, hold=True, idle_period=seconds, timeout=seconds + _HOLD_MARGIN, blocked_after=None)
        return self

    def pods(self, role: str | None = None, *, fresh: bool = True) -> list[Pod]:
        """Its current pods, oldest first.

        Args:
            role: Only those of "head", "worker", a group, or another role that its kind has.
            fresh: False gives them as they are known here, with no request.

        Raises:
            BadInput: It has no such role.
        """
        tree = (self._scope.look_at(self._top) if fresh else self._scope.last_seen(self._top)).tree
        if role is not None:
            self._check_role(role, tree)
        return [Pod(self._scope, entry.object) for entry in self._pods_in(tree, role)]

    def patch(self: Self, patch: Object | list[Object]) -> Self:
        """Change it with a merge patch (a dict) or a JSON patch (a list).

        Raises:
            BadInput: The patch is for a `status` that the server would silently drop.
            Rejected: The API server refused it.

        >>> cluster.patch({"spec": {"suspend": True}}).wait("suspended")
        """
        scope = self._scope
        scope.redactor.learn(patch)
        if _touches_status(patch) and scope.client.api(self.key.kind, self._version).has_status:
            raise BadInput(
                f"the status of {self.key} is a subresource, so the server would drop this part of the patch"
            )
        # The change must be seen against the state before it.
        scope.look_at(self.key)
        scope.use(self._top)
        try:
            self._last = scope.client.patch(self.key, patch, version=self._version)
        except Rejected as refusal:
            message = scope.redactor.text(f"{self.key} was refused: {refusal}")
            raise Rejected(message, refusal.status, refusal.reason) from None
        scope.written(self._last)
        return self

    def delete(self: Self) -> Self:
        """Begin to delete it and all that it owns. `.wait("deleted")` sees that through."""
        scope = self._scope
        present = scope.look_at(self._top).object
        if present:
            scope.written(present, deletion=True)
            scope.deleting[self._top] = fields.text(present, "metadata.uid")
        scope.client.delete(self._top)
        return self

    def _wait(self, goal: Goal, **options: Any) -> None:
        if callable(goal):
            # Within the deadline, what the predicate itself asks of the cluster ends in time too.
            with waits.ending_within(options["timeout"], "the predicate gave no answer"):
                waits.wait(self._scope, [self.key, self._top], predicate=Predicate(goal), **options)
        else:
            uids = [(self.wrapper or self).uid]
            waits.wait(self._scope, [self._top], goal=goal, needs_pods=self._needs_pods, uids=uids, **options)
        if goal != "deleted":
            # From now on the handle means the object that met the goal, and not an earlier namesake.
            self._last = self._scope.last_seen(self.key).object or self._last
            self._scope.deleting.pop(self._top, None)

    def _check_role(self, role: str, tree: list[Entry]) -> None:
        known = traits.roles_of(self._last)
        for entry in tree:
            known |= traits.roles_of(entry.object) | _roles_of_pod(entry)
        # Before it has pods, a kind that declares no roles may yet turn out to have this one.
        can_tell = known or any(entry.key.kind == POD for entry in tree)
        if can_tell and role not in known:
            choices = f"choose from {', '.join(sorted(known))}" if known else "its pods have no roles"
            raise BadInput(f"{self.key} has no role {role!r}; {choices}")

    def _pods_in(self, tree: list[Entry], role: str | None = None) -> list[Entry]:
        pods = [entry for entry in tree if entry.key.kind == POD and self._counts(entry)]
        chosen = [pod for pod in pods if role is None or role in _roles_of_pod(pod)]
        return sorted(chosen, key=lambda pod: (pod.created, pod.name))

    def _counts(self, pod: Entry) -> bool:
        return is_current(pod)


class Pod(Resource):
    """`finish` and `fail` script a simulated pod; `exec` and `forward` need a real one."""

    def logs(self, container: str | None = None, *, previous: bool = False) -> str:
        """A container's log. That of a crash outlives the pod.

        Args:
            container: By default, the first.
            previous: That of the run before this one.
        """
        container = container or self._main_container()
        try:
            return self._scope.client.logs(self.key, container, previous=previous)
        except Rejected as refusal:
            saved = self._scope.provider.logs.saved(Ref.to(self.key, self.uid), container)
            if refusal.status != 404 or saved is None:
                raise
            return saved

    def exec(
        self, *command: str | Sequence[str], container: str | None = None, timeout: float = 60
    ) -> ExecResult:
        """Run a program in the pod, without a shell.

        Args:
            command: The program and its arguments, one by one or in a list.
            container: By default, the first.
            timeout: Seconds after which `TimeoutError` is raised.

        >>> assert pod.exec("ray", "status").exit_code == 0
        """
        self._scope.need_containers("run a command in a pod")
        words: list[str] = []
        for part in command:
            words += [part] if isinstance(part, str) else part
        if not words:
            raise BadInput("exec needs a command")
        return execute(self._scope.client, self.key, container or self._main_container(), words, timeout)

    def forward(self, port: int) -> Forward:
        """Open a free loopback port that leads to this port of the pod."""
        self._scope.need_containers("forward a port")
        return self._scope.closing.enter_context(Forward(self._scope.client, self.key, port))

    def finish(
        self, exit_code: int = 0, *, log: str | Sequence[str] = "", container: str | None = None
    ) -> Pod:
        """Let a simulated container exit. Its restart policy decides what follows.

        Args:
            exit_code: From 0 to 255.
            log: What it printed, as text or as lines.
            container: By default, the first.
        """
        if isinstance(exit_code, bool) or not isinstance(exit_code, int) or not 0 <= exit_code <= 255:
            raise BadInput(f"an exit code is a number from 0 to 255, not {exit_code!r}")
        return self._script("finish()", exit_code, log, container)

    def fail(self, reason: str, *, log: str | Sequence[str] = "", container: str | None = None) -> Pod:
        """Let a simulated pod fail. `log` and `container` are as for `finish`.

        Args:
            reason: "CrashLoopBackOff", "OOMKilled", "ImagePullBackOff" or "Evicted".

        >>> cluster.pods(role="worker")[0].fail("OOMKilled", log="Loading dataset shard 3/8")
        """
        if reason not in FAILURES:
            raise BadInput(f"a pod cannot fail with {reason!r}; choose from {', '.join(FAILURES)}")
        return self._script("fail()", reason, log, container)

    def _script(
        self, action: str, outcome: str | int, log: str | Sequence[str], container: str | None
    ) -> Pod:
        scope, simulator = self._scope, self._scope.simulator(action)
        self._last = self._started(action)
        container = container or self._main_container()
        if outcome != "ImagePullBackOff":
            scope.provider.logs.save_scripted(Ref.to(self.key, self.uid), container, as_log(log))
        # Beforehand, so that the fault is known to be of the test's making when it is first seen.
        scope.written(self._last)
        simulator.ask("pod", uid=self.uid, container=container, outcome=outcome, log=as_log(log))
        return self

    def _started(self, action: str) -> Object:
        scope = self._scope

        def has_started_or_gone() -> bool:
            pod = scope.last_seen(self.key).object
            return not pod or bool(fields.text(pod, "status.podIP"))

        scope.look_at(self.key)
        if not scope.sleep_until(has_started_or_gone, 10):
            raise SetupError(f"{action} needs a pod that has started, and {self.key} is {self.status()}")
        pod = scope.last_seen(self.key).object
        if not pod:
            raise BadInput(f"{self.key} no longer exists")
        return pod

    def _main_container(self) -> str:
        preferred = fields.text(self._last, "metadata.annotations", "kubectl.kubernetes.io/default-container")
        return preferred or fields.text(fields.items(self._last, "spec.containers")[0], "name")


def as_log(log: str | Sequence[str]) -> str:
    lines = log.splitlines() if isinstance(log, str) else log
    return "".join(f"{line}\n" for line in lines)


def _touches_status(patch: Object | list[Object]) -> bool:
    if not isinstance(patch, list):
        return "status" in patch
    paths = [fields.text(step, "path") for step in patch if fields.text(step, "op") != "test"]
    return any(f"{path}/".startswith("/status/") for path in paths)


def _roles_of_pod(pod: Entry) -> set[str]:
    if pod.key.kind != POD:
        return set()
    return {pod.label(name) for name in traits.role_labels()} - {""}


def _resource_version(obj: Object) -> int:
    return fields.number(obj, "metadata.resourceVersion")
