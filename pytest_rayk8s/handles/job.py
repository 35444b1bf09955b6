"""The handles on what is meant to finish: a batch Job or its like, a RayJob, and a job submitted to Ray."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import Any

from .. import build, fields
from ..errors import BadInput, Rayk8sError, SetupError, WaitFailed
from ..fields import Object
from ..health.digest import plain
from ..health.entry import Entry
from ..health.replicas import is_up
from ..health.rules.submission import SUBMISSION
from ..model import RAY_CLUSTER, History, Key, Verdict
from ..ray.jobs import JobApi
from ..waiting.polling import Poller
from .dashboard import job_api
from .resource import Goal, Pod, Resource, Self, as_log
from .scope import Scope

_NOTICE_TIMEOUT = 30


class Job(Resource):
    """It is "ready" once it runs."""

    def wait(self: Self, goal: Goal = "succeeded", **options: Any) -> Self:
        """Wait until it has succeeded, or for another goal. Takes the options of `Resource.wait`."""
        return Resource.wait(self, goal, **options)

    def logs(self) -> str:
        """The logs of its pods, oldest first."""
        return "".join(pod.logs() for pod in self.pods())

    def stop(self) -> Job:
        """Suspend it, which ends its pods."""
        return self.patch({"spec": {"suspend": True}})

    def finish(self, exit_code: int = 0, *, log: str | Sequence[str] = "") -> Job:
        """Let its simulated pods exit."""
        for pod in self._running_pods("finish()"):
            pod.finish(exit_code, log=log)
        return self

    def fail(self, reason: str, *, log: str | Sequence[str] = "") -> Job:
        """Let its oldest simulated pod fail, as `Pod.fail` does."""
        self._running_pods("fail()")[0].fail(reason, log=log)
        return self

    def _running_pods(self, action: str) -> list[Pod]:
        self._scope.simulator(action)
        self.wait_ready(idle_period=0, timeout=_NOTICE_TIMEOUT)
        if not (running := [Pod(self._scope, pod.object) for pod in self._pods(None) if is_up(pod)]):
            raise BadInput(f"{self._key} has already ended")
        return running

    def _counts(self, pod: Entry) -> bool:
        return not pod.terminating


class RayJob(Job):
    def logs(self) -> str:
        """The driver's output. Once the cluster has gone, what the submitter relayed of it."""
        obj, scope = self.object, self._scope
        id = fields.text(obj, "status.jobId")
        if not scope.provider.capabilities.runs_code:
            return str(scope.simulator("logs()").ask("job-log", namespace=self.namespace, id=id)["log"])
        with contextlib.suppress(Rayk8sError):
            return plain(self._api(obj).logs(id))
        relayed = "".join(
            pod.logs() for pod in self.pods() if "ray.io/node-type" not in pod._last["metadata"]["labels"]
        )
        return plain(relayed or fields.text(obj, "status.message"))

    def stop(self) -> Job:
        """Ask Ray to stop the driver."""
        if not self._scope.provider.capabilities.runs_code:
            return self._end("stop()", "STOPPED", "Job was intentionally stopped.", "")
        obj = self.object
        self._api(obj).stop(fields.text(obj, "status.jobId"))
        self._scope.written(obj)
        return self

    def finish(self, exit_code: int = 0, *, log: str | Sequence[str] = "") -> Job:
        """Let the simulated driver exit. The real operator does the rest."""
        if exit_code:
            return self._end(
                "finish()", "FAILED", f"Job entrypoint command failed with exit code {exit_code}", log
            )
        return self._end("finish()", "SUCCEEDED", "Job finished successfully.", log)

    def fail(self, reason: str, *, log: str | Sequence[str] = "") -> Job:
        """Let the simulated driver fail. `reason` is free text, and becomes the RayJob's message."""
        return self._end("fail()", "FAILED", reason, log)

    def _end(self, action: str, status: str, message: str, log: str | Sequence[str]) -> Job:
        scope, simulator = self._scope, self._scope.simulator(action)

        def attempt(obj: Object) -> tuple[str, ...]:
            return tuple(
                fields.text(obj, "status", name) for name in ("jobId", "jobStatus", "jobDeploymentStatus")
            )

        def can_end(obj: Object) -> bool:
            _, job, deployment = attempt(obj)
            return (job, deployment) == ("RUNNING", "Running") or deployment in ("Complete", "Failed")

        running = attempt(self.wait(can_end, timeout=60).object)
        simulator.ask(
            "job", namespace=self.namespace, id=running[0], status=status, message=message, log=as_log(log)
        )
        # KubeRay would look again within three seconds, and does so at once after a change.
        poke = {"metadata": {"annotations": {"rayk8s.dev/scripted-at": str(time.time())}}}
        scope.written(scope.provider.client.patch(self._key, poke))
        if not scope.until(
            lambda: not (now := scope.seen(self._key)) or attempt(now.object) != running, _NOTICE_TIMEOUT
        ):
            raise SetupError(f"KubeRay has not noticed the end of {self._key}, which is {self.status()}")
        return self

    def _api(self, obj: Object) -> JobApi:
        cluster = Key(RAY_CLUSTER, self.namespace, fields.text(obj, "status.rayClusterName"))
        if head := self._scope.live_head(cluster):
            return job_api(self._scope, head)
        raise SetupError(f"{self._key} has no head that is up")


class SubmittedJob(Job):
    """A job of Ray's own, which no Kubernetes object stands for. `object` is Ray's job info."""

    def __init__(self, scope: Scope, api: JobApi, id: str, cluster: Resource, pods: list[Object]) -> None:
        metadata = {"name": id, "namespace": scope.namespace}
        spec = {"cluster": cluster.name, "pods": pods}
        super().__init__(
            scope,
            {
                "apiVersion": f"{SUBMISSION.group}/v1",
                "kind": SUBMISSION.name,
                "metadata": metadata,
                "spec": spec,
            },
        )
        self._api, self._cluster = api, cluster
        self._info: Object = {}
        self._history = History()

    @property
    def object(self) -> Object:
        if self._info.get("status") not in ("SUCCEEDED", "FAILED", "STOPPED"):
            self._info = self._api.info(self.name)
        return dict(self._info)

    @property
    def history(self) -> History:
        return self._history

    def status(self) -> Verdict:
        with self._scope.tolerating([self._key]), self._followed():
            return super().status()

    def pods(self, role: str | None = None) -> list[Pod]:
        return self._cluster.pods(role)

    def logs(self) -> str:
        return plain(self._api.logs(self.name))

    def stop(self) -> Job:
        self._api.stop(self.name)
        return self

    def delete(self: Self) -> Self:
        raise BadInput("a submitted job goes with its cluster; stop() ends it")

    def patch(self: Self, patch: Object | list[Object]) -> Self:
        raise BadInput("a submitted job cannot be changed")

    def _last_seen(self) -> Object:
        return dict(self._info)

    def _wait(self, goal: Goal, **options: Any) -> None:
        try:
            with self._followed():
                super()._wait((lambda obj: goal(obj["status"])) if callable(goal) else goal, **options)
        except WaitFailed as failure:
            if failure.reason == "AppFailed":
                # Ray's message holds only the last few lines.
                with contextlib.suppress(Rayk8sError):
                    failure.logs = self._scope.redactor.text(self.logs())
            raise

    @contextlib.contextmanager
    def _followed(self) -> Iterator[None]:
        uid = build.unique(self.name)

        def read() -> list[Object]:
            with contextlib.suppress(Rayk8sError):
                self.object  # noqa: B018 - a head that has gone shows in the cluster's verdict
            status = {
                name: self._info.get(name) for name in ("status", "message", "error_type", "driver_exit_code")
            }
            return [self._last | {"metadata": self._last["metadata"] | {"uid": uid}, "status": status}]

        with Poller(self._scope.store, self.namespace, self.name, read).running(0.25):
            try:
                yield
            finally:
                self._history = History(change for change in super().history if change.reason != "Deleted")
