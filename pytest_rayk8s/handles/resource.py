"""The handles on any object, on a pod and on a node. Each of the three leads to the others."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from .. import fields
from ..errors import BadInput, NotYet, Rejected
from ..fields import Object
from ..health import traits
from ..health.entry import Entry
from ..health.replicas import is_current
from ..kube.channels import ExecResult, Forward, execute
from ..model import NODE, POD, Goal, History, Key, PodFailure, Ref, Verdict
from ..simulate.node import SANDBOX_TAINT
from ..simulate.pod import FAILURES
from ..waiting.spec import check_number
from . import events, finding, manifests, nodes, patching, scripting, waits
from .events import Event
from .patching import Patch
from .predicate import Predicate
from .scope import Scope
from .scripting import as_log

if TYPE_CHECKING:
    from typing_extensions import Unpack

Self = TypeVar("Self", bound="Resource")
GoalOrPredicate = Goal | Callable[[Object], object]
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

    @property
    def workload(self) -> Resource:
        """Kueue's Workload for it, or for the wrapper or job that it is part of. It is "ready" once admitted.

        One that Kueue has yet to make is waited for.

        Raises:
            BadInput: It is in no queue.

        >>> job.workload.object["status"]["admission"]["clusterQueue"]
        """
        handle: Resource = self._scope.handle_for(self._scope, finding.workload(self._scope, self._top))
        return handle

    def status(self) -> Verdict:
        """How it and everything under it are doing now. Raises nothing over what it finds."""
        return self._scope.redactor.verdict(self._scope.look_at(self._top).verdict)

    def wait_ready(self: Self, /, **options: Unpack[waits.WaitOptions]) -> Self:
        """Wait until it and everything under it are up. Takes the options of `wait`.

        >>> cluster = rayk8s.apply(build.ray_cluster()).wait_ready(timeout=120)
        """
        return self.wait("ready", **options)

    def wait(
        self: Self,
        goal: GoalOrPredicate = "ready",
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

    def holds(self: Self, goal: Goal, seconds: float) -> Self:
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

    def children(self, kind: str | None = None) -> list[Any]:
        """Handles on the objects that it owns directly, sorted by kind and name.

        Args:
            kind: Only those of this kind, written as for kubectl.

        >>> [service] = cluster.children("Service")
        """
        found = finding.children(self._scope, self.object, kind)
        return [self._scope.handle_for(self._scope, obj) for obj in found]

    def events(
        self, reason: str | None = None, *, wait: bool = False, timeout: float | None = 600
    ) -> list[Event]:
        """The events about this very object, oldest first.

        Args:
            reason: Only those with this reason, such as "Preempted".
            wait: Wait until there is one.
            timeout: Seconds for that wait.

        Raises:
            WorkloadError, WaitTimeout: With `wait`, as for `Sandbox.until`.

        >>> job.workload.events("Preempted", wait=True)[0].message
        """
        if wait:
            return events.wait_for(self._scope, self.key, self.uid, reason, timeout)
        return events.read(self._scope, self.key, self.uid, reason)

    def patch(self: Self, patch: Patch) -> Self:
        """Change it with a merge patch (a dict) or a JSON patch (a list).

        Raises:
            BadInput: The patch is for a `status` that the server would silently drop. See `patch_status`.
            Rejected: The API server refused it.

        >>> cluster.patch({"spec": {"suspend": True}}).wait("suspended")
        """
        self._scope.use(self._top)
        self._last = patching.patch_object(self._scope, self.key, self._version, patch)
        return self

    def patch_status(self: Self, patch: Patch) -> Self:
        """Change its status, as its controller would.

        Args:
            patch: The fields to merge into the status, bare or under "status". A list is a JSON patch,
                whose paths begin with "/status".

        Raises:
            BadInput: Part of the patch lies outside the status.
            Rejected: The API server refused it.

        >>> model.patch_status({"phase": "Loaded"}).wait_ready()
        """
        self._scope.use(self._top)
        self._last = patching.patch_status(self._scope, self.key, self._version, patch)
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

    def _wait(self, goal: GoalOrPredicate, **options: Any) -> None:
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
    """`finish`, `fail`, `unready` and `recover` script a simulated pod. `exec` needs a real one."""

    @property
    def node(self) -> Node:
        """The node that it is on.

        Raises:
            SetupError: It has none yet.
        """
        name = fields.text(self.last_seen, "spec.nodeName")
        if not name:
            raise NotYet(f"{self.key} is not on a node yet; call wait_ready() first")
        # The node may have been deleted, or these credentials may not read it.
        by_name = {"apiVersion": "v1", "kind": NODE.name, "metadata": {"name": name}}
        return Node(self._scope, self._scope.last_seen(Key.of(by_name)).object or by_name)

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
        self,
        exit_code: int = 0,
        *,
        log: str | Sequence[str] = "",
        container: str | None = None,
        timeout: float = 10,
    ) -> Pod:
        """Let a simulated container exit. Its restart policy decides what follows.

        Args:
            exit_code: From 0 to 255.
            log: What it printed, as text or as lines.
            container: By default, the first.
            timeout: Seconds to wait for the pod to start.
        """
        if isinstance(exit_code, bool) or not isinstance(exit_code, int) or not 0 <= exit_code <= 255:
            raise BadInput(f"an exit code is a number from 0 to 255, not {exit_code!r}")
        return self._script("finish()", exit_code, log, container, timeout)

    def fail(
        self,
        reason: PodFailure,
        *,
        log: str | Sequence[str] = "",
        container: str | None = None,
        timeout: float = 10,
    ) -> Pod:
        """Let a simulated pod fail. The other arguments are as for `finish`.

        Args:
            reason: "CrashLoopBackOff", "OOMKilled", "ImagePullBackOff" or "Evicted".

        >>> cluster.pods(role="worker")[0].fail("OOMKilled", log="Loading dataset shard 3/8")
        """
        if reason not in FAILURES:
            raise BadInput(f"a pod cannot fail with {reason!r}; choose from {', '.join(FAILURES)}")
        return self._script("fail()", reason, log, container, timeout)

    def unready(
        self, message: str = "connection refused", *, container: str | None = None, timeout: float = 10
    ) -> Pod:
        """Let a simulated container fail its readiness probe, until `recover`. It goes on running.

        Args:
            message: What the probe says.
            container, timeout: As for `finish`.

        >>> cluster.head.unready("HTTP probe failed with statuscode: 503")
        """
        return self._set_probe("unready()", False, message, container, timeout)

    def recover(self, *, container: str | None = None, timeout: float = 10) -> Pod:
        """Undo `unready`, whose arguments it takes."""
        return self._set_probe("recover()", True, "", container, timeout)

    def _set_probe(
        self, action: str, passes: bool, message: str, container: str | None, timeout: float
    ) -> Pod:
        simulator = self._scope.simulator(action)
        self._last = scripting.started_pod(self._scope, self.key, action, timeout)
        self._scope.written(self._last)
        container = container or self._main_container()
        simulator.ask("probe", uid=self.uid, container=container, passes=passes, message=message)
        return self

    def _script(
        self, action: str, outcome: str | int, log: str | Sequence[str], container: str | None, timeout: float
    ) -> Pod:
        scope, simulator = self._scope, self._scope.simulator(action)
        self._last = scripting.started_pod(scope, self.key, action, timeout)
        container = container or self._main_container()
        if outcome != "ImagePullBackOff":
            scope.provider.logs.save_scripted(Ref.to(self.key, self.uid), container, as_log(log))
        # Beforehand, so that the fault is known to be of the test's making when it is first seen.
        scope.written(self._last)
        simulator.ask("pod", uid=self.uid, container=container, outcome=outcome, log=as_log(log))
        return self

    def _main_container(self) -> str:
        preferred = fields.text(self._last, "metadata.annotations", "kubectl.kubernetes.io/default-container")
        return preferred or fields.text(fields.items(self._last, "spec.containers")[0], "name")


class Node(Resource):
    """A test may disturb a simulated node that it has added, and any node of a platform of its own."""

    def pods(self, role: str | None = None, *, fresh: bool = True) -> list[Pod]:
        """This sandbox's current pods on it, oldest first. The arguments are as for `Resource.pods`."""
        scope = self._scope
        if fresh:
            scope.provider.observer.refresh_namespace(scope.namespace, [POD])
        pods = self._pods_in(scope.store.contents(scope.namespace).entries, role)
        return [Pod(scope, pod.object) for pod in pods if pod.text("spec.nodeName") == self.name]

    def drain(self, *, timeout: float | None = 600) -> Node:
        """Take no new pods, evict the present ones as `kubectl drain` does, and wait until they have gone.

        Args:
            timeout: Seconds for all of it.

        Raises:
            SetupError: Other tests share the node.
            WaitTimeout: A pod has stayed. The message says why, such as a disruption budget.

        >>> cluster.head.node.drain()
        """
        nodes.drain(self._scope, self.key, timeout)
        return self

    def fail(self, *, evict: bool = False, timeout: float | None = 600) -> Node:
        """Cut its power, and return once Kubernetes knows. On kind that takes most of a minute.

        Args:
            evict: Also mark it out of service, so that its pods are replaced now. Otherwise they stay,
                and are blocked, as on a real cluster.
            timeout: Seconds for all of it.

        Raises:
            SetupError: Other tests share the node, or it runs the control plane.

        >>> cluster.pods(role="worker")[0].node.fail(evict=True)
        """
        nodes.fail(self._scope, self.key, evict, timeout)
        return self

    def recover(self, *, timeout: float | None = 600) -> Node:
        """Undo `fail` and `drain`, and return once it takes pods again.

        The containers that were on a failed node have exited, and restart if their policy says so.
        """
        nodes.recover(self._scope, self.key, timeout)
        return self

    def taint(self, *taints: manifests.Taint) -> Node:
        """Add taints, written as for `kubectl taint`. `NoExecute` evicts the pods that do not tolerate it.

        >>> node.taint("maintenance=now:NoExecute")
        """
        nodes.taint(self._scope, self.key, "taint()", manifests.taints(taints), ())
        return self

    def untaint(self, *keys: str) -> Node:
        """Remove the taints with these keys."""
        nodes.taint(self._scope, self.key, "untaint()", (), keys)
        return self

    def patch(self: Self, patch: Patch) -> Self:
        """As `Resource.patch`. A simulated node keeps the taint that reserves it for its test."""
        if isinstance(patch, dict) and "taints" in fields.mapping(patch, "spec"):
            reserving = [
                each for each in fields.items(self.object, "spec.taints") if each["key"] == SANDBOX_TAINT
            ]
            given = [each for each in fields.items(patch, "spec.taints") if each not in reserving]
            patch = patch | {"spec": patch["spec"] | {"taints": reserving + given}}
        return Resource.patch(self, patch)


def _roles_of_pod(pod: Entry) -> set[str]:
    if pod.key.kind != POD:
        return set()
    return {pod.label(name) for name in traits.role_labels()} - {""}


def _resource_version(obj: Object) -> int:
    return fields.number(obj, "metadata.resourceVersion")
